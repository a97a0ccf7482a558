/* Reads and writes the parts of a PMI-1 line. */
#include "opal/pmi/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/util/message.h"

struct evbuffer *opal_pmi_buffer(void)
{
    struct evbuffer *buffer = evbuffer_new();
    if (!buffer)
        opal_fatal("is out of memory.");
    return buffer;
}

ssize_t opal_pmi_receive(int fd, struct evbuffer *input)
{
    char bytes[16 * OPAL_KIB];
    ssize_t count = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (count <= 0 || evbuffer_get_length(input) > OPAL_PMI_LINE_MAX)
        return -1;
    return evbuffer_add(input, bytes, (size_t)count) == 0 ? count : -1;
}

bool opal_pmi_take(struct evbuffer *input, opal_pmi_line *line)
{
    line->text = evbuffer_readln(input, &line->length, EVBUFFER_EOL_LF);
    if (!line->text)
        return false;
    for (size_t i = 0; i < line->length; i++)
        if (line->text[i] == ' ')
            line->text[i] = '\0';
    return true;
}

const char *opal_pmi_next(const opal_pmi_line *line, const char *word)
{
    size_t at = word ? (size_t)(word - line->text) + strlen(word) : 0;
    while (at < line->length && !line->text[at])
        at++;
    return at < line->length ? line->text + at : NULL;
}

const char *opal_pmi_value(const char *word, const char *key)
{
    size_t length = strlen(key);
    return strncmp(word, key, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

const char *opal_pmi_field(const opal_pmi_line *line, const char *key)
{
    for (const char *word = opal_pmi_next(line, NULL); word; word = opal_pmi_next(line, word)) {
        const char *value = opal_pmi_value(word, key);
        if (value)
            return value;
    }
    return NULL;
}

bool opal_pmi_is(const opal_pmi_line *line, const char *command)
{
    const char *found = opal_pmi_field(line, "cmd");
    return found && strcmp(found, command) == 0;
}

int opal_pmi_integer(const char *text, int fallback)
{
    if (!text)
        return fallback;
    char *end;
    long long number = strtoll(text, &end, 10);
    return end == text || *end || number < INT_MIN || number > INT_MAX ? fallback : (int)number;
}

int opal_pmi_number(const opal_pmi_line *line, const char *key, int fallback)
{
    return opal_pmi_integer(opal_pmi_field(line, key), fallback);
}

uint64_t opal_pmi_job(const opal_pmi_line *line)
{
    const char *text = opal_pmi_field(line, "job");
    return text ? strtoull(text, NULL, 16) : 0;
}

socklen_t opal_pmi_address(uint64_t address, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "sonde-mpirun-%" PRIx64, address);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

bool opal_pmi_claim_name(uint64_t name)
{
    struct sockaddr_un address;
    socklen_t length = opal_pmi_address(name, &address);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, length) == 0 || errno != EADDRINUSE)
        return true;
    close(fd);
    return false;
}

struct ucred opal_pmi_peer(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
        return (struct ucred){.pid = -1, .uid = (uid_t)-1, .gid = (gid_t)-1};
    return peer;
}

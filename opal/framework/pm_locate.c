/* Finds the PMI-1 server that started this process, and sees when its variables were inherited. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/framework/pm.h"
#include "opal/pmi/client.h"

typedef struct advertisement {
    uint64_t address, job;
    pid_t pid;
} advertisement;

static bool inherited;

static bool read_advertisement(advertisement *ours)
{
    const char *text = getenv("SONDE_LAUNCHER");
    if (!text)
        return false;
    char *end;
    ours->address = strtoull(text, &end, 16);
    ours->pid = *end == ',' ? (pid_t)strtol(end + 1, &end, 10) : 0;
    ours->job = *end == ',' ? strtoull(end + 1, &end, 16) : 0;
    return ours->pid > 0 && !*end;
}

/* A connection to a process of our own user, or -1. */
static int connect_to(uint64_t address)
{
    struct sockaddr_un name;
    socklen_t length = opal_pmi_address(address, &name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (connect(fd, (struct sockaddr *)&name, length) == 0 && opal_pmi_peer(fd).uid == geteuid())
        return fd;
    close(fd);
    return -1;
}

/* Asks our launcher for a connection of our own. That works after a wrapper has closed PMI_FD, and
 * lets the launcher see our death even if a wrapper script keeps running. Returns it, or -1. */
static int claim_rank(const advertisement *ours)
{
    opal_pmi_client client = {.fd = connect_to(ours->address), .extended = true};
    if (client.fd < 0)
        return -1;
    opal_pmi_begin(&client);
    opal_pmi_line line =
        opal_pmi_call(&client, "sonde_claimed", "cmd=sonde_claim job=%" PRIx64 " rank=%d",
                      ours->job, opal_pmi_integer(getenv("PMI_RANK"), -1));
    int answer = opal_pmi_number(&line, "rc", -1);
    free(line.text);
    evbuffer_free(client.input);
    inherited = answer == 1;
    if (answer == 0)
        return client.fd;
    close(client.fd);
    return -1;
}

/* The number after `label` in the first record of /proc/PID/FILE that starts with it, or -1. */
static long read_proc(pid_t pid, const char *file, int separator, const char *label, int base)
{
    char *path = opal_format("/proc/%d/%s", pid, file);
    FILE *stream = fopen(path, "re");
    free(path);
    if (!stream)
        return -1;
    long number = -1;
    char *record = NULL;
    size_t room = 0;
    while (number < 0 && getdelim(&record, &room, separator, stream) > 0)
        if (strncmp(record, label, strlen(label)) == 0)
            number = strtol(record + strlen(label), NULL, base);
    free(record);
    fclose(stream);
    return number;
}

/* A rank marks PMI_FD close-on-exec when it greets the server, which no mere wrapper does. */
static bool ancestor_is_the_rank(int fd)
{
    char details[32];
    snprintf(details, sizeof details, "fdinfo/%d", fd);
    for (pid_t pid = getppid(); pid > 1; pid = (pid_t)read_proc(pid, "status", '\n', "PPid:", 10)) {
        if (read_proc(pid, "environ", '\0', "PMI_FD=", 10) != fd)
            return false;
        long flags = read_proc(pid, details, '\n', "flags:", 8);
        if (flags >= 0 && (flags & O_CLOEXEC) && (flags & O_ACCMODE) == O_RDWR)
            return true;
    }
    return false;
}

static opal_verdict locate(opal_pmi_client *client)
{
    const char *variable = getenv("PMI_FD");
    if (!variable)
        return opal_unavailable("PMI_FD is not set");
    int fd = opal_pmi_integer(variable, -1);
    pid_t maker = opal_pmi_peer(fd).pid;
    bool usable = maker >= 0 && maker != getpid();

    /* Another launcher may run inside our job, and pass our variable on. */
    advertisement ours;
    client->extended = read_advertisement(&ours) && (!usable || maker == 0 || maker == ours.pid);
    if (client->extended && maker != getppid())
        client->fd = claim_rank(&ours);
    else if (!usable)
        inherited = ancestor_is_the_rank(fd);

    if (inherited)
        return opal_unavailable("PMI_FD belongs to the MPI process that started this one");
    if (client->fd < 0 && !usable)
        return opal_unavailable("PMI_FD=%.20s is not an open socket", variable);
    if (client->fd < 0)
        client->fd = fd;
    return opal_available();
}

opal_verdict opal_pmi_locate(void)
{
    static opal_verdict verdict;
    if (!verdict.ok && !verdict.reason[0])
        verdict = locate(&opal_pmi_launcher);
    return verdict;
}

void opal_pmi_note_inherited(void)
{
    opal_pmi_locate();
    inherited = true;
}

bool opal_pmi_inherited(void)
{
    opal_pmi_locate();
    return inherited;
}

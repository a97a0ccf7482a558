/* Turns a user's file into lines of text. */
#include "opal/util/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\uFEFF"

enum {
    NOT_TEXT = 0x01, /* stands in for a zero byte, or for what iconv refuses */
    DOS_END_OF_FILE = 0x1a,
};

/* Needs room for twice the input. Returns the end of the output, or NULL with no converter. */
static char *convert_utf16(char *out, char *in, size_t bytes)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return NULL;
    size_t room = 2 * bytes;
    while (iconv(converter, &in, &bytes, &out, &room) == (size_t)-1) {
        /* A tool that knows nothing of UTF-16 may have added a last newline. */
        if (bytes == 1 && (isspace((unsigned char)*in) || !*in || *in == DOS_END_OF_FILE))
            break;
        size_t refused = OPAL_MIN(bytes, 2);
        in += refused;
        bytes -= refused;
        *out++ = NOT_TEXT;
        room--;
    }
    iconv_close(converter);
    return out;
}

bool opal_text_file_decode(opal_text_file *file, const void *data, size_t bytes)
{
    bool is_utf16 = bytes >= 2 && (!memcmp(data, "\xFF\xFE", 2) || !memcmp(data, "\xFE\xFF", 2));
    char *text = opal_alloc(bytes + 1, 2);
    *file = (opal_text_file){.text = text, .rest = text, .is_utf16 = is_utf16};
    char *end = is_utf16 ? convert_utf16(text, (char *)data, bytes) : mempcpy(text, data, bytes);
    if (!end) {
        strcpy(file->error, "it is in UTF-16, which iconv lacks here; save it as UTF-8");
        return false;
    }
    for (char *at = text; at < end; at++)
        if (!*at)
            *at = NOT_TEXT;
    if (end > text && end[-1] == DOS_END_OF_FILE)
        end[-1] = '\0';
    return true;
}

bool opal_text_file_read(opal_text_file *file, int fd, int most_mib)
{
    *file = (opal_text_file){0};
    size_t most = (size_t)most_mib * OPAL_MIB, bytes = 0;
    char *data = opal_resize(NULL, most + 1, 1); /* only the pages that are used cost memory */
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(fd, data + bytes, most + 1 - bytes))) > 0)
        bytes += got;
    if (got < 0)
        snprintf(file->error, sizeof file->error, "%s", strerror(errno));
    else if (bytes > most)
        snprintf(file->error, sizeof file->error, "it is larger than %d MiB", most_mib);
    else
        opal_text_file_decode(file, data, bytes);
    free(data);
    return !file->error[0];
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

char *opal_text_file_next(opal_text_file *file)
{
    char *line = file->rest;
    if (!line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    if (starts_with(end, "\r\n"))
        file->rest = end + 2;
    else
        file->rest = *end ? end + 1 : NULL;
    *end = '\0';
    file->line++;
    while (starts_with(line, BYTE_ORDER_MARK)) /* on any line, as files get concatenated */
        line += strlen(BYTE_ORDER_MARK);
    return line;
}

const char *opal_text_file_fault(const opal_text_file *file, const char *part)
{
    if (!strchr(part, NOT_TEXT))
        return NULL;
    return file->is_utf16 ? "it holds bytes that are not text in UTF-16; save the file as UTF-8"
                          : "it holds bytes that are not text; save the file as UTF-8";
}

void opal_text_make_plain(char *line)
{
    static const struct {
        const char *fancy, *plain;
    } lookalikes[] = {
        {BYTE_ORDER_MARK, ""}, {"\u200B", ""},   {"\x1a", ""},    {"\u00A0", " "}, {"\u202F", " "},
        {"\u201C", "\""},      {"\u201D", "\""}, {"\u2018", "'"}, {"\u2019", "'"},
    };
    char *out = line;
    for (const char *in = line; *in;) {
        size_t i = 0;
        while (i < OPAL_LENGTH(lookalikes) && !starts_with(in, lookalikes[i].fancy))
            i++;
        if (i == OPAL_LENGTH(lookalikes)) {
            *out++ = *in++;
        } else {
            in += strlen(lookalikes[i].fancy);
            out = mempcpy(out, lookalikes[i].plain, strlen(lookalikes[i].plain));
        }
    }
    *out = '\0';
}

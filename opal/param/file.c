/* Parses parameter files as editors save them and people type them. */
#include "opal/param/file.h"

#include <stdlib.h>
#include <string.h>

#include "opal/param/text.h"

static const char SPACES[] = " \t\r\n\f\v";
static const char NAME_LETTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
enum { NOT_TEXT = 1 }; /* stands in for a zero byte, which would hide the rest of its line */

/* What word processors and web pages put in the place of plain characters. */
static const struct {
    const char *fancy, *plain;
} lookalikes[] = {
    {"\uFEFF", ""},   {"\u200B", ""},   {"\u00A0", " "}, {"\u202F", " "},
    {"\u201C", "\""}, {"\u201D", "\""}, {"\u2018", "'"}, {"\u2019", "'"},
    {"\r\n", "\n"},   {"\r", "\n"},     {"\x1a", ""},
};

static char *put_utf8(char *out, uint32_t code)
{
    static const unsigned char first_byte[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = code ? first_byte[more] | code >> 6 * more : NOT_TEXT;
    while (more--)
        *out++ = 0x80 | (code >> 6 * more & 0x3F);
    return out;
}

static void decode_utf16(char *out, const unsigned char *data, size_t bytes)
{
    bool big_endian = data[0] == 0xFE;
    uint32_t high_surrogate = 0;
    for (size_t at = 0; at + 1 < bytes; at += 2) {
        uint32_t unit = data[at + !big_endian] << 8 | data[at + big_endian];
        if (unit >> 10 == 0xD800 >> 10)
            high_surrogate = unit & 0x3FF;
        else if (unit >> 10 == 0xDC00 >> 10)
            out = put_utf8(out, 0x10000 + (high_surrogate << 10 | (unit & 0x3FF)));
        else
            out = put_utf8(out, unit);
    }
}

static char *decode(const unsigned char *data, size_t bytes)
{
    char *text = opal_alloc(bytes + 1, 2);
    if (bytes >= 2 && (memcmp(data, "\xFF\xFE", 2) == 0 || memcmp(data, "\xFE\xFF", 2) == 0))
        decode_utf16(text, data, bytes);
    else
        for (size_t at = 0; at < bytes; at++)
            text[at] = data[at] ? data[at] : NOT_TEXT;
    return text;
}

static void make_plain(char *text)
{
    char *out = text;
    for (const char *in = text; *in;) {
        size_t i = 0;
        while (i < OPAL_LENGTH(lookalikes) && !opal_text_after(in, lookalikes[i].fancy))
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

static char *skip_spaces(char *text)
{
    return text + strspn(text, SPACES);
}

static char *trim(char *text)
{
    text = skip_spaces(text);
    for (char *end = text + strlen(text); end > text && strchr(SPACES, end[-1]);)
        *--end = '\0';
    return text;
}

static bool is_quote(char letter)
{
    return letter == '"' || letter == '\'';
}

char *opal_param_unwrap(char *value)
{
    value = trim(value);
    size_t length = strlen(value);
    if (length < 2 || !is_quote(value[0]) || value[length - 1] != value[0])
        return value;
    value[length - 1] = '\0';
    return trim(value + 1);
}

static bool is_comment(const char *text)
{
    return !*text || *text == '#' || *text == ';' || opal_text_after(text, "//");
}

/* People paste settings from command lines and job scripts. */
static char *skip_lead_in(char *text)
{
    static const char *const lead_ins[] = {"export ", "--mca ", "-mca ", "SONDE_MCA_", "OMPI_MCA_"};
    for (size_t i = 0; i < OPAL_LENGTH(lead_ins); i++)
        if (opal_text_after(text, lead_ins[i]))
            text = skip_spaces(text + strlen(lead_ins[i]));
    return text;
}

static void parse_value(char *text, opal_param_line *line)
{
    if (!is_quote(*text)) {
        text[strcspn(text, "#")] = '\0';
        line->value = trim(text);
        return;
    }
    char *end = strchr(text + 1, *text);
    if (!end) {
        line->fault = "its quotation mark is never closed";
    } else if (!is_comment(skip_spaces(end + 1))) {
        line->fault = "it goes on after the quoted value";
    } else {
        *end = '\0';
        line->value = trim(text + 1);
    }
}

static void parse_setting(char *text, opal_param_line *line)
{
    bool is_option = opal_text_after(text + strspn(text, "-"), "mca ");
    char *name = skip_lead_in(text);
    bool quoted = is_quote(*name);
    name += quoted;
    char *name_end = name + strspn(name, NAME_LETTERS);
    char *rest = skip_spaces(name_end + (quoted && is_quote(*name_end)));
    if (name_end == name || (*rest != '=' && !(is_option && rest > name_end))) {
        line->fault = "it is not of the form NAME = VALUE";
        return;
    }
    parse_value(skip_spaces(rest + (*rest == '=')), line);
    *name_end = '\0';
    opal_text_lower(name);
    line->name = name;
}

void opal_param_file_parse(const void *data, size_t bytes,
                           void (*visit)(const opal_param_line *line, void *context), void *context)
{
    char *text = decode(data, bytes), *rest = text;
    make_plain(text);
    for (int number = 1; rest; number++) {
        char *start = skip_spaces(strsep(&rest, "\n"));
        if (is_comment(start))
            continue;
        opal_param_line line = {.number = number};
        if (strchr(start, NOT_TEXT))
            line.fault = "it holds bytes that are not text";
        else
            parse_setting(start, &line);
        visit(&line, context);
    }
    free(text);
}

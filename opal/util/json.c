/* Prints the strings of JSON documents. */
#include "opal/util/json.h"

#include <iconv.h>
#include <string.h>

enum { REPLACEMENT_CHARACTER = 0xFFFD, LAST_CHARACTER = 0x10FFFF, LONGEST_CHARACTER = 4 };

/* The length of the UTF-8 character that starts the text, or 0 if there is none. */
static size_t character_length(const char *text)
{
    if ((unsigned char)*text < 0x80)
        return 1;
    iconv_t converter = iconv_open("WCHAR_T", "UTF-8"); /* built into the C library */
    if (converter == (iconv_t)-1)
        return 0;
    wchar_t code = 0;
    char *in = (char *)text, *out = (char *)&code;
    size_t bytes = strnlen(text, LONGEST_CHARACTER), room = sizeof code;
    iconv(converter, &in, &bytes, &out, &room);
    iconv_close(converter);
    return code <= LAST_CHARACTER ? (size_t)(in - text) : 0;
}

void opal_json_print_string(FILE *out, const char *text, const char *as_codes)
{
    fputc('"', out);
    while (*text) {
        size_t length = character_length(text);
        if (length == 0)
            fprintf(out, "\\u%04x", REPLACEMENT_CHARACTER);
        else if ((unsigned char)*text < ' ' || strchr(as_codes, *text))
            fprintf(out, "\\u%04x", *text);
        else if (*text == '"' || *text == '\\')
            fprintf(out, "\\%c", *text);
        else
            fwrite(text, 1, length, out);
        text += OPAL_MAX(length, 1);
    }
    fputc('"', out);
}

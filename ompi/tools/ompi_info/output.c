/* The plain, parsable and JSON forms of the output. */
#include "ompi/tools/ompi_info/output.h"

#include <stdarg.h>
#include <stdio.h>

#include "opal/util/json.h"

enum { LABEL_WIDTH = 24 };

static output_form form;
static bool first_member; /* of the JSON object or array that is open */

static void begin_member(const char *indent)
{
    printf("%s\n%s", first_member ? "" : ",", indent);
    first_member = false;
}

void output_flat(const char *text)
{
    for (; *text; text++)
        putchar(*text == '\n' ? ' ' : *text);
}

void output_begin(output_form chosen)
{
    form = chosen;
    first_member = true;
    if (form == FORM_JSON)
        putchar('{');
}

void output_end(void)
{
    if (form == FORM_JSON)
        puts("\n}");
}

void output_line(const char *label, const char *format, ...)
{
    if (form != FORM_PLAIN)
        return;
    printf("%*s%s ", LABEL_WIDTH, label, *label ? ":" : " ");
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

void output_fact(const char *label, const char *path, const char *key, const char *value)
{
    output_line(label, "%s", value);
    if (form == FORM_PARSABLE) {
        printf("%s:%s\n", path, value);
    } else if (form == FORM_JSON) {
        begin_member("  ");
        printf("\"%s\": ", key);
        opal_json_print_string(stdout, value, "");
    }
}

void output_begin_list(const char *key)
{
    if (form != FORM_JSON)
        return;
    begin_member("  ");
    printf("\"%s\": [", key);
    first_member = true;
}

static void print_json_item(const output_field *fields)
{
    begin_member("    {");
    for (const output_field *field = fields; field->key; field++) {
        if (!field->value)
            continue;
        printf("%s\"%s\": ", field == fields ? "" : ", ", field->key);
        if (field->literal)
            fputs(field->value, stdout);
        else
            opal_json_print_string(stdout, field->value, "");
    }
    putchar('}');
}

void output_item(const char *path, const output_field *fields)
{
    if (form == FORM_JSON)
        print_json_item(fields);
    for (; form == FORM_PARSABLE && fields->key; fields++) {
        if (!fields->value)
            continue;
        printf("%s:%s:", path, fields->key);
        output_flat(fields->value);
        putchar('\n');
    }
}

void output_end_list(void)
{
    if (form == FORM_JSON)
        fputs("\n  ]", stdout);
    first_member = false;
}

/* Parses parameter files as editors save them and people type them. */
#include "opal/param/file.h"

#include <string.h>

#include "opal/param/text.h"

static const char SPACES[] = " \t\r\n\f\v";
static const char NAME_LETTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";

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
    if (quoted)
        name++;
    char *name_end = name + strspn(name, NAME_LETTERS);
    char *rest = skip_spaces(quoted && is_quote(*name_end) ? name_end + 1 : name_end);
    if (name_end == name || (*rest != '=' && !(is_option && rest > name_end))) {
        line->fault = "it is not of the form NAME = VALUE";
        return;
    }
    parse_value(skip_spaces(*rest == '=' ? rest + 1 : rest), line);
    *name_end = '\0';
    opal_text_lower(name);
    line->name = name;
}

bool opal_param_file_parse(const opal_text_file *file, char *text, opal_param_line *line)
{
    text = skip_spaces(text);
    if (is_comment(text))
        return false;
    const char *not_text = opal_text_file_fault(file, text);
    *line = (opal_param_line){0};
    parse_setting(text, line);
    if (not_text && (line->fault || opal_text_file_fault(file, line->value)))
        line->fault = not_text;
    return true;
}

bool opal_param_file_next(opal_text_file *file, opal_param_line *line)
{
    for (char *text; (text = opal_text_file_next(file));) {
        opal_text_make_plain(text);
        if (opal_param_file_parse(file, text, line))
            return true;
    }
    return false;
}

/* Reads and writes the text of names, lists and values. */
#include "opal/param/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SEPARATORS[] = ", \t";
static const char SIZE_UNITS[] = "kmgt";

opal_verdict opal_available(void)
{
    return (opal_verdict){.ok = true};
}

opal_verdict opal_unavailable(const char *format, ...)
{
    opal_verdict verdict = {.ok = false};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict.reason, sizeof verdict.reason, format, arguments);
    va_end(arguments);
    return verdict;
}

/* Unlike tolower(), this does not depend on the program's locale. */
static char lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

void opal_text_lower(char *text)
{
    for (; *text; text++)
        *text = lower(*text);
}

const char *opal_text_after(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (lower(*text) != lower(*prefix))
            return NULL;
    return text;
}

void opal_text_replace(char **text, const char *value)
{
    if (*text && strcmp(*text, value) == 0)
        return;
    char *copy = opal_strdup(value);
    free(*text);
    *text = copy;
}

bool opal_words_next(const char **list, char word[OPAL_WORD_MAX])
{
    *list += strspn(*list, SEPARATORS);
    size_t length = strcspn(*list, SEPARATORS);
    snprintf(word, OPAL_WORD_MAX, "%.*s", (int)OPAL_MIN(length, OPAL_WORD_MAX - 1), *list);
    opal_text_lower(word);
    *list += length;
    return length > 0;
}

int opal_words_find(const char *list, const char *word)
{
    char next[OPAL_WORD_MAX];
    for (int position = 0; opal_words_next(&list, next); position++) {
        const char *rest = opal_text_after(word, next);
        if (rest && !*rest)
            return position;
    }
    return -1;
}

void opal_words_add(char **list, const char *word)
{
    if (opal_words_find(*list, word) >= 0)
        return;
    char *longer = opal_format("%s%s%s", *list, **list ? "," : "", word);
    free(*list);
    *list = longer;
}

char *opal_words_tidy(const char *list)
{
    list += strspn(list, SEPARATORS);
    bool negated = list[0] == '^';
    char *tidy = opal_alloc(strlen(list) + 2, 1), word[OPAL_WORD_MAX];
    char *start = stpcpy(tidy, negated ? "^" : ""), *end = start;
    while (opal_words_next(&list, word)) {
        const char *name = negated && word[0] == '^' ? word + 1 : word;
        if (*name)
            end += sprintf(end, "%s%s", end > start ? "," : "", name);
    }
    return tidy;
}

/* Counts insertions, deletions, changes and swaps of neighbours (Damerau, 1964). */
static int edit_distance(const char *a, const char *b)
{
    int rows[3][OPAL_WORD_MAX + 1];
    int a_length = strnlen(a, OPAL_WORD_MAX), b_length = strnlen(b, OPAL_WORD_MAX);
    for (int j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            int changed = above[j - 1] + (a[i - 1] != b[j - 1]);
            row[j] = OPAL_MIN(changed, OPAL_MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = OPAL_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

opal_guess opal_guess_start(const char *typed)
{
    int tolerated = OPAL_MIN(1 + strlen(typed) / 5, 5);
    return (opal_guess){.typed = typed, .distance = tolerated + 1};
}

void opal_guess_offer(opal_guess *guess, const char *candidate)
{
    int distance = edit_distance(guess->typed, candidate);
    if (distance < guess->distance) {
        guess->distance = distance;
        snprintf(guess->best, sizeof guess->best, "%s", candidate);
    }
}

static bool parse_integer(const char *text, int64_t *number, char **rest)
{
    errno = 0;
    *number = strtoll(text, rest, opal_text_after(text, "0x") ? 16 : 10);
    bool found = errno == 0 && *rest != text;
    *rest += strspn(*rest, " \t");
    return found;
}

static bool parse_size(const char *text, int64_t *number)
{
    char *rest;
    if (!parse_integer(text, number, &rest))
        return false;
    const char *unit = *rest ? strchr(SIZE_UNITS, lower(*rest)) : NULL;
    if (!unit)
        return !*rest || opal_words_find("b", rest) == 0;
    if (rest[1] && opal_words_find("b,ib", rest + 1) < 0)
        return false;
    return !__builtin_mul_overflow(*number, INT64_C(1) << 10 * (unit - SIZE_UNITS + 1), number);
}

bool opal_param_parse(const opal_param *param, const char *text, int64_t *number)
{
    char *rest;
    switch (param->type) {
    case OPAL_PARAM_BOOL:
        *number = opal_words_find("1,true,yes,on,enabled,t,y", text) >= 0;
        return *number || opal_words_find("0,false,no,off,disabled,f,n", text) >= 0;
    case OPAL_PARAM_INT:
        return parse_integer(text, number, &rest) && !*rest;
    case OPAL_PARAM_SIZE:
        return parse_size(text, number);
    case OPAL_PARAM_CHOICE:
        *number = opal_words_find(param->choices, text);
        return *number >= 0;
    default:
        return false;
    }
}

static int64_t largest(const opal_param *param)
{
    return param->min == 0 && param->max == 0 ? INT64_MAX : param->max;
}

int64_t opal_param_clamp(const opal_param *param, int64_t number)
{
    if (param->type != OPAL_PARAM_INT && param->type != OPAL_PARAM_SIZE)
        return number;
    return OPAL_MAX(param->min, OPAL_MIN(number, largest(param)));
}

char *opal_param_format(const opal_param *param, int64_t number)
{
    if (param->type == OPAL_PARAM_BOOL)
        return opal_strdup(number ? "true" : "false");
    if (param->type != OPAL_PARAM_CHOICE)
        return opal_format("%" PRId64, number);
    char word[OPAL_WORD_MAX] = "";
    const char *choices = param->choices;
    for (int64_t position = 0; position <= number; position++)
        opal_words_next(&choices, word);
    return opal_strdup(word);
}

static char *describe_range(const opal_param *param, const char *what, const char *note)
{
    if (largest(param) == INT64_MAX)
        return opal_format("%s from %" PRId64 " up%s", what, param->min, note);
    return opal_format("%s from %" PRId64 " to %" PRId64 "%s", what, param->min, param->max, note);
}

char *opal_param_valid_values(const opal_param *param)
{
    switch (param->type) {
    case OPAL_PARAM_BOOL:
        return opal_strdup("true,false (or 1,0, yes,no, on,off)");
    case OPAL_PARAM_INT:
        return describe_range(param, "whole numbers", "");
    case OPAL_PARAM_SIZE:
        return describe_range(param, "bytes", ", with K, M or G if you like");
    default:
        return opal_strdup(param->choices ? param->choices : "any text");
    }
}

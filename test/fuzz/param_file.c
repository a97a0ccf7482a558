/* Any bytes may be a parameter file, and what is read from it may be the value of any type. */
/* fuzz: opal/param/file.c opal/param/text.c */
#include "check.h"
#include "opal/param/file.h"
#include "opal/param/text.h"

static void check_value_survives_formatting(const opal_param *param, const char *text)
{
    int64_t number, again;
    if (!opal_param_parse(param, text, &number))
        return;
    char *formatted = opal_param_format(param, number);
    CHECK(opal_param_parse(param, formatted, &again));
    CHECK_EQ(again, number);
    free(formatted);
}

static void visit(const opal_param_line *line, void *context)
{
    int *last_number = context;
    CHECK(line->number > *last_number);
    *last_number = line->number;
    if (line->fault)
        return;
    CHECK(*line->name && !strpbrk(line->name, " =#\"'ABCDEFGHIJKLMNOPQRSTUVWXYZ"));
    CHECK(!strpbrk(line->value, "\r\n"));

    for (opal_param_type type = OPAL_PARAM_BOOL; type < OPAL_PARAM_TEXT; type++)
        check_value_survives_formatting(&(opal_param){.type = type, .choices = "a,bb"},
                                        line->value);
    opal_guess guess = opal_guess_start(line->name);
    opal_guess_offer(&guess, line->value);
    opal_guess_offer(&guess, line->name);
    CHECK_EQ(guess.distance, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    int last_number = 0;
    opal_param_file_parse(data, bytes, visit, &last_number);
    return 0;
}

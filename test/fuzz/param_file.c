/* Any bytes may be a parameter file, and what is read from it may be the value of any type. */
/* fuzz: opal/param/file.c opal/param/text.c opal/util/text_file.c */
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

static void check_setting(const opal_param_line *line)
{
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
    opal_text_file file;
    CHECK(opal_text_file_decode(&file, data, bytes));
    int last_number = 0;
    for (opal_param_line line; opal_param_file_next(&file, &line);) {
        CHECK(file.line > last_number);
        last_number = file.line;
        if (!line.fault)
            check_setting(&line);
    }
    free(file.text);
    return 0;
}

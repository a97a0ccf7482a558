/* Reads the command line: finds each option in the table, and applies it. */
#include "ompi/tools/mpirun/cli/options.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "ompi/tools/mpirun/cli/table.h"
#include "opal/param/text.h"
#include "opal/pmi/wire.h"
#include "opal/util/map.h"
#include "opal/util/message.h"

enum { USAGE_ERROR = 2, HELP_COLUMN = 31, NAME_BYTES = 64 };

mpirun_options options;
option_source options_source;

static texts kept;
static opal_map given; /* the value of each option on the command line, by its row */

static void show_help(const char *name, char **values);

static void show_version(const char *name, char **values)
{
    printf("%s (%s) %s\n", program_invocation_short_name, PACKAGE_NAME, PACKAGE_VERSION);
    exit(0);
}

static const option own_options[] = {
    {"--version -V -info", NULL, "Print the version", .apply = show_version},
    {"--help -h -usage", NULL, "Print this", .apply = show_help},
    {0},
};

static const struct part {
    const char *title;
    const option *rows;
} parts[] = {
    {"Programs", program_options},
    {"Variables and parameters", environment_options},
    {"Hosts", host_options},
    {"Placement", placement_options},
    {"Starting on other hosts", launch_options},
    {"Input and output", stream_options},
    {"The job", job_options},
    {"Information", own_options},
};

static void show_help(const char *name, char **values)
{
    printf("usage: %s [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n",
           program_invocation_short_name);
    for (const struct part *part = parts; part < parts + OPAL_LENGTH(parts); part++) {
        printf("\n%s:\n", part->title);
        for (const option *row = part->rows; row->names; row++) {
            int length = (int)strcspn(row->names, " ");
            if (row->help)
                printf("  %.*s %-*s  %s\n", length, row->names, OPAL_MAX(HELP_COLUMN - length, 0),
                       row->values ? row->values : "", row->help);
        }
    }
    puts("\nEvery option takes one dash or two. Most of Open MPI's, Hydra's and Intel MPI's "
         "spellings work too.");
    exit(0);
}

void options_refuse(const char *format, ...)
{
    char text[1024] = "";
    if (options_source.origin)
        snprintf(text, sizeof text, "%.450s: ", options_source.origin);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
    va_end(arguments);
    opal_warn("%s", text);
    _exit(USAGE_ERROR);
}

void options_check(const char *name, opal_verdict verdict)
{
    if (!verdict.ok)
        options_refuse("%s %s.", name, verdict.reason);
}

void options_ignore(const char *what, const char *reason)
{
    static opal_map said;
    uint64_t key = opal_hash(0, what, strlen(what));
    if (!opal_map_get(&said, key))
        opal_warn("ignores %s: %s.", what, reason);
    opal_map_put(&said, key, &said);
}

int options_number(const char *what, const char *text, int least)
{
    int number = opal_pmi_integer(text, least - 1);
    if (number < least)
        options_refuse("%s takes a whole number from %d up, not \"%s\".", what, least, text);
    return number;
}

int options_choose(const char *name, const char *word, const char *choices)
{
    int index = opal_words_find(choices, word);
    if (index < 0)
        options_refuse("%s does not take \"%s\". Valid values: %s.", name, word, choices);
    return index;
}

char *options_keep(const char *text)
{
    texts_add(&kept, opal_strdup(text));
    return kept.items[kept.count - 1];
}

job_app *options_app(void)
{
    job_plan *plan = &options.plan;
    if (plan->app_count > 0 && options_source.is_default)
        return plan->apps;
    if (plan->app_count == 0 || plan->apps[plan->app_count - 1].command.count > 0)
        return plan_add_app(plan);
    return &plan->apps[plan->app_count - 1];
}

/* Whether the first of the names is the word. */
static bool is_named(const char *names, const char *word)
{
    for (;; names++, word++) {
        names += strspn(names, "-");
        word += strspn(word, "-_");
        if (!*names || *names == ' ')
            return !*word;
        if (*names != *word)
            return false;
    }
}

static const char *next_name(const char *names)
{
    const char *space = strchr(names, ' ');
    return space ? space + 1 : NULL;
}

static const option *find_option(const char *word)
{
    for (const struct part *part = parts; part < parts + OPAL_LENGTH(parts); part++)
        for (const option *row = part->rows; row->names; row++)
            for (const char *name = row->names; name; name = next_name(name))
                if (is_named(name, word))
                    return row;
    return NULL;
}

static _Noreturn void refuse_unknown(const char *word)
{
    opal_guess guess = opal_guess_start(word + strspn(word, "-"));
    for (const struct part *part = parts; part < parts + OPAL_LENGTH(parts); part++) {
        for (const option *row = part->rows; row->names; row++) {
            const char *name = row->names + strspn(row->names, "-");
            char usual[NAME_BYTES];
            snprintf(usual, sizeof usual, "%.*s", (int)strcspn(name, " "), name);
            if (row->help && strlen(usual) > 2)
                opal_guess_offer(&guess, usual);
        }
    }
    if (*guess.best)
        options_refuse("unknown option \"%s\"; did you mean \"--%s\"?", word, guess.best);
    options_refuse("unknown option \"%s\". Run \"%s --help\" for the list.", word,
                   program_invocation_short_name);
}

bool options_has(const char *name)
{
    return opal_map_get(&given, (uintptr_t)find_option(name));
}

/* Records an option of the command line. Returns false for a default that it overrides. */
static bool takes_effect(const option *row, const char *name, const char *value)
{
    const char *earlier = opal_map_get(&given, (uintptr_t)row);
    bool is_single = row->job_wide || row->number || row->text;
    if (options_source.is_default)
        return !(is_single && earlier);
    bool follows_program = options.plan.app_count > 0 && options.plan.apps[0].command.count > 0;
    if (row->job_wide && follows_program && value && earlier && strcmp(earlier, value) != 0)
        opal_warn("applies \"%s %s\" to all programs, in place of \"%s\". To place each in its own "
                  "way, use --host or --rankfile.",
                  name, value, earlier);
    opal_map_put(&given, (uintptr_t)row, (void *)(value ? value : ""));
    return true;
}

static void apply(const option *row, const char *name, char **values)
{
    if (row->refused)
        options_refuse("cannot do what %s asks for: %s.", name, row->refused);
    if (!takes_effect(row, name, values[0]))
        return;
    if (row->apply)
        row->apply(name, values);
    else if (row->flag)
        *row->flag = true;
    else if (row->number)
        *row->number = options_number(name, values[0], 1);
    else if (row->text)
        *row->text = values[0];
    else if (row->same_as)
        options_apply(row->same_as, values[0]);
    else if (row->ignored)
        options_ignore(options_source.is_default ? options_source.origin : name, row->ignored);
}

/* Finds the option of a word, and the value in it if it is like --timeout=4 or -n4. */
static const option *split_option(char *word, char name[NAME_BYTES], char **value)
{
    size_t length = strcspn(word, "=");
    *value = word[length] ? word + length + 1 : NULL;
    snprintf(name, NAME_BYTES, "%.*s", (int)length, word);
    const option *row = find_option(name);
    if (row)
        return row;
    char *digits = strpbrk(name, "0123456789");
    if (!*value && digits && opal_pmi_integer(digits, -1) >= 0) {
        *value = word + (digits - name);
        *digits = '\0';
        row = find_option(name);
        if (row && row->values && strcmp(row->values, "N") == 0)
            return row;
        *digits = **value;
    }
    refuse_unknown(name);
}

/* Applies the option at the start of these words, and returns the rest. */
static char **read_option(char **words)
{
    char name[NAME_BYTES], *values[2] = {0};
    const option *row = split_option(*words++, name, &values[0]);
    int wanted = 0, count = values[0] ? 1 : 0;
    if (row->values && (!row->is_value || count || (*words && row->is_value(*words))))
        wanted = strchr(row->values, ' ') ? 2 : 1;
    for (;; values[count++] = *words++) {
        if (count == 1 && row->joins_values && strchr(values[0], '='))
            wanted = 1;
        if (count >= wanted || !*words)
            break;
    }
    if (count != wanted)
        options_refuse("%s takes %s.", name, wanted ? row->values : "no value");
    apply(row, name, values);
    return words;
}

void options_apply(const char *words, const char *value)
{
    texts list = {0};
    texts_split(&list, words, " ");
    char **expanded = opal_alloc(list.count + 1, sizeof *expanded);
    for (size_t i = 0; i < list.count; i++) {
        const char *word = list.items[i], *gap = strstr(word, "%s");
        char *filled =
            gap ? opal_format("%.*s%s%s", (int)(gap - word), word, value, gap + 2) : NULL;
        expanded[i] = options_keep(filled ? filled : word);
        free(filled);
    }
    for (char **rest = expanded; *rest;)
        rest = read_option(rest);
    free(expanded);
    texts_free(&list);
}

/* Only for names that a program of the user's is unlikely to have too. */
static void mention_misplaced_option(const texts *command)
{
    static const char ours[] = "mca gmca np bind-to map-by hostfile genv oversubscribe with-ft "
                               "report-bindings allow-run-as-root tag-output on-deadlock";
    static bool mentioned;
    for (size_t i = 1; i < command->count && !mentioned; i++) {
        const char *word = command->items[i];
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
        for (const char *next = ours; name[0] == '-' && next; next = next_name(next))
            mentioned |= is_named(next, name);
        if (mentioned)
            opal_warn("\"%s\" goes to %s, not to %s, whose options come before the program.", name,
                      command->items[0], program_invocation_short_name);
    }
}

void options_read_words(char **words)
{
    while (*words) {
        while (*words && words[0][0] == '-' && strcmp(*words, "--") != 0)
            words = read_option(words);
        bool marked = *words && strcmp(*words, "--") == 0;
        if (marked)
            words++;
        if (!*words)
            return;
        if (options_source.is_default)
            options_refuse("\"%s\" is not an option.", *words);
        job_app *app = options_app();
        for (; *words && strcmp(*words, ":") != 0; words++)
            texts_add(&app->command, opal_strdup(*words));
        if (!marked)
            mention_misplaced_option(&app->command);
        if (*words && (app->command.count == 0 || !*++words))
            options_refuse("\":\" must stand between two programs.");
    }
}

void options_read(char **arguments)
{
    options_read_words(arguments);
    if (options.serve && getenv("MPIEXEC_UNIVERSE_SIZE"))
        options.universe_size = OPAL_MAX(opal_pmi_integer(getenv("MPIEXEC_UNIVERSE_SIZE"), 0), 0);
    if (options.serve)
        return;
    job_plan *plan = &options.plan;
    bool lacks_program = plan->app_count == 0 || plan->apps[plan->app_count - 1].command.count == 0;
    if (lacks_program && last_application_file())
        options_refuse("no program to run: a line of %s should be like \"-n 4 PROGRAM\".",
                       last_application_file());
    if (lacks_program)
        options_refuse("no program to run. Try \"%s -n 4 PROGRAM\", or --help.",
                       program_invocation_short_name);
    read_settings();
    placement_finish();
    programs_finish();
    environment_finish();
}

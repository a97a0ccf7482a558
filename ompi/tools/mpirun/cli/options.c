/* Reads the command line. Open MPI's, MPICH's and the standard's spellings share one table. */
#include "ompi/tools/mpirun/cli/options.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "ompi/tools/mpirun/placement/layout.h"
#include "opal/param/param.h"
#include "opal/pmi/wire.h"
#include "opal/util/message.h"

enum { USAGE_ERROR = 2, FILE_DEPTH_MAX = 4, FILE_MOST_MIB = 64, HELP_COLUMN = 28 };

typedef struct option {
    const char *names;  /* separated by spaces; the first is the usual one */
    const char *values; /* a word for each value that follows */
    const char *help;   /* NULL: accepted, but not listed */
    /* At most one of these says what it does. */
    void (*apply)(const char *name, char **values);
    bool *flag;
    int *number;
    const char **text;
} option;

/* The line of an application file that is being read. */
typedef struct file_place {
    const char *path; /* NULL on the command line */
    int line;
    int depth; /* of files that name files */
} file_place;

mpirun_options options;
static file_place place;
static const char *application_file; /* the last one that was read */
int (*options_messenger)(int status, const char *text);

static int literal_words; /* the next command has so many, whatever they look like */
static texts shared_settings;
static texts file_words; /* options point into these */

static void read_words(char **words);
static void show_help(const char *name, char **values);

void options_refuse(const char *format, ...)
{
    char text[1024] = "";
    if (place.path)
        snprintf(text, sizeof text, "line %d of %.400s: ", place.line, place.path);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
    va_end(arguments);
    if (options_messenger)
        _exit(options_messenger(USAGE_ERROR, text));
    opal_warn("%s", text);
    _exit(USAGE_ERROR);
}

int options_number(const char *what, const char *text, int least)
{
    int number = opal_pmi_integer(text, least - 1);
    if (number < least)
        options_refuse("%s takes a whole number from %d up, not \"%s\".", what, least, text);
    return number;
}

/* The program that options now apply to. */
static job_app *next_app(void)
{
    job_plan *plan = &options.plan;
    if (plan->app_count == 0 || plan->apps[plan->app_count - 1].command.count > 0)
        return plan_add_app(plan);
    return &plan->apps[plan->app_count - 1];
}

static void set_count(const char *name, char **values)
{
    next_app()->count = options_number(name, values[0], 1);
}

static void set_exact_count(const char *name, char **values)
{
    job_app *app = next_app();
    app->count = options_number(name, values[0], 0);
    app->counted = true;
}

static void replace(char **text, const char *value)
{
    free(*text);
    *text = opal_strdup(value);
}

static void set_wdir(const char *name, char **values)
{
    replace(&next_app()->wdir, values[0]);
}

static void set_path(const char *name, char **values)
{
    replace(&next_app()->path, values[0]);
}

static void add_setting(texts *settings, const char *name, const char *variable, const char *value)
{
    if (!*variable || *variable == '=')
        options_refuse("%s needs the name of a variable.", name);
    texts_add(settings, value ? opal_format("%s=%s", variable, value) : opal_strdup(variable));
}

/* A bare name needs nothing, since ranks inherit the environment. */
static void export_variable(const char *name, char **values)
{
    job_app *app = next_app();
    if (strchr(values[0], '='))
        add_setting(app == options.plan.apps ? &shared_settings : &app->settings, name, values[0],
                    NULL);
}

static void set_variable(const char *name, char **values)
{
    add_setting(&next_app()->settings, name, values[0], values[1]);
}

static void set_shared_variable(const char *name, char **values)
{
    add_setting(&shared_settings, name, values[0], values[1]);
}

static void set_parameter(const char *name, char **values)
{
    if (!values[0][0] || strpbrk(values[0], ",="))
        options_refuse("%s takes a name and then a value, and \"%s\" is not a name.", name,
                       values[0]);
    opal_param_export(values[0], values[1]);
}

/* The index of a word among those that `choices` separates with ", ". */
static int choose(const char *name, const char *word, const char *choices)
{
    texts all = {0};
    texts_split(&all, choices, ", ");
    size_t index = 0;
    while (index < all.count && strcasecmp(all.items[index], word) != 0)
        index++;
    if (index == all.count)
        options_refuse("%s does not take \"%s\". Valid values: %s.", name, word, choices);
    texts_free(&all);
    return (int)index;
}

static void set_errhandler(const char *name, char **values)
{
    choose(name, values[0], "mpi_errors_are_fatal, mpi_errors_abort, mpi_errors_return");
    add_setting(&next_app()->settings, name, "SONDE_INITIAL_ERRHANDLER", values[0]);
}

static void set_memory_kinds(const char *name, char **values)
{
    add_setting(&shared_settings, name, "SONDE_MEMORY_ALLOC_KINDS", values[0]);
}

static void set_fault_tolerance(const char *name, char **values)
{
    options.fault_tolerant = choose(name, values[0], "ulfm, mpi, no") < 2;
}

static void set_abi(const char *name, char **values)
{
    choose(name, values[0], "auto, none");
    opal_param_export("abi", values[0]);
}

static void turn_on_check(const char *name, char **values)
{
    opal_param_export("diagnose_check", "true");
}

static void turn_on_explain(const char *name, char **values)
{
    opal_param_export("diagnose_explain", "true");
}

/* The name is made absolute, since the ranks may run in another folder. */
static void set_profile(const char *name, char **values)
{
    const char *dot = strrchr(values[0], '.');
    if (!dot || (strcasecmp(dot, ".html") != 0 && strcasecmp(dot, ".json") != 0))
        options_refuse("%s takes a name that ends in .html or .json, not \"%s\".", name, values[0]);
    char *folder = values[0][0] == '/' ? NULL : getcwd(NULL, 0);
    char *path = opal_format("%s%s%s", folder ? folder : "", folder ? "/" : "", values[0]);
    opal_param_export("diagnose_profile", path);
    free(path);
    free(folder);
}

static void set_on_deadlock(const char *name, char **values)
{
    choose(name, values[0], "report, abort, ignore");
    opal_param_export("diagnose_on_deadlock", values[0]);
}

static void set_stdin(const char *name, char **values)
{
    options.stdin_rank = strcmp(values[0], "none") == 0 ? -1 : options_number(name, values[0], 0);
}

static void set_display(const char *name, char **values)
{
    texts topics = {0};
    texts_split(&topics, values[0], ",");
    for (size_t i = 0; i < topics.count; i++) {
        if (choose(name, topics.items[i], "allocation, alloc, bindings, bind, map") < 2)
            options.show_allocation = true;
        else
            options.report_bindings = true;
    }
    texts_free(&topics);
}

static void set_hosts(const char *name, char **values)
{
    const job_app *app = next_app();
    layout_add_hosts((int)(app - options.plan.apps), values[0]);
}

static void set_hostfile(const char *name, char **values)
{
    const job_app *app = next_app();
    layout_add_file((int)(app - options.plan.apps), values[0]);
}

static void set_agent(const char *name, char **values)
{
    opal_param_export("launch_agent", values[0]);
}

/* PRRTE reads its parameters from the environment, if it gets the job. */
static void set_prrte_parameter(const char *name, char **values)
{
    char *variable = opal_format("PRTE_MCA_%s", values[0]);
    setenv(variable, values[1], true);
    free(variable);
}

static void tag_fully(const char *name, char **values)
{
    options.tags = TAGS_FULL;
}

static void tag_with_rank(const char *name, char **values)
{
    options.tags = TAGS_RANK;
}

opal_text_file options_read_file(const char *kind, const char *path)
{
    opal_text_file file;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !opal_text_file_read(&file, fd, FILE_MOST_MIB))
        options_refuse("cannot read the %s file %s: %s.", kind, path,
                       fd < 0 ? strerror(errno) : file.error);
    close(fd);
    return file;
}

/* Text that was copied from a web page has no-break spaces. */
static const char *skip_blanks(const char *text)
{
    static const char no_break_space[] = "\u00A0";
    text += strspn(text, " \t");
    while (strncmp(text, no_break_space, strlen(no_break_space)) == 0) {
        text += strlen(no_break_space);
        text += strspn(text, " \t");
    }
    return text;
}

/* Splits a line into words, up to a comment. Quotes keep a word together. */
static void split_line(texts *words, const opal_text_file *file, const char *line)
{
    for (line = skip_blanks(line); *line && *line != '#'; line = skip_blanks(line)) {
        char *word = opal_alloc(strlen(line) + 1, 1), *end = word, quote = 0;
        for (; *line && (quote || skip_blanks(line) == line); line++) {
            if (*line == quote)
                quote = 0;
            else if (!quote && (*line == '"' || *line == '\''))
                quote = *line;
            else
                *end++ = *line;
        }
        const char *fault = opal_text_file_fault(file, word);
        if (fault || quote)
            options_refuse("%s.", fault ? fault : "its quotation mark is never closed");
        texts_add(words, word);
    }
}

static void read_file(const char *name, char **values)
{
    file_place outer = place;
    if (outer.depth == FILE_DEPTH_MAX)
        options_refuse("application files are nested more than %d deep.", FILE_DEPTH_MAX);
    opal_text_file file = options_read_file("application", values[0]);
    for (const char *line; (line = opal_text_file_next(&file));) {
        place = (file_place){.path = values[0], .line = file.line, .depth = outer.depth + 1};
        texts words = {0};
        split_line(&words, &file, line);
        if (words.count > 0)
            read_words(words.items);
        for (size_t i = 0; i < words.count; i++)
            texts_add(&file_words, words.items[i]);
        free(words.items);
    }
    free(file.text);
    place = outer;
    application_file = values[0];
}

static void show_version(const char *name, char **values)
{
    printf("%s (%s) %s\n", program_invocation_short_name, PACKAGE_NAME, PACKAGE_VERSION);
    exit(0);
}

static const option table[] = {
    {"-n -np -c", "N", "Start N ranks (default: one for each core)", .apply = set_count},
    {"-wdir -wd", "DIR", "Run the program in DIR", .apply = set_wdir},
    {"-path", "DIRS", "Look for the program in DIRS first", .apply = set_path},
    {"-x", "NAME=VALUE", "Set a variable", .apply = export_variable},
    {"-env", "NAME VALUE", "Set a variable for this program", .apply = set_variable},
    {"-genv", "NAME VALUE", "Set a variable for all programs", .apply = set_shared_variable},
    {"--mca -gmca -omca", "NAME VALUE", "Set a parameter; see ompi_info", .apply = set_parameter},
    {"-configfile -app", "FILE", "Read one program from each line", .apply = read_file},
    {"--host -H -hosts", "HOST[:SLOTS],...", "Run on these hosts", .apply = set_hosts},
    {"--hostfile -machinefile -f", "FILE", "Run on the hosts in FILE", .apply = set_hostfile},
    {"-launcher-exec -bootstrap-exec", "PROGRAM", "Reach hosts with this, not with ssh",
     .apply = set_agent},
    {"-ppn -N -npernode -perhost", "N", "Start N ranks on each host",
     .number = &options.ranks_per_host},
    {"--bind-to", "UNIT", "none, hwthread, core, l3cache, numa or package",
     .text = &options.bind_to},
    {"--map-by", "UNIT[:PE=N]", "Deal ranks out by UNIT, or by ppr:N:UNIT",
     .text = &options.map_by},
    {"--cpus-per-rank -cpus-per-proc", "N", "Give each rank N cores",
     .number = &options.cpus_per_rank},
    {"--cpu-list -cpu-set", "LIST", "Use only these processors, such as 0-3,8",
     .text = &options.cpu_list},
    {"--use-hwthread-cpus", "", "Count hardware threads as cores", .flag = &options.use_threads},
    {"--report-bindings -display-map", "", "Print each rank's processors",
     .flag = &options.report_bindings},
    {"--display", "WHAT", "Print the allocation or the bindings", .apply = set_display},
    {"--display-allocation", "", NULL, .flag = &options.show_allocation},
    {"--tag-output", "", "Start each line with [JOB,RANK]<STREAM>:", .apply = tag_fully},
    {"-l -prepend-rank", "", "Start each line with [RANK]", .apply = tag_with_rank},
    {"--merge-stderr-to-stdout", "", "Send both to standard output", .flag = &options.merge_errors},
    {"--stdin", "RANK|none", "Who reads standard input (default: 0)", .apply = set_stdin},
    {"--timeout", "SECONDS", "End the job after this long", .number = &options.timeout},
    {"--on-deadlock", "ACTION", "report (the default), abort or ignore", .apply = set_on_deadlock},
    {"--check", "", "Look for mistakes in the use of MPI", .apply = turn_on_check},
    {"--explain", "", "Print what the job chose, and why", .apply = turn_on_explain},
    {"--profile", "FILE", "Write where the time went, as .html or .json", .apply = set_profile},
    {"--with-ft", "ulfm", "Let the job go on when ranks die", .apply = set_fault_tolerance},
    {"-initial-errhandler -mpi-initial-errhandler", "NAME", "Such as mpi_errors_return",
     .apply = set_errhandler},
    {"-memory-alloc-kinds -mpi-memory-alloc-kinds", "KINDS", "Request these kinds of memory",
     .apply = set_memory_kinds},
    {"--abi", "auto|none", "Whether programs built with other MPIs use Sonde", .apply = set_abi},
    {"-usize", "N", "Set MPI_UNIVERSE_SIZE (default: the slots)", .number = &options.universe_size},
    {"-v -verbose", "", "Say what is started", .flag = &options.verbose},
    {"--version -V", "", "Print the version", .apply = show_version},
    {"--help -h", "", "Print this", .apply = show_help},
    {"--serve", "", NULL, .flag = &options.serve},
    {"--relay", "", NULL, .flag = &options.relay},
    {"--parent", "PORT", NULL, .text = &options.parent},
    {"--exactly", "N", NULL, .apply = set_exact_count},
    {"--words", "N", NULL, .number = &literal_words},
    {"-prtemca", "NAME VALUE", NULL, .apply = set_prrte_parameter},
    /* These ask for what is always so, or mean nothing here. */
    {"-allow-run-as-root -oversubscribe -genvall -envall -q -quiet", "", .help = NULL},
    {"-prefix -arch -soft -genvlist -envlist -launcher -bootstrap -iface", "VALUE", .help = NULL},
    {"-pmixmca", "NAME VALUE", .help = NULL},
};

static void show_help(const char *name, char **values)
{
    printf("usage: %s [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n\n",
           program_invocation_short_name);
    for (const option *entry = table; entry < table + OPAL_LENGTH(table); entry++) {
        if (!entry->help)
            continue;
        int length = (int)strcspn(entry->names, " ");
        printf("  %.*s %-*s %s\n", length, entry->names, HELP_COLUMN - length, entry->values,
               entry->help);
    }
    puts("\nEvery option takes one dash or two.");
    exit(0);
}

/* Whether a name in the table is the word, with any leading dashes, and "_" for "-". */
static bool is_named(const char *name, const char *word)
{
    name += strspn(name, " -");
    word += word[1] == '-' ? 2 : 1;
    for (; *name && *name != ' '; name++, word++)
        if (*name != (*word == '_' ? '-' : *word))
            return false;
    return !*word;
}

static const option *find_option(const char *word)
{
    for (const option *entry = table; entry < table + OPAL_LENGTH(table); entry++)
        for (const char *name = entry->names; name; name = strstr(name + 1, " -"))
            if (is_named(name, word))
                return entry;
    options_refuse("unknown option \"%s\". Run \"%s --help\" for the list.", word,
                   program_invocation_short_name);
}

/* Applies the option at the start of these words, and returns the rest. */
static char **read_option(char **words)
{
    size_t length = strcspn(words[0], "=");
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)length, words[0]);
    const option *entry = find_option(name);
    int wanted = 0, count = 0;
    if (entry->values[0])
        wanted = strchr(entry->values, ' ') ? 2 : 1;
    char *values[2] = {0};
    if (words[0][length])
        values[count++] = words[0] + length + 1;
    words++;
    bool is_variable = entry->apply == set_variable || entry->apply == set_shared_variable;
    while (count < wanted && *words) {
        values[count++] = *words++;
        if (is_variable && count == 1 && strchr(values[0], '=')) /* -env NAME=VALUE */
            wanted = 1;
    }
    if (count != wanted)
        options_refuse("%s takes %s.", name, wanted ? entry->values : "no value");

    if (entry->apply)
        entry->apply(name, values);
    else if (entry->flag)
        *entry->flag = true;
    else if (entry->number)
        *entry->number = options_number(name, values[0], entry->number == &options.timeout ? 0 : 1);
    else if (entry->text)
        *entry->text = values[0];
    return words;
}

/* Only for names that a program of the user's is unlikely to have too. */
static void mention_misplaced_option(const texts *command)
{
    static const char *const ours[] = {"mca",
                                       "gmca",
                                       "np",
                                       "bind-to",
                                       "map-by",
                                       "hostfile",
                                       "genv",
                                       "oversubscribe",
                                       "report-bindings",
                                       "allow-run-as-root",
                                       "tag-output",
                                       "with-ft",
                                       "on-deadlock"};
    static bool mentioned;
    for (size_t i = 1; i < command->count && !mentioned; i++) {
        const char *word = command->items[i];
        char name[32];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
        for (size_t j = 0; name[0] == '-' && j < OPAL_LENGTH(ours); j++)
            mentioned |= is_named(ours[j], name);
        if (mentioned)
            opal_warn("\"%s\" goes to %s, not to %s, whose options come before the program.", name,
                      command->items[0], program_invocation_short_name);
    }
}

static void read_words(char **words)
{
    while (*words) {
        while (*words && !literal_words && words[0][0] == '-' && strcmp(*words, "--") != 0)
            words = read_option(words);
        if (literal_words) {
            for (job_app *app = next_app(); *words && literal_words > 0; literal_words--)
                texts_add(&app->command, opal_strdup(*words++));
            continue;
        }
        bool marked = *words && strcmp(*words, "--") == 0;
        if (marked)
            words++;
        if (!*words)
            return;
        job_app *app = next_app();
        for (; *words && strcmp(*words, ":") != 0; words++)
            texts_add(&app->command, opal_strdup(*words));
        if (!marked)
            mention_misplaced_option(&app->command);
        if (*words && (app->command.count == 0 || !*++words))
            options_refuse("\":\" must stand between two programs.");
    }
}

static int number_from_environment(const char *variable)
{
    const char *text = getenv(variable);
    return text && *text ? options_number(variable, text, 0) : 0;
}

void options_read(char **arguments)
{
    options.timeout = number_from_environment("MPIEXEC_TIMEOUT");
    options.universe_size = number_from_environment("MPIEXEC_UNIVERSE_SIZE");
    read_words(arguments);
    if (options.relay)
        return;
    if (options.serve) {
        options.timeout = 0; /* the owner's launcher keeps the time */
        return;
    }
    job_plan *plan = &options.plan;
    bool lacks_program = plan->app_count == 0 || plan->apps[plan->app_count - 1].command.count == 0;
    if (lacks_program && application_file)
        options_refuse("no program to run: a line of %s should be like \"-n 4 PROGRAM\".",
                       application_file);
    if (lacks_program)
        options_refuse("no program to run. Try \"%s -n 4 PROGRAM\", or --help.",
                       program_invocation_short_name);
    /* Parameters go into our own environment too, where they are checked. */
    for (size_t i = 0; i < shared_settings.count; i++)
        if (strstr(shared_settings.items[i], "_MCA_"))
            putenv(shared_settings.items[i]);
    texts_add_copies(&plan->environment, environ);
    for (size_t i = 0; i < shared_settings.count; i++)
        texts_set(&plan->environment, opal_strdup(shared_settings.items[i]));
}

/* The options that set variables and parameters, and that choose which variables ranks inherit. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "ompi/tools/mpirun/placement/environment.h"
#include "opal/param/text.h"

/* Which of our variables a program inherits. The names are patterns. */
typedef struct inheritance {
    enum { INHERIT_UNSAID, INHERIT_ALL, INHERIT_LISTED } kind;
    texts listed, excluded;
} inheritance;

static texts shared_settings, default_settings; /* the first override the second */
static inheritance shared_inheritance, *own_inheritances;
static int own_count;

/* What a login on any host would provide, and what Sonde itself needs. */
static char *const always_inherited[] = {
    "PATH", "LD_LIBRARY_PATH", "HOME", "USER", "LOGNAME", "SHELL", "SONDE_*", "OMPI_MCA_*", NULL};

static inheritance *inheritance_of(int app)
{
    if (app >= own_count) {
        own_inheritances = opal_resize(own_inheritances, app + 1, sizeof *own_inheritances);
        while (own_count <= app)
            own_inheritances[own_count++] = (inheritance){0};
    }
    return &own_inheritances[app];
}

/* Hydra's options for all programs start with a "g". */
static bool is_global(const char *name)
{
    return name[strspn(name, "-")] == 'g';
}

static inheritance *inheritance_for(bool all_programs)
{
    if (all_programs)
        return &shared_inheritance;
    const job_app *app = options_app();
    return inheritance_of((int)(app - options.plan.apps));
}

static texts *settings_for(bool all_programs)
{
    if (options_source.is_default)
        return &default_settings;
    return all_programs ? &shared_settings : &options_app()->settings;
}

/* Open MPI's options hold for all programs if they stand before the first. */
static bool precedes_programs(void)
{
    const job_app *app = options_app();
    return app == options.plan.apps;
}

static void add_setting(texts *settings, const char *name, const char *variable, const char *value)
{
    if (!*variable || *variable == '=')
        options_refuse("%s needs the name of a variable.", name);
    texts_add(settings, value ? opal_format("%s=%s", variable, value) : opal_strdup(variable));
}

static void set_shared(const char *name, const char *value)
{
    add_setting(settings_for(true), name, name, value);
}

static void export_variable(const char *name, char **values)
{
    if (strchr(values[0], '='))
        add_setting(settings_for(precedes_programs()), name, values[0], NULL);
    else
        texts_add(&inheritance_for(precedes_programs())->listed, opal_strdup(values[0]));
}

static void set_variable(const char *name, char **values)
{
    add_setting(settings_for(is_global(name)), name, values[0], values[1]);
}

static void unset_variable(const char *name, char **values)
{
    texts_add(&inheritance_for(precedes_programs())->excluded, opal_strdup(values[0]));
}

static const char *last_value(const texts *settings, const char *name, const char *otherwise)
{
    size_t length = strlen(name);
    for (size_t i = settings->count; i-- > 0;)
        if (strncmp(settings->items[i], name, length) == 0 && settings->items[i][length] == '=')
            return settings->items[i] + length + 1;
    return otherwise;
}

static const char *value_for(const job_app *app, const char *name)
{
    const char *value = last_value(&default_settings, name, getenv(name));
    return last_value(&app->settings, name, last_value(&shared_settings, name, value));
}

const char *environment_value(const char *name)
{
    return value_for(options.plan.app_count > 0 ? options.plan.apps : options_app(), name);
}

/* The variable is NAME, or NAME[C] with the separator C. */
static void extend_variable(const char *name, char **values)
{
    char *variable = opal_strdup(values[0]), *bracket = strchr(variable, '[');
    if (bracket && (!bracket[1] || strcmp(bracket + 2, "]") != 0))
        options_refuse("%s takes a name like PATH[:], and a value.", name);
    char separator = bracket ? bracket[1] : ':';
    if (bracket)
        *bracket = '\0';
    const char *old = value_for(options_app(), variable);
    bool prepends = strstr(name, "prepend");
    char *value = old && *old ? opal_format("%s%c%s", prepends ? values[1] : old, separator,
                                            prepends ? old : values[1])
                              : opal_strdup(values[1]);
    add_setting(settings_for(precedes_programs()), name, variable, value);
    free(value);
    free(variable);
}

static void inherit_all(const char *name, char **values)
{
    inheritance_for(is_global(name))->kind = INHERIT_ALL;
}

static void inherit_listed(const char *name, char **values)
{
    inheritance *wish = inheritance_for(is_global(name));
    if (!options_source.is_default || !wish->kind)
        wish->kind = INHERIT_LISTED;
    texts_split(&wish->listed, values[0] ? values[0] : "", ", ");
}

static void exclude_listed(const char *name, char **values)
{
    texts_split(&inheritance_for(is_global(name))->excluded, values[0], ", ");
}

static bool is_in_environment(const char *parameter)
{
    static const char *const prefixes[] = {"SONDE_MCA_", "OMPI_MCA_", "PRTE_MCA_"};
    bool found = false;
    for (size_t i = 0; i < OPAL_LENGTH(prefixes); i++) {
        char *variable = opal_format("%s%s", prefixes[i], parameter);
        found |= getenv(variable) != NULL;
        free(variable);
    }
    return found;
}

/* A file's setting yields to the command line and the environment, but not to an earlier line. */
static void set_parameter(const char *name, char **values)
{
    static char *from_files;
    if (!values[0][0] || strpbrk(values[0], ",="))
        options_refuse("%s takes a name and then a value, and \"%s\" is not a name.", name,
                       values[0]);
    if (!options_source.is_default) {
        opal_param_export(values[0], values[1]);
        return;
    }
    if (!from_files)
        from_files = opal_strdup("");
    if (opal_words_find(from_files, values[0]) < 0 && is_in_environment(values[0]))
        return;
    opal_words_add(&from_files, values[0]);
    char *variable = opal_format("SONDE_MCA_%s", values[0]);
    setenv(variable, values[1], true);
    free(variable);
}

/* For PRRTE, if it starts the daemons. We read these variables too. */
static void set_prrte_parameter(const char *name, char **values)
{
    char *variable = opal_format("PRTE_MCA_%s", values[0]);
    setenv(variable, values[1], true);
    free(variable);
}

static void set_gpus(const char *name, char **values)
{
    if (strcasecmp(values[0], "auto") == 0)
        return;
    if (options_number(name, values[0], 0) > 0)
        set_shared(GPUS_PER_RANK_VARIABLE, values[0]);
    else
        set_shared("CUDA_VISIBLE_DEVICES", "");
}

const option environment_options[] = {
    {"-x --set-env", "NAME=VALUE", "Set a variable", .apply = export_variable},
    {"-env", "NAME VALUE", "Set a variable for this program", .apply = set_variable,
     .joins_values = true},
    {"-genv", "NAME VALUE", "Set a variable for all programs", .apply = set_variable,
     .joins_values = true},
    {"--unset-env", "NAME", "Remove a variable; NAME may end in *", .apply = unset_variable},
    {"--prepend-env --prepend-envar", "NAME[:] VALUE", "Put VALUE before a variable's own",
     .apply = extend_variable},
    {"--append-env --append-envar", "NAME[:] VALUE", "Put VALUE after it",
     .apply = extend_variable},
    {"-genvlist -envlist", "NAME,...", "Pass on only these variables", .apply = inherit_listed},
    {"-genvnone -envnone", NULL, "Pass on none of them", .apply = inherit_listed},
    {"-genvall -envall -genvuser -envuser", .apply = inherit_all},
    {"-genvexcl -envexcl", "NAME,...", .apply = exclude_listed},
    {"-gpus-per-proc", "N", "Set each rank's CUDA_VISIBLE_DEVICES to N devices", .apply = set_gpus},
    {"--mca -gmca -omca -gomca", "NAME VALUE", "Set a parameter; see ompi_info",
     .apply = set_parameter},
    {"--tune -am", "FILE,...", "Read parameters and -x options from files",
     .apply = add_tune_files},
    {"-prtemca -gprtemca", "NAME VALUE", .apply = set_prrte_parameter},
    {"-pmixmca -gpmixmca", "NAME VALUE", .help = NULL}, /* our ranks do not use PMIx */
    {0},
};

static bool matches(char *const *patterns, const char *name)
{
    for (; patterns && *patterns; patterns++)
        if (fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

/* These go into our own environment too, where they are checked and take effect. */
static void export_parameters(const texts *settings)
{
    static char *const parameters[] = {"*_MCA_*", "*_PORT_RANGE", "*_IFACE", NULL};
    for (size_t i = 0; i < settings->count; i++) {
        char *name = opal_strdup(settings->items[i]), *value = name;
        strsep(&value, "=");
        if (matches(parameters, name))
            setenv(name, value, true);
        free(name);
    }
}

void environment_export_parameters(void)
{
    export_parameters(&default_settings);
    export_parameters(&shared_settings);
}

static bool is_inherited(const inheritance *own, const char *name)
{
    const inheritance *shared = &shared_inheritance;
    if (matches(own->excluded.items, name) || matches(shared->excluded.items, name))
        return false;
    return (own->kind ? own->kind : shared->kind) != INHERIT_LISTED ||
           matches(own->listed.items, name) || matches(shared->listed.items, name) ||
           matches(always_inherited, name);
}

/* Puts the removal of what the program does not inherit before its own settings. */
static void withhold_variables(job_app *app, const inheritance *own)
{
    texts settings = {0};
    for (char **variable = environ; *variable; variable++) {
        char *name = opal_format("%.*s", (int)strcspn(*variable, "="), *variable);
        if (is_inherited(own, name) || texts_get(&shared_settings, name) ||
            texts_get(&default_settings, name))
            free(name);
        else
            texts_add(&settings, name);
    }
    texts_add_copies(&settings, app->settings.items);
    texts_free(&app->settings);
    app->settings = settings;
}

static bool withholds(const inheritance *wish)
{
    return wish->kind == INHERIT_LISTED || wish->excluded.count > 0;
}

void environment_finish(void)
{
    job_plan *plan = &options.plan;
    environment_export_parameters();
    texts_add_copies(&plan->environment, environ);
    for (size_t i = 0; i < default_settings.count; i++)
        texts_set(&plan->environment, opal_strdup(default_settings.items[i]));
    for (size_t i = 0; i < shared_settings.count; i++)
        texts_set(&plan->environment, opal_strdup(shared_settings.items[i]));
    for (int app = plan->app_count - 1; app >= 0; app--)
        if (withholds(inheritance_of(app)) || withholds(&shared_inheritance))
            withhold_variables(&plan->apps[app], inheritance_of(app));
}

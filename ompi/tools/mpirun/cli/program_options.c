/* The options that say what to run, how often and in which folder. */
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "opal/param/text.h"

enum { PSET_NAME_MAX = 255 };

static const char *shared_wdir, *shared_path, *exec_agent;

static void set_count(const char *name, char **values)
{
    options_app()->count = options_number(name, values[0], 1);
}

static void set_wdir(const char *name, char **values)
{
    opal_text_replace(&options_app()->wdir, values[0]);
}

static void set_soft(const char *name, char **values)
{
    opal_text_replace(&options_app()->soft, values[0]);
}

static void set_pset(const char *name, char **values)
{
    if (!*values[0] || strlen(values[0]) > PSET_NAME_MAX || strchr(values[0], '\n') ||
        strncasecmp(values[0], "mpi://", strlen("mpi://")) == 0)
        options_refuse("%s takes a name of up to %d bytes that does not start with mpi://.", name,
                       PSET_NAME_MAX);
    opal_text_replace(&options_app()->pset, values[0]);
}

static void set_path(const char *name, char **values)
{
    opal_text_replace(&options_app()->path, values[0]);
}

/* Open MPI's -s has no value, and Intel MPI's names the readers of standard input. */
static bool names_readers(const char *word)
{
    return opal_words_find("all,none", word) >= 0 || policy_is_list(word, ",");
}

static void set_s(const char *name, char **values)
{
    options_apply(values[0] ? "--stdin %s" : "--preload-binary", values[0]);
}

const option program_options[] = {
    {"-n -np -c", "N", "Start N ranks (default: one for each slot)", .apply = set_count},
    {"-wdir -wd", "DIR", "Run the program in DIR", .apply = set_wdir},
    {"-gwdir", "DIR", .text = &shared_wdir},
    {"-path", "DIRS", "Look for the program in DIRS first", .apply = set_path},
    {"-gpath", "DIRS", .text = &shared_path},
    {"-configfile -app", "FILE", "Read one program from each line", .apply = read_application_file},
    {"--exec-agent", "COMMAND", "Run every program through COMMAND", .text = &exec_agent},
    {"-arch -personality", "NAME", .help = NULL},
    {"-soft", "COUNTS", "Start the most ranks, up to N, that a list like 1,4:16:2 allows",
     .apply = set_soft},
    {"--pset", "NAME", "Make this program's ranks a process set", .apply = set_pset},
    {"--index-argv-by-rank",
     .ignored = "argv[0] is the program's name. Each rank has its number in PMI_RANK"},
    {"-s", "RANK", .apply = set_s, .is_value = names_readers},
    {"--preload-binary", .ignored = "no file is copied. It must be at the same path on each host"},
    {"--preload-files", "FILES",
     .ignored = "no file is copied. They must be at the same paths on each host"},
    {"--set-cwd-to-session-dir", .refused = "there is no session directory. Use -wdir"},
    {"-umask -gumask", "MASK",
     .refused = "set it with the shell's umask, in a script round the program"},
    {0},
};

void programs_finish(void)
{
    for (job_app *app = options.plan.apps; app < options.plan.apps + options.plan.app_count;
         app++) {
        if (shared_wdir && !app->wdir)
            app->wdir = opal_strdup(shared_wdir);
        if (shared_path && !app->path)
            app->path = opal_strdup(shared_path);
        if (exec_agent) {
            texts command = {0};
            texts_split(&command, exec_agent, " \t");
            texts_add_copies(&command, app->command.items);
            texts_free(&app->command);
            app->command = command;
        }
    }
}

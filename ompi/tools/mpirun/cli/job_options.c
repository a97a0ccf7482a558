/* The options about the job as a whole: time limits, faults, and the tools that watch it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "opal/param/text.h"

#define USE_GDB "use \"--gdb RANKS\", or start mpirun under a parallel debugger"

static void set_errhandler(const char *name, char **values)
{
    options_choose(name, values[0], "mpi_errors_are_fatal, mpi_errors_abort, mpi_errors_return");
    options_apply("-env SONDE_INITIAL_ERRHANDLER %s", values[0]);
}

static void set_fault_tolerance(const char *name, char **values)
{
    options.fault_tolerant = options_choose(name, values[0], "ulfm, mpi, no") < 2;
}

static void set_abi(const char *name, char **values)
{
    options_choose(name, values[0], "auto, none");
    opal_param_export("abi", values[0]);
}

/* The name is made absolute, since the ranks may run in another folder. */
static void export_path(const char *parameter, const char *given)
{
    char *folder = given[0] == '/' ? NULL : getcwd(NULL, 0);
    char *path = opal_format("%s%s%s", folder ? folder : "", folder ? "/" : "", given);
    opal_param_export(parameter, path);
    free(path);
    free(folder);
}

static void set_record(const char *name, char **values)
{
    export_path("diagnose_record", values[0]);
}

static void set_replay(const char *name, char **values)
{
    export_path("diagnose_replay", values[0]);
}

static void set_shuffle(const char *name, char **values)
{
    options_number(name, values[0], 0);
    opal_param_export("diagnose_shuffle", values[0]);
}

/* Such as "0,4-6". One gdb gets the terminal, and several each get a copy of the input. */
static void set_gdb(const char *name, char **values)
{
    enum { MOST = 64 };
    char list[MOST * sizeof "2147483647," + 2] = ",";
    int count = 0;
    texts ranges = {0};
    texts_split(&ranges, values[0], ",");
    for (size_t i = 0; i < ranges.count; i++) {
        char *to = ranges.items[i];
        int first = options_number(name, strsep(&to, "-"), 0);
        int last = to ? options_number(name, to, first) : first;
        for (int64_t rank = first; rank <= last; rank++) {
            if (count++ == MOST)
                options_refuse("%s takes at most %d ranks.", name, MOST);
            sprintf(list + strlen(list), "%d,", (int)rank);
        }
    }
    if (count == 0)
        options_refuse("%s takes ranks, such as 0,4-6.", name);
    options_apply("--stdin %s", count == 1 ? options_keep(ranges.items[0]) : "all");
    options_apply("-genv " GDB_RANKS_VARIABLE " %s", options_keep(list));
    texts_free(&ranges);
}

static void set_timeline(const char *name, char **values)
{
    const char *dot = strrchr(values[0], '.');
    if (!dot || strcasecmp(dot, ".json") != 0)
        options_refuse("%s takes a name that ends in .json, not \"%s\".", name, values[0]);
    export_path("diagnose_timeline", values[0]);
}

static void set_profile(const char *name, char **values)
{
    const char *dot = strrchr(values[0], '.');
    if (!dot || (strcasecmp(dot, ".html") != 0 && strcasecmp(dot, ".json") != 0))
        options_refuse("%s takes a name that ends in .html or .json, not \"%s\".", name, values[0]);
    export_path("diagnose_profile", values[0]);
}

static void set_on_deadlock(const char *name, char **values)
{
    options_choose(name, values[0], "report, abort, ignore");
    opal_param_export("diagnose_on_deadlock", values[0]);
}

/* Seconds, before which may stand minutes, hours and days, as in 1:30:00. */
static void set_timeout(const char *name, char **values)
{
    static const int scales[] = {1, 60, 60 * 60, 24 * 60 * 60};
    texts fields = {0};
    texts_split(&fields, values[0], ":");
    if (fields.count < 1 || fields.count > OPAL_LENGTH(scales))
        options_number(name, values[0], 0);
    int64_t seconds = 0;
    for (size_t i = 0; i < fields.count; i++)
        seconds += (int64_t)options_number(name, fields.items[i], 0) * scales[fields.count - 1 - i];
    options.timeout = (int)OPAL_MIN(seconds, INT32_MAX);
    texts_free(&fields);
}

static void set_universe_size(const char *name, char **values)
{
    if (strcasecmp(values[0], "infinite") == 0)
        options.universe_size = JOB_SIZE_MAX;
    else if (strcasecmp(values[0], "system") == 0)
        options.universe_size = 0;
    else
        options.universe_size = options_number(name, values[0], 1);
}

static void set_gpu_support(const char *name, char **values)
{
    if (options_choose(name, values[0], "true, 1, false, 0") >= 2)
        opal_param_export("accelerator", "null");
}

static void report_pid(const char *name, char **values)
{
    bool is_file = strcmp(values[0], "-") != 0 && strcmp(values[0], "+") != 0;
    FILE *standard = values[0][0] == '-' ? stdout : stderr;
    FILE *file = is_file ? fopen(values[0], "we") : standard;
    if (!file || fprintf(file, "%d\n", getpid()) < 0 || (is_file ? fclose(file) : fflush(file)))
        options_refuse("%s cannot write to %s: %s.", name, values[0], strerror(errno));
}

/* Each of Open MPI 5's directives is an option of the same name here. */
static void apply_directive(char *directive)
{
    static const char switches[] = "error-nonzero-status,abort-nonzero-status,abort-nonzero";
    char *value = directive;
    strsep(&value, "=");
    opal_text_lower(directive);
    bool takes_value =
        opal_words_find("timeout,spawn-timeout,max-restarts,exec-agent", directive) >= 0;
    bool is_off = !takes_value && value && opal_words_find("0,f,false,no", value) >= 0;
    if (opal_words_find(switches, directive) >= 0) {
        if (is_off)
            options_apply("--no-abort-on-nonzero-status", NULL);
    } else if (!is_off) {
        char *word = takes_value && value ? opal_format("%s=%s", directive, value) : NULL;
        options_apply("--%s", word ? word : directive);
        free(word);
    } else if (strcmp(directive, "fwd-environment") == 0) {
        options_apply("-genvnone", NULL);
    }
}

static void set_runtime_options(const char *name, char **values)
{
    texts directives = {0};
    texts_split(&directives, values[0], ",");
    for (size_t i = 0; i < directives.count; i++)
        apply_directive(directives.items[i]);
    texts_free(&directives);
}

const option job_options[] = {
    {"--timeout", "SECONDS", "End the job after this long", .apply = set_timeout, .job_wide = true},
    {"--get-stack-traces", NULL, "At the time-out, print every rank's stacks",
     .same_as = "--mca diagnose_timeout_stacks true"},
    {"--on-deadlock", "ACTION", "report (the default), abort or ignore", .apply = set_on_deadlock},
    {"--check -check-mpi", NULL, "Look for mistakes in the use of MPI",
     .same_as = "--mca diagnose_check true"},
    {"--record", "DIR", "Store the outcome of every race, for --replay", .apply = set_record},
    {"--replay", "DIR", "Give every race its recorded outcome", .apply = set_replay},
    {"--shuffle", "SEED", "Delay and reorder messages, to bring races out", .apply = set_shuffle},
    {"--gdb", "RANKS", "Run these ranks under gdb, as in 0,4-6", .apply = set_gdb},
    {"--explain", NULL, "Print what the job chose, and why",
     .same_as = "--mca diagnose_explain true"},
    {"--reproducible", NULL, "Make reductions of every length round alike on any placement",
     .same_as = "--mca coll_reproducible true"},
    {"--profile", "FILE", "Write where the time went, as .html or .json", .apply = set_profile},
    {"--timeline", "FILE", "Write every call as .json, for Perfetto", .apply = set_timeline},
    {"--with-ft", "ulfm", "Let the job go on when ranks die", .apply = set_fault_tolerance,
     .job_wide = true},
    {"-initial-errhandler -mpi-initial-errhandler", "NAME", "Such as mpi_errors_return",
     .apply = set_errhandler},
    {"-memory-alloc-kinds -mpi-memory-alloc-kinds", "KINDS", "Request these kinds of memory",
     .same_as = "-genv SONDE_MEMORY_ALLOC_KINDS %s"},
    {"--abi", "auto|none", "Whether programs built with other MPIs use Sonde", .apply = set_abi},
    {"-usize", "N", "Set MPI_UNIVERSE_SIZE (default: the slots)", .apply = set_universe_size,
     .job_wide = true},
    {"--report-pid", "FILE", "Write mpirun's process id; - is standard output",
     .apply = report_pid},
    {"-v -verbose", NULL, "Say what is started", .flag = &options.verbose},
    {"--runtime-options --rtos", "LIST", .apply = set_runtime_options},
    {"--gpu-support", "true|false", .apply = set_gpu_support},
    {"--enable-recovery --recoverable --continuous -disable-auto-cleanup",
     .same_as = "--with-ft ulfm"},
    {"--disable-recovery", .same_as = "--with-ft no"},

    /* These ask for what is always so, or concern parts that only other launchers have. */
    {"--allow-run-as-root -q --quiet --report-state-on-timeout --notifyerrors "
     "--fwd-environment --aggregate-help-messages --default-exec-agent --show-progress "
     "--enable-instant-on-support --fwd-mpirun-port --no-ready-msg --no-app-prefix -pmi-port "
     "-noconf -cleanup -enable-auto-cleanup -silent-abort -pmi-aggregate -pmi-noaggregate",
     .help = NULL},
    {"--tmpdir -demux -pmi-connect --pmix-prefix --app-pmix-prefix", "VALUE", .help = NULL},

    {"--no-abort-on-nonzero-status",
     .ignored = "a rank that fails before MPI_Finalize ends the job. To let the others go on, use "
                "\"--with-ft ulfm\""},
    {"--max-restarts", "N", .ignored = "no rank is restarted. See \"--with-ft ulfm\""},
    {"--autorestart", .ignored = "no rank is restarted. See \"--with-ft ulfm\""},
    {"--report-child-jobs-separately",
     .ignored = "a spawned job that fails sets the exit status too, unless it has disconnected"},
    {"--ompi-server -nameserver", "ADDRESS",
     .ignored = "a published name is known within its job and on its host. Pass a port's name to "
                "other jobs in a file"},
    {"--report-uri --report-events", "WHERE", .ignored = "no tool can connect to mpirun"},
    {"-trace -trace-imbalance -trace-pt2pt -trace-collectives -aps -mps",
     .ignored = "Intel's tools are not loaded. \"--profile FILE.html\" shows where the time goes"},
    {"-rdma -RDMA -dapl -DAPL -ib -IB -tmi -TMI -ofi -OFI -psm -PSM -psm2 -PSM2 -mx -MX",
     .ignored = "Sonde chooses the network. To choose it yourself, use \"--mca transport NAME\""},
    {"--dvm --hnp --system-server", .refused = "there is no lasting runtime. Leave the option out"},
    {"--debug --debugger -tv -tva -gdba -idb --stop-on-exec --stop-in-init --stop-in-app",
     .refused = USE_GDB},
    {"-gtool -gtoolfile", .refused = "put the tool before the program, or use --exec-agent"},
    {0},
};

/* Finds each program, and gives each rank its environment, descriptors and processors. */
#include "ompi/tools/mpirun/daemon/start.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ompi/bindings/dropin/redirect.h"
#include "ompi/tools/mpirun/daemon/host.h"
#include "ompi/tools/mpirun/family.h"
#include "ompi/tools/mpirun/placement/environment.h"
#include "ompi/tools/mpirun/placement/hardware.h"
#include "ompi/tools/mpirun/placement/this_host.h"
#include "ompi/tools/mpirun/pmi/connection.h"
#include "ompi/tools/mpirun/stdio/feed.h"
#include "ompi/tools/mpirun/stdio/streams.h"
#include "ompi/tools/mpirun/tree/node.h"
#include "opal/param/param.h"
#include "opal/util/clock.h"
#include "opal/util/process.h"

enum { NOT_EXECUTABLE = 126, NOT_FOUND = 127 };

/* What the ranks of one program have in common. */
typedef struct ready_app {
    char *program, *wdir;
    texts environment;
} ready_app;

static char *path_from(const char *folder, const char *name)
{
    return name[0] == '/' || !folder ? opal_strdup(name) : opal_format("%s/%s", folder, name);
}

/* Returns 0 if the file can be run, or an errno value. */
static int check_program(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return errno == EACCES ? ENOENT : errno;
    if (S_ISDIR(file.st_mode))
        return EISDIR;
    return access(path, X_OK) == 0 ? 0 : errno;
}

/* Looks in the app's path, in PATH, in its folder and in the caller's. Returns an errno value. */
static int find_program(ready_app *ready, const job_app *app, const char *cwd)
{
    const char *name = app->command.items[0], *path = texts_get(&ready->environment, "PATH");
    texts folders = {0};
    if (app->path)
        texts_split(&folders, app->path, ":");
    if (!strchr(name, '/'))
        texts_split(&folders, path ? path : "/usr/local/bin:/usr/bin:/bin", ":");
    if (ready->wdir)
        texts_add(&folders, opal_strdup(ready->wdir));
    texts_add(&folders, opal_strdup("."));

    int error = ENOENT;
    for (size_t i = 0; error && i < folders.count; i++) {
        char *folder = path_from(cwd, folders.items[i]);
        free(ready->program);
        ready->program = path_from(folder, name);
        free(folder);
        int found = check_program(ready->program);
        if (found != ENOENT && found != ENOTDIR)
            error = found;
    }
    texts_free(&folders);
    return *name ? error : ENOENT;
}

static void make_environment(texts *environment, const job_specification *job, const job_app *app)
{
    /* What a launcher above us may have left. */
    static const char *const stale[] = {"PMI_PORT",  "PMI_ID",    "PMI_SPAWNED",
                                        "PMI_JOBID", "PMIX_RANK", "PMIX_NAMESPACE"};
    static uint64_t address;
    if (!address)
        address = connection_listen();
    environment_add_program(environment, &job->plan, app);
    if (!job->parent || job->origin != node_number()) /* or it continues the parent's clock */
        texts_set(environment, opal_clock_setting_for_new_job());
    for (size_t i = 0; i < OPAL_LENGTH(stale); i++)
        texts_set(environment, opal_strdup(stale[i]));
    texts_set(environment,
              opal_format("SONDE_LAUNCHER=%" PRIx64 ",%d,%" PRIx64, address, getpid(), job->id));
}

static opal_verdict enter_folder(ready_app *ready, const char *wdir, const char *cwd)
{
    char *folder = path_from(cwd, wdir);
    char *inside = opal_format("%s/.", folder);
    ready->wdir = realpath(inside, NULL);
    int error = ready->wdir && access(inside, X_OK) == 0 ? 0 : errno;
    free(inside);
    free(folder);
    if (error)
        return opal_unavailable("cannot use \"%s\" as the working directory: %s", wdir,
                                strerror(error));
    texts_set(&ready->environment, opal_format("PWD=%s", ready->wdir));
    return opal_available();
}

static opal_verdict cannot_run(const job_app *app, int error, int *status)
{
    if (error == EMFILE || error == ENFILE)
        return opal_unavailable("mpirun needs 3 open files for each rank, and has reached its "
                                "limit. Raise that with \"ulimit -n\"");
    *status = error == ENOENT ? NOT_FOUND : NOT_EXECUTABLE;
    return opal_unavailable("cannot run \"%s\": %s", app->command.items[0], strerror(error));
}

static opal_verdict prepare_app(ready_app *ready, const job_specification *job, const job_app *app,
                                int *status)
{
    make_environment(&ready->environment, job, app);
    char *own_folder = getcwd(NULL, 0);
    const char *cwd = job->plan.cwd ? job->plan.cwd : own_folder;
    opal_verdict verdict = opal_available();
    if (app->wdir || job->plan.cwd)
        verdict = enter_folder(ready, app->wdir ? app->wdir : ".", cwd);
    int error = verdict.ok ? find_program(ready, app, cwd) : 0;
    free(own_folder);
    char *audit =
        sonde_redirect_setting(ready->program, texts_get(&ready->environment, "LD_AUDIT"));
    if (audit)
        texts_set(&ready->environment, audit);
    return error ? cannot_run(app, error, status) : verdict;
}

static pid_t start_bound(child_request *request, const char *cpus)
{
    hwloc_bitmap_t binding = hardware_binding(cpus);
    unsigned long *mask = NULL;
    if (binding) {
        unsigned words = (unsigned)hwloc_bitmap_nr_ulongs(binding);
        request->cpus = mask = opal_alloc(words, sizeof *mask);
        request->cpus_bytes = words * sizeof *mask;
        hwloc_bitmap_to_ulongs(binding, words, mask);
    }
    pid_t pid = family_start(request);
    hwloc_bitmap_free(binding);
    free(mask);
    return pid;
}

/* The request has the rank's streams. Returns 0 or an errno value. */
static int start_connected(local_rank *rank, ready_app *ready, child_request *request)
{
    const local_job *job = rank->job;
    int pmi[2];
    /* Made last, so that its number is above those that shell scripts use. */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pmi) != 0)
        return errno;
    environment_set_rank(&ready->environment, &(rank_numbers){.rank = rank->number,
                                                              .size = job->spec.size,
                                                              .local_rank = rank - job->ranks,
                                                              .local_size = job->count});
    texts_set(&ready->environment, opal_format("PMI_FD=%d", pmi[1]));
    request->environment = ready->environment.items;
    request->inherited = pmi[1];
    pid_t pid = start_bound(request, rank->cpus);
    close(pmi[1]);
    if (pid < 0) {
        close(pmi[0]);
        return -pid;
    }
    rank->pid = rank->group = pid;
    streams_note_pid(pid);
    connection_open(pmi[0], rank);
    return 0;
}

/* The command that runs the rank under gdb, or an empty one if --gdb does not name it. */
static texts debugger_command(const local_rank *rank, const job_app *app, const ready_app *ready)
{
    const char *chosen = texts_get(&ready->environment, GDB_RANKS_VARIABLE);
    char *ours = opal_format(",%d,", rank->number);
    texts command = {0};
    if (chosen && strstr(chosen, ours) && rank->job->spec.number == 1) {
        texts_split(&command, "/usr/bin/env gdb --quiet --args", " ");
        texts_add(&command, opal_strdup(ready->program));
        texts_add_copies(&command, app->command.items + 1);
    }
    free(ours);
    return command;
}

/* Returns 0 or an errno value. */
static int start_rank(local_rank *rank, const job_app *app, ready_app *ready)
{
    int number = rank->job->spec.number;
    child_request request = {
        .program = ready->program, .arguments = app->command.items, .wdir = ready->wdir};
    int error = streams_connect(number, rank->number, request.streams + STDOUT_FILENO);
    if (error)
        return error;
    texts debugger = debugger_command(rank, app, ready);
    if (debugger.count > 0) {
        request.program = debugger.items[0];
        request.arguments = debugger.items;
    }
    request.streams[STDIN_FILENO] = feed_connect(number, rank->number, &rank->has_terminal);
    request.group = rank->has_terminal ? CHILD_FOREGROUND : CHILD_OWN_GROUP;
    error = request.streams[STDIN_FILENO] < 0 ? errno : start_connected(rank, ready, &request);
    for (size_t i = 0; i < OPAL_LENGTH(request.streams); i++)
        if (request.streams[i] >= 0)
            close(request.streams[i]);
    texts_free(&debugger);
    return error;
}

/* The setting that tells the collectives which ranks share a cache, so that no rank needs to load
 * the topology. A few ranks talk to each other directly, and are not worth hwloc's time. */
static char *describe_localities(const local_job *job)
{
    enum { FEW_RANKS = 8 };
    bool any_bound = false;
    for (int i = 0; i < job->count; i++)
        any_bound |= job->ranks[i].cpus != NULL;
    char *description =
        any_bound && job->count > 2 ? hardware_describe(job->count > FEW_RANKS) : NULL;
    const host_hardware *hardware = description ? hardware_from(description) : NULL;
    free(description);

    char *setting;
    size_t length;
    FILE *out = hardware ? open_memstream(&setting, &length) : NULL;
    if (!out)
        return opal_strdup(OPAL_LOCALITY_VARIABLE "=");
    for (int i = 0; i < job->count; i++) {
        fputs(i ? "," : OPAL_LOCALITY_VARIABLE "=", out);
        hardware_print_locality(out, hardware, job->ranks[i].cpus);
    }
    fclose(out);
    return setting;
}

/* Nothing starts unless every program of this host's ranks is there. */
static opal_verdict start_ranks(local_job *job, ready_app *ready, int *status)
{
    const job_app *apps = job->spec.plan.apps;
    for (const local_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
        if (ready[rank->appnum].program)
            continue;
        opal_verdict verdict =
            prepare_app(&ready[rank->appnum], &job->spec, &apps[rank->appnum], status);
        if (!verdict.ok)
            return verdict;
        texts_set(&ready[rank->appnum].environment, describe_localities(job));
    }
    if (job->spec.number == 1 && local_rank_find(job, setup.fixed.streams.stdin_rank))
        feed_open_terminal();
    for (local_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
        int error = start_rank(rank, &apps[rank->appnum], &ready[rank->appnum]);
        if (error)
            return cannot_run(&apps[rank->appnum], error, status);
        if (setup.fixed.verbose)
            node_say("started rank %d of job %d as process %d on %s: %s", rank->number,
                     job->spec.number, rank->pid, this_host(), ready[rank->appnum].program);
    }
    return opal_available();
}

static void list_processes(const local_job *job, const ready_app *ready)
{
    message *list = MESSAGE(MESSAGE_PROCESSES, job->spec.id, job->count);
    for (const local_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
        pack_number(list, rank->number);
        pack_number(list, rank->pid);
        pack_text(list, ready[rank->appnum].program);
    }
    node_send(list);
}

static void start_job(local_job *job)
{
    job_plan *plan = &job->spec.plan;
    host_adapt_plan(&job->spec);
    ready_app *ready = opal_alloc((size_t)plan->app_count, sizeof *ready);
    int status = 1;
    opal_verdict verdict = start_ranks(job, ready, &status);
    if (verdict.ok && job->spec.number == 1)
        list_processes(job, ready);
    for (int i = 0; i < plan->app_count; i++) {
        free(ready[i].program);
        free(ready[i].wdir);
        texts_free(&ready[i].environment);
    }
    free(ready);
    if (verdict.ok)
        return;
    message *failure = MESSAGE(MESSAGE_FAILED, job->spec.id, status);
    pack_text(failure, verdict.reason);
    node_send(failure);
    for (local_rank *rank = job->ranks; rank < job->ranks + job->count; rank++)
        if (!rank->pid)
            rank_ended(rank, W_EXITCODE(status, 0));
}

void start_take_job(message *in)
{
    local_job *job = local_job_find((uint64_t)unpack_number(in));
    if (!job || job->count == 0)
        return;
    unpack_specification(in, &job->spec);
    for (int i = 0; i < job->count; i++)
        if (job->ranks[i].appnum >= job->spec.plan.app_count)
            message_refuse(in);
    start_job(job);
    plan_free(&job->spec.plan);
}

/* Finds each program, and gives each rank its environment, descriptors and processors. */
#include "ompi/tools/mpirun/daemon/start.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ompi/bindings/dropin/redirect.h"
#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/family.h"
#include "ompi/tools/mpirun/placement/environment.h"
#include "ompi/tools/mpirun/pmi/connection.h"
#include "ompi/tools/mpirun/stdio/output.h"
#include "opal/framework/launch.h"
#include "opal/util/clock.h"
#include "opal/util/message.h"

enum { NOT_EXECUTABLE = 126, NOT_FOUND = 127 };

/* What the ranks of one program have in common. */
typedef struct ready_app {
    char *program, *wdir;
    texts environment;
} ready_app;

/* What a launcher above us may have left. */
static const char *const stale_names[] = {"PMI_PORT",  "PMI_ID",         "PMI_SPAWNED", "PMI_JOBID",
                                          "PMIX_RANK", "PMIX_NAMESPACE", "SONDE_RELAY"};

static struct rlimit first_file_limit;
static int null_fd;
static uint64_t address;

void start_prepare(void)
{
    getrlimit(RLIMIT_NOFILE, &first_file_limit);
    rlim_t most = first_file_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    /* This also fills any standard descriptor that is closed. */
    do
        null_fd = open("/dev/null", O_RDWR);
    while (null_fd >= 0 && null_fd <= STDERR_FILENO);
    fcntl(null_fd, F_SETFD, FD_CLOEXEC);
}

void start_open(bool by_ourselves)
{
    if (by_ourselves)
        opal_param_export("launch", "local");
    opal_verdict verdict = opal_registry_acquire(OPAL_LAUNCH);
    if (!verdict.ok)
        opal_fatal("%s", verdict.reason);
}

bool start_works_here(void)
{
    return ((const opal_launch_ops *)opal_registry_ops(OPAL_LAUNCH))->start;
}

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

static void make_environment(texts *environment, const job_state *job, const job_plan *plan,
                             const job_app *app)
{
    texts_add_copies(environment, plan->environment.items);
    if (job) /* a spawned job's settings replace it with the parent's */
        texts_set(environment, opal_clock_setting_for_new_job());
    for (size_t i = 0; i < app->settings.count; i++)
        texts_set(environment, opal_strdup(app->settings.items[i]));
    if (!job) /* another launcher serves it */
        return;
    for (size_t i = 0; i < OPAL_LENGTH(stale_names); i++)
        texts_set(environment, opal_strdup(stale_names[i]));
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

static opal_verdict prepare_app(ready_app *ready, const job_state *job, const job_plan *plan,
                                const job_app *app, int *status)
{
    make_environment(&ready->environment, job, plan, app);
    char *own_folder = getcwd(NULL, 0);
    const char *cwd = plan->cwd ? plan->cwd : own_folder;
    opal_verdict verdict = opal_available();
    if (app->wdir || plan->cwd)
        verdict = enter_folder(ready, app->wdir ? app->wdir : ".", cwd);
    int error = verdict.ok ? find_program(ready, app, cwd) : 0;
    free(own_folder);
    char *audit =
        sonde_redirect_setting(ready->program, texts_get(&ready->environment, "LD_AUDIT"));
    if (audit)
        texts_set(&ready->environment, audit);
    return error ? cannot_run(app, error, status) : verdict;
}

static pid_t launch_bound(opal_launch_request *request, hwloc_const_bitmap_t binding)
{
    unsigned long *mask = NULL;
    if (binding) {
        unsigned words = (unsigned)hwloc_bitmap_nr_ulongs(binding);
        mask = opal_alloc(words, sizeof *mask);
        hwloc_bitmap_to_ulongs(binding, words, mask);
        request->cpus = (const cpu_set_t *)mask;
        request->cpus_bytes = words * sizeof *mask;
    }
    const opal_launch_ops *launch = opal_registry_ops(OPAL_LAUNCH);
    pid_t pid = launch->start(request);
    free(mask);
    return pid;
}

/* Returns the rank's pid, or minus an errno value. */
static pid_t launch_rank(const job_rank *rank, const job_app *app, ready_app *ready, int pmi_fd,
                         const int output[2], hwloc_const_bitmap_t binding)
{
    int size = rank->job->size;
    environment_set_rank(&ready->environment,
                         &(rank_numbers){rank->number, size, rank->number, size});
    texts_set(&ready->environment, opal_format("PMI_FD=%d", pmi_fd));
    bool reads = rank->job->number == 1 && rank->number == options.stdin_rank;
    opal_launch_request request = {
        .program = ready->program,
        .arguments = app->command.items,
        .environment = ready->environment.items,
        .wdir = ready->wdir,
        .streams = {reads ? STDIN_FILENO : null_fd, output[0], output[1]},
        .inherited = pmi_fd,
        .signals = &family_first_mask,
        .files = first_file_limit,
    };
    return launch_bound(&request, binding);
}

/* Returns 0 or an errno value. */
static int start_rank(job_rank *rank, const job_app *app, ready_app *ready,
                      hwloc_const_bitmap_t binding)
{
    int output[2], pmi[2];
    int error = output_connect(rank, output);
    if (error)
        return error;
    /* Made last, so that its number is above those that shell scripts use. */
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pmi) != 0) {
        error = errno;
    } else {
        pid_t pid = launch_rank(rank, app, ready, pmi[1], output, binding);
        close(pmi[1]);
        if (pid < 0) {
            error = -pid;
            close(pmi[0]);
        } else {
            rank->pid = pid;
            rank->job->running++;
            connection_open(pmi[0], rank);
        }
    }
    close(output[0]);
    close(output[1]);
    return error;
}

static opal_verdict start_ranks(job_state *job, const job_plan *plan, ready_app *ready,
                                const rank_place *places, int *status)
{
    job_rank *rank = job->ranks;
    for (int appnum = 0; appnum < plan->app_count; appnum++) {
        const job_app *app = &plan->apps[appnum];
        for (int i = 0; i < app->count; i++, rank++) {
            rank->appnum = appnum;
            hwloc_bitmap_t binding = places ? hardware_binding(places[rank->number].cpus) : NULL;
            int error = start_rank(rank, app, &ready[appnum], binding);
            hwloc_bitmap_free(binding);
            if (error)
                return cannot_run(app, error, status);
            if (options.verbose)
                output_say("started rank %d of job %d as process %d: %s", rank->number, job->number,
                           rank->pid, ready[appnum].program);
        }
    }
    return opal_available();
}

opal_verdict start_job(job_state *job, const job_plan *plan, const rank_place *places, int *status)
{
    if (!address)
        address = connection_listen();
    *status = 1;
    ready_app *ready = opal_alloc((size_t)plan->app_count, sizeof *ready);
    opal_verdict verdict = opal_available();
    for (int i = 0; verdict.ok && i < plan->app_count; i++)
        verdict = prepare_app(&ready[i], job, plan, &plan->apps[i], status);
    if (verdict.ok)
        verdict = start_ranks(job, plan, ready, places, status);
    for (int i = 0; i < plan->app_count; i++) {
        free(ready[i].program);
        free(ready[i].wdir);
        texts_free(&ready[i].environment);
    }
    free(ready);
    return verdict;
}

opal_verdict start_relayed(const job_plan *plan, int appnum, const start_place *place, pid_t *pid,
                           int *status)
{
    const job_app *app = &plan->apps[appnum];
    ready_app ready = {0};
    *status = 1;
    opal_verdict verdict = prepare_app(&ready, NULL, plan, app, status);
    environment_set_rank(&ready.environment, &(rank_numbers){place->rank, place->size,
                                                             place->local_rank, place->local_size});
    opal_launch_request request = {
        .program = ready.program,
        .arguments = app->command.items,
        .environment = ready.environment.items,
        .wdir = ready.wdir,
        .streams = {place->rank == options.stdin_rank ? STDIN_FILENO : null_fd, STDOUT_FILENO,
                    options.merge_errors ? STDOUT_FILENO : STDERR_FILENO},
        .inherited = STDIN_FILENO,
        .signals = &family_first_mask,
        .files = first_file_limit,
    };
    pid_t started = verdict.ok ? launch_bound(&request, place->binding) : 0;
    *pid = OPAL_MAX(started, 0);
    free(ready.program);
    free(ready.wdir);
    texts_free(&ready.environment);
    return started < 0 ? cannot_run(app, -started, status) : verdict;
}

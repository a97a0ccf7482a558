/* Starts, finds and removes descendants, and runs the guard. */
#include "ompi/tools/mpirun/family.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/pmi/wire.h"
#include "opal/util/message.h"

/* Neither is "mpirun", so that "killall -9 mpirun" leaves them to clean up. */
#define GUARD_NAME "sonde-guard"
#define DAEMON_NAME "sonde-job"

/* A process may be beyond our right to kill, or stuck in the kernel. */
enum { REMOVAL_MS = 5000, CANNOT_RUN = 127 };

sigset_t family_first_mask;
struct rlimit family_file_limit;
int family_null_fd;

/* Children that we had before exec, such as the reader in "mpirun > >(tee log)". */
static process *inherited;

void family_open(void)
{
    sigprocmask(SIG_BLOCK, NULL, &family_first_mask);
    signal(SIGCHLD, SIG_DFL);
    getrlimit(RLIMIT_NOFILE, &family_file_limit);
    rlim_t most = family_file_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    /* This also fills any standard descriptor that is closed. */
    do
        family_null_fd = open("/dev/null", O_RDWR);
    while (family_null_fd >= 0 && family_null_fd <= STDERR_FILENO);
    fcntl(family_null_fd, F_SETFD, FD_CLOEXEC);
}

void family_block(sigset_t *set)
{
    sigaddset(set, SIGCHLD);
    sigset_t blocked = *set;
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
}

void family_close_from(int first)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        int fd = opal_pmi_integer(entry->d_name, -1);
        if (fd >= first && fd != dirfd(folder))
            close(fd);
    }
    closedir(folder);
}

/* Starting */

pid_t family_fork_daemon(void)
{
    inherited = family_list(NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t daemon = fork();
    if (daemon < 0)
        opal_fatal("mpirun cannot start a process: %s.", strerror(errno));
    if (daemon == 0) {
        setpgid(0, 0);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        prctl(PR_SET_NAME, DAEMON_NAME);
    }
    return daemon;
}

static _Noreturn void guard(pid_t daemon, const sigset_t *set)
{
    int status;
    while (waitpid(daemon, &status, WNOHANG) != daemon) {
        int signal = sigwaitinfo(set, NULL);
        if (signal > 0 && signal != SIGCHLD)
            kill(daemon, signal);
    }
    if (status != 0)
        family_remove(NULL);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

void family_fork_under_guard(const sigset_t *set)
{
    /* An agent that runs us on its own host has left us what was meant for itself. */
    prctl(PR_SET_PDEATHSIG, 0);
    setpgid(0, 0);
    prctl(PR_SET_NAME, GUARD_NAME);
    pid_t first = getpid(), daemon = family_fork_daemon();
    if (daemon > 0)
        guard(daemon, set);
    prctl(PR_SET_PDEATHSIG, FAMILY_ORPHANED);
    if (getppid() != first)
        _exit(1);
}

typedef struct attempt {
    const child_request *request;
    pid_t parent;
    int error;
} attempt;

static bool prepare(const child_request *request)
{
    for (int fd = 0; fd < 3; fd++)
        if (dup2(request->streams[fd], fd) < 0)
            return false;
    if (request->group != CHILD_OUR_GROUP)
        setpgid(0, 0);
    if (request->group == CHILD_FOREGROUND)
        tcsetpgrp(STDIN_FILENO, getpid());
    if (request->cpus &&
        sched_setaffinity(0, request->cpus_bytes, (const cpu_set_t *)request->cpus) != 0)
        return false;
    if (request->wdir && chdir(request->wdir) != 0)
        return false;
    if (request->inherited >= 0 && fcntl(request->inherited, F_SETFD, 0) != 0)
        return false;
    setrlimit(RLIMIT_NOFILE, &family_file_limit);
    return sigprocmask(SIG_SETMASK, &family_first_mask, NULL) == 0;
}

/* Runs in the parent's memory, so it may only make system calls. */
static void become(volatile attempt *child)
{
    const child_request *request = child->request;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Unlike execve, this gives a script with no "#!" line to the shell. */
    if (getppid() == child->parent && prepare(request))
        execvpe(request->program, request->arguments, request->environment);
    child->error = errno;
}

pid_t family_start(const child_request *request)
{
    volatile attempt child = {.request = request, .parent = getpid()};
    /* NOLINTBEGIN(clang-analyzer-*fork): posix_spawn can set no binding and no death signal. */
    pid_t pid = vfork();
    if (pid == 0) {
        become(&child);
        _exit(CANNOT_RUN);
    }
    /* NOLINTEND(clang-analyzer-*fork) */
    if (pid < 0)
        return -errno;
    if (!child.error)
        return pid;
    waitpid(pid, NULL, 0);
    return -child.error;
}

/* Finding */

/* Returns false if it has ended. The fields are numbered as in proc(5). */
static bool read_process(pid_t pid, process *found)
{
    enum { PARENT = 4, GROUP, SESSION, THREADS = 20, BLOCKED = 32, IGNORED, CAUGHT };
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[OPAL_MAX(length, 0)] = '\0';
    /* "PID (NAME) STATE PARENT ...", where the name may hold anything. */
    char *rest = strrchr(text, ')');
    if (!rest || strlen(rest) < strlen(") S "))
        return false;
    bool zombie = rest[strlen(") ")] == 'Z';
    rest += strlen(") S ");
    uint64_t fields[CAUGHT + 1];
    for (int i = PARENT; i <= CAUGHT; i++)
        fields[i] = strtoull(rest, &rest, 10);
    *found = (process){.pid = pid,
                       .parent = (pid_t)fields[PARENT],
                       .group = (pid_t)fields[GROUP],
                       .session = (pid_t)fields[SESSION],
                       .blocked = fields[BLOCKED],
                       .ignored = fields[IGNORED],
                       .caught = fields[CAUGHT],
                       .is_guard = strstr(text, " (" GUARD_NAME ") ")};
    return !zombie || fields[THREADS] > 1; /* other threads may outlive the first */
}

/* Not every kernel has /proc/PID/task/TID/children, so this reads the whole table. */
static process *list_all(size_t *count)
{
    process *all = opal_alloc(1, sizeof *all);
    *count = 0;
    bool has_children = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
    DIR *folder = has_children ? opendir("/proc") : NULL;
    if (!folder)
        return all;
    for (struct dirent *entry; (entry = readdir(folder));) {
        pid_t pid = opal_pmi_integer(entry->d_name, 0);
        if (pid > 0 && pid != getpid() && read_process(pid, &all[*count]))
            all = opal_resize(all, ++*count + 1, sizeof *all);
    }
    closedir(folder);
    return all;
}

static bool is_inherited(const process *child)
{
    for (const process *each = inherited; each && each->pid; each++)
        if (each->pid == child->pid)
            return true;
    return false;
}

process *family_list(process_filter *spared)
{
    size_t count;
    process *all = list_all(&count);
    /* A breadth-first search, which gathers the descendants at the front. */
    size_t found = 0;
    for (size_t visited = 0; visited <= found; visited++) {
        pid_t parent = visited ? all[visited - 1].pid : getpid();
        for (size_t i = found; i < count; i++) {
            if (all[i].parent != parent)
                continue;
            process child = all[i];
            child.top = visited ? all[visited - 1].top : child.pid;
            if (child.is_guard || is_inherited(&child) || (spared && spared(&child)))
                continue;
            all[i] = all[found];
            all[found++] = child;
        }
    }
    all[found].pid = 0;
    return all;
}

bool family_signal(process_filter *spared, int signal)
{
    process *list = family_list(spared);
    bool any = list->pid;
    for (const process *each = list; each->pid; each++)
        kill(each->pid, signal);
    free(list);
    return any;
}

void family_remove(process_filter *spared)
{
    for (int nap = 1; nap < REMOVAL_MS / 2 && family_signal(spared, SIGKILL); nap *= 2)
        usleep(nap * 1000);
}

static bool has_signal(uint64_t mask, int signal)
{
    return mask >> (signal - 1) & 1;
}

bool process_takes(const process *member, int signal)
{
    /* One that blocks the signal means to wait for it, unless it blocks even SIGILL: all are
     * blocked for a moment around the start of a thread or a child. */
    return has_signal(member->caught, signal) ||
           (has_signal(member->blocked, signal) && !has_signal(member->blocked, SIGILL));
}

bool process_ignores(const process *member, int signal)
{
    return has_signal(member->ignored, signal);
}

/* Words */

static const char *const signal_names[NSIG] = {
    [SIGHUP] = "SIGHUP",       [SIGINT] = "SIGINT",   [SIGQUIT] = "SIGQUIT",
    [SIGILL] = "SIGILL",       [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT",
    [SIGBUS] = "SIGBUS",       [SIGFPE] = "SIGFPE",   [SIGKILL] = "SIGKILL",
    [SIGUSR1] = "SIGUSR1",     [SIGSEGV] = "SIGSEGV", [SIGUSR2] = "SIGUSR2",
    [SIGPIPE] = "SIGPIPE",     [SIGALRM] = "SIGALRM", [SIGTERM] = "SIGTERM",
    [SIGXCPU] = "SIGXCPU",     [SIGXFSZ] = "SIGXFSZ", [SIGSYS] = "SIGSYS",
    [SIGCHLD] = "SIGCHLD",     [SIGCONT] = "SIGCONT", [SIGSTOP] = "SIGSTOP",
    [SIGTSTP] = "SIGTSTP",     [SIGTTIN] = "SIGTTIN", [SIGTTOU] = "SIGTTOU",
    [SIGURG] = "SIGURG",       [SIGPROF] = "SIGPROF", [SIGWINCH] = "SIGWINCH",
    [SIGVTALRM] = "SIGVTALRM", [SIGIO] = "SIGIO",     [SIGPWR] = "SIGPWR",
};

const char *signal_name(int signal)
{
    return signal < NSIG && signal_names[signal] ? signal_names[signal] : "unnamed";
}

int signal_number(const char *text)
{
    for (int signal = 1; signal < NSIG; signal++) {
        const char *name = signal_names[signal];
        if (opal_pmi_integer(text, 0) == signal ||
            (name && (!strcasecmp(text, name) || !strcasecmp(text, name + strlen("SIG")))))
            return signal;
    }
    return 0;
}

char *describe_wait_status(int status)
{
    if (WIFEXITED(status))
        return opal_format("exited with status %d", WEXITSTATUS(status));
    return opal_format("was killed by signal %d (%s, %s)%s", WTERMSIG(status),
                       signal_name(WTERMSIG(status)), strsignal(WTERMSIG(status)),
                       WCOREDUMP(status) ? " and dumped core" : "");
}

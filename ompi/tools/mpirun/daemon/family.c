/* Finds and removes descendants, and runs the process that guards the rest. */
#include "ompi/tools/mpirun/daemon/family.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/util/message.h"

/* A process may be beyond our right to kill, or stuck in the kernel. */
enum { REMOVAL_ROUNDS = 100, REMOVAL_ROUND_NS = 50 * 1000 * 1000 };

typedef struct process {
    pid_t pid, parent;
} process;

sigset_t family_first_mask;

static pid_t parent_of(pid_t pid)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[OPAL_MAX(length, 0)] = '\0';
    /* "PID (NAME) S PARENT ...", where the name may hold anything. */
    const char *name_end = strrchr(text, ')');
    size_t skip = strlen(") S ");
    return name_end && strlen(name_end) > skip ? (pid_t)strtol(name_end + skip, NULL, 10) : 0;
}

/* Not every kernel has /proc/PID/task/TID/children, so this reads the whole table. */
static process *list_processes(size_t *count)
{
    process *all = NULL;
    *count = 0;
    DIR *folder = opendir("/proc");
    if (!folder)
        return NULL;
    for (struct dirent *entry; (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0) {
            all = opal_resize(all, *count + 1, sizeof *all);
            all[(*count)++] = (process){pid, parent_of(pid)};
        }
    }
    closedir(folder);
    return all;
}

void family_signal(pid_t ancestor, int signal)
{
    size_t count;
    process *all = list_processes(&count);
    /* A breadth-first search, which gathers the descendants at the front. */
    size_t found = 0;
    for (size_t visited = 0; visited <= found; visited++) {
        pid_t parent = visited ? all[visited - 1].pid : ancestor;
        for (size_t i = found; i < count; i++) {
            if (all[i].parent == parent && all[i].pid != ancestor) {
                process child = all[i];
                all[i] = all[found];
                all[found++] = child;
                kill(child.pid, signal);
            }
        }
    }
    free(all);
}

static bool has_living_children(void)
{
    pid_t pid;
    do
        pid = waitpid(-1, NULL, WNOHANG);
    while (pid > 0);
    return pid == 0;
}

void family_remove(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (int idle = 0; idle < REMOVAL_ROUNDS && has_living_children();) {
        family_signal(getpid(), SIGKILL);
        if (sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = REMOVAL_ROUND_NS}) < 0)
            idle++;
    }
}

static _Noreturn void guard(pid_t worker, const sigset_t *set)
{
    int status;
    siginfo_t signal;
    while (waitpid(worker, &status, WNOHANG) != worker) {
        /* What the terminal sends reaches the whole process group by itself. */
        if (sigwaitinfo(set, &signal) > 0 && signal.si_signo != SIGCHLD &&
            (signal.si_code != SI_KERNEL || signal.si_signo == SIGHUP))
            kill(worker, signal.si_signo);
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
        _exit(0);
    family_remove();
    if (WIFSIGNALED(status))
        opal_warn("mpirun was killed by signal %d, and the job with it.", WTERMSIG(status));
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static void block_signals(sigset_t *set)
{
    const int handled[] = {SIGCHLD, SIGINT,  SIGTERM, SIGQUIT,
                           SIGUSR1, SIGUSR2, SIGPIPE, FAMILY_ORPHANED};
    sigemptyset(set);
    for (size_t i = 0; i < OPAL_LENGTH(handled); i++)
        sigaddset(set, handled[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaddset(set, SIGHUP);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, set, &family_first_mask);
    sigdelset(set, SIGPIPE); /* stays blocked, so that a write fails instead */
}

void family_adopt(sigset_t *set)
{
    block_signals(set);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void family_found(sigset_t *set, int private_fd)
{
    family_adopt(set);
    pid_t first = getpid(), worker = fork();
    if (worker < 0)
        opal_fatal("mpirun cannot start a process: %s.", strerror(errno));
    if (worker > 0) {
        if (private_fd >= 0)
            close(private_fd);
        guard(worker, set);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, FAMILY_ORPHANED);
    prctl(PR_SET_NAME, "sonde-job"); /* so that "killall -9 mpirun" leaves us to clean up */
    if (getppid() != first)
        _exit(1);
}

/* Starts processes on this host. */
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/framework/launch.h"

enum { CANNOT_RUN = 127 };

typedef struct attempt {
    const opal_launch_request *request;
    pid_t parent;
    int error;
} attempt;

static bool prepare(const opal_launch_request *request)
{
    for (int fd = 0; fd < 3; fd++)
        if (dup2(request->streams[fd], fd) < 0)
            return false;
    if (request->cpus && sched_setaffinity(0, request->cpus_bytes, request->cpus) != 0)
        return false;
    if (request->wdir && chdir(request->wdir) != 0)
        return false;
    setrlimit(RLIMIT_NOFILE, &request->files);
    return fcntl(request->inherited, F_SETFD, 0) == 0 &&
           sigprocmask(SIG_SETMASK, request->signals, NULL) == 0;
}

/* Runs in the parent's memory, so it may only make system calls. */
static void become(volatile attempt *child)
{
    const opal_launch_request *request = child->request;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Unlike execve, this gives a script with no "#!" line to the shell. */
    if (getppid() == child->parent && prepare(request))
        execvpe(request->program, request->arguments, request->environment);
    child->error = errno;
}

static pid_t start(const opal_launch_request *request)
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

static opal_verdict probe(void)
{
    return opal_available();
}

static const opal_launch_ops ops = {.start = start};

OPAL_COMPONENT(launch, local, .help = "Starts ranks on this host", .priority = 10, .probe = probe,
               .ops = &ops);

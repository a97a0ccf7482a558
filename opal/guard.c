/* Trials of system calls under seccomp filters. */
#include "opal/guard.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Unlike fork(), a bare clone runs no atfork handler, and with no exit signal neither SIGCHLD nor
 * the program's own wait() sees the child. Blocked signals keep its handlers out of the child. */
static int try_in_child(const opal_guard *guard)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L); /* leave no core file */
        syscall(SYS_exit_group, (long)guard->trial());
    }
    int status = 0, error = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, __WCLONE)) < 0)
        error = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return error;
    return WIFEXITED(status) ? WEXITSTATUS(status) : OPAL_KILLED;
}

static bool is_filtered(void)
{
    return prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) != 0;
}

int opal_guard_try(opal_guard *guard)
{
    if (!is_filtered())
        return guard->trial();
    int error = try_in_child(guard);
    if (!error)
        guard->survivors[guard->survivor_count++ % OPAL_LENGTH(guard->survivors)] = pthread_self();
    return error;
}

bool opal_guard_allows(opal_guard *guard)
{
    if (!is_filtered())
        return true;
    for (size_t i = 0; i < OPAL_MIN(guard->survivor_count, OPAL_LENGTH(guard->survivors)); i++)
        if (pthread_equal(guard->survivors[i], pthread_self()))
            return true;
    guard->deadly = guard->deadly || opal_guard_try(guard) != 0;
    return !guard->deadly;
}

/* Hands the pages of a rendezvous message to a socket, through a pipe, instead of copying them. The
 * kernel reads them later, so they must not change until the receiver has them all. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mca/transport/tcp/tcp.h"

enum { SHORTEST = 16 * OPAL_KIB, MOST_AT_ONCE = OPAL_MIB };

/* All connections share one pipe of the default size, as the kernel limits the total capacity of a
 * user's pipes. */
static struct {
    bool is_open;
    int ends[2];
    const void *holder; /* whose next bytes it holds, if it holds any */
    size_t bytes;
} shared_pipe;

void tcp_splice_close(void)
{
    if (shared_pipe.is_open) {
        close(shared_pipe.ends[0]);
        close(shared_pipe.ends[1]);
    }
    shared_pipe.is_open = false;
    shared_pipe.bytes = 0;
}

void tcp_splice_forget(const void *holder)
{
    if (shared_pipe.bytes && shared_pipe.holder == holder)
        tcp_splice_close();
}

bool tcp_splice_is_ready(const void *holder, size_t bytes)
{
    bool is_ours = shared_pipe.bytes ? shared_pipe.holder == holder : bytes >= SHORTEST;
    /* A thread may install a seccomp filter at any time, which may kill it for these calls. */
    if (!tcp_zero_copy || !is_ours || prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) != 0)
        return false;
    return shared_pipe.is_open =
               shared_pipe.is_open || pipe2(shared_pipe.ends, O_NONBLOCK | O_CLOEXEC) == 0;
}

/* Returns whether the socket took all that the pipe held. */
static bool pass_on(int fd, const char *start, size_t bytes, size_t *taken)
{
    struct iovec pages = {(void *)start, bytes};
    ssize_t moved =
        shared_pipe.bytes ? 0 : vmsplice(shared_pipe.ends[1], &pages, 1, SPLICE_F_NONBLOCK);
    if (moved < 0)
        return false;
    shared_pipe.bytes += moved;
    moved = splice(shared_pipe.ends[0], NULL, fd, NULL, shared_pipe.bytes,
                   SPLICE_F_NONBLOCK | (shared_pipe.bytes < bytes ? SPLICE_F_MORE : 0));
    if (moved <= 0)
        return false;
    shared_pipe.bytes -= moved;
    *taken += moved;
    return !shared_pipe.bytes;
}

ssize_t tcp_splice(const void *holder, int fd, const char *start, size_t bytes)
{
    /* A broken socket raises SIGPIPE, even after taking some bytes, and no flag stops that. */
    sigset_t pipe_signal, before, pending;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
    bool program_has_one = sigismember(&before, SIGPIPE) && sigpending(&pending) == 0 &&
                           sigismember(&pending, SIGPIPE);

    shared_pipe.holder = holder;
    size_t taken = 0;
    bool flows = true;
    while (flows && taken < OPAL_MIN(bytes, MOST_AT_ONCE))
        flows = pass_on(fd, start + taken, bytes - taken, &taken);
    int error = errno;

    if (!flows && (taken || error == EPIPE) && !program_has_one)
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    tcp_bytes_spliced->value += taken;
    errno = error;
    return taken ? (ssize_t)taken : -1;
}

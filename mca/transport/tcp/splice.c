/* Hands the pages of a long message to a socket, through a pipe, instead of copying them. The
 * kernel reads them later. That is safe, since a long send lasts until its receiver has it all. */
#include <fcntl.h>
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mca/transport/tcp/tcp.h"
#include "opal/guard.h"

enum { SHORTEST = 16 * OPAL_KIB, MOST_AT_ONCE = OPAL_MIB };

/* There is one, of the default size, as the kernel limits what all of a user's pipes may hold. */
static struct {
    bool is_open;
    int ends[2];
    const void *holder; /* whose next bytes it holds, if it holds any */
    size_t bytes;
} conduit;

static ssize_t lend_pages(int into, const char *start, size_t bytes)
{
    return vmsplice(into, &(struct iovec){(void *)start, bytes}, 1, SPLICE_F_NONBLOCK);
}

/* Only a child runs this, so the descriptors need no closing. */
static int splice_between_pipes(void)
{
    int first[2], second[2];
    bool ok = pipe2(first, O_NONBLOCK) == 0 && pipe2(second, O_NONBLOCK) == 0 &&
              lend_pages(first[1], "", 1) == 1 &&
              splice(first[0], NULL, second[1], NULL, 1, 0) == 1;
    return ok ? 0 : EPERM;
}

static opal_guard guard = {.trial = splice_between_pipes};

void tcp_splice_close(void)
{
    if (conduit.is_open) {
        close(conduit.ends[0]);
        close(conduit.ends[1]);
    }
    conduit.is_open = false;
    conduit.bytes = 0;
}

void tcp_splice_forget(const void *holder)
{
    if (conduit.bytes && conduit.holder == holder)
        tcp_splice_close();
}

bool tcp_splice_is_ready(const void *holder, size_t bytes)
{
    bool is_ours = conduit.bytes ? conduit.holder == holder : bytes >= SHORTEST;
    if (!tcp_zero_copy || !is_ours || !opal_guard_allows(&guard))
        return false;
    return conduit.is_open = conduit.is_open || pipe2(conduit.ends, O_NONBLOCK | O_CLOEXEC) == 0;
}

/* Returns whether the socket took all that the pipe held. */
static bool pass_on(int fd, const char *start, size_t bytes, size_t *taken)
{
    ssize_t moved = conduit.bytes ? 0 : lend_pages(conduit.ends[1], start, bytes);
    if (moved < 0)
        return false;
    conduit.bytes += moved;
    moved = splice(conduit.ends[0], NULL, fd, NULL, conduit.bytes,
                   SPLICE_F_NONBLOCK | (conduit.bytes < bytes ? SPLICE_F_MORE : 0));
    if (moved <= 0)
        return false;
    conduit.bytes -= moved;
    *taken += moved;
    return !conduit.bytes;
}

ssize_t tcp_splice(const void *holder, int fd, const char *start, size_t bytes)
{
    /* A broken socket raises SIGPIPE, even after taking some bytes, and no flag stops that. */
    sigset_t pipe_signal, before;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);

    conduit.holder = holder;
    size_t taken = 0;
    bool flows = true;
    while (flows && taken < OPAL_MIN(bytes, MOST_AT_ONCE))
        flows = pass_on(fd, start + taken, bytes - taken, &taken);
    int error = errno;

    if (!flows && (taken || error == EPIPE))
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    tcp_bytes_spliced->value += taken;
    errno = error;
    return taken ? (ssize_t)taken : -1;
}

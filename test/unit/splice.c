/* The pipe through which TCP's long messages go, when its socket is full or broken. */
/* test: ranks=0 */
#include <sys/prctl.h>

#define prctl(...) 0                  /* as if there were no seccomp filter */
#include "mca/transport/tcp/splice.c" // NOLINT(bugprone-suspicious-include): it is not exported

#include "check.h"

enum { BYTES = 8 * OPAL_MIB };

static opal_counter spliced;
opal_counter *tcp_bytes_spliced = &spliced;
bool tcp_zero_copy = true;

static char out[BYTES], in[BYTES];
static int ends[2];

/* Returns how much the socket took before it was full. */
static size_t fill_socket(const void *holder, size_t from)
{
    size_t at = from;
    for (ssize_t taken = 0; taken >= 0 && at < BYTES; at += OPAL_MAX(taken, 0)) {
        CHECK(tcp_splice_is_ready(holder, BYTES - at));
        taken = tcp_splice(holder, ends[0], out + at, BYTES - at);
        CHECK(taken > 0 || errno == EAGAIN);
    }
    return at - from;
}

static void a_holder_keeps_the_pipe_until_it_goes_on_or_is_forgotten(bool forgets)
{
    size_t at = 0;
    while (at < BYTES / 2) {
        size_t taken = fill_socket(out, at);
        CHECK(!tcp_splice_is_ready(in, BYTES));
        CHECK_EQ(recv(ends[1], in + at, BYTES - at, 0), taken);
        tcp_splice_forget(forgets ? out : in);
        CHECK_EQ(tcp_splice_is_ready(in, BYTES), forgets);
        at += taken;
    }
    CHECK(memcmp(in, out, at) == 0);
    memset(in, 0, BYTES);
    tcp_splice_forget(out);
}

static void a_signal_that_the_program_has_pending_stays(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    CHECK_EQ(raise(SIGPIPE), 0);
    CHECK(fill_socket(out, 0) > 0);
    CHECK_EQ(sigtimedwait(&set, NULL, &(struct timespec){0}), SIGPIPE);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static void a_broken_socket_raises_no_signal(void)
{
    close(ends[1]);
    for (int i = 0; i < 2; i++)
        CHECK(tcp_splice(out, ends[0], out, BYTES) < 0 && errno != EAGAIN);
    CHECK_EQ(errno, EPIPE);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    CHECK(!sigismember(&blocked, SIGPIPE));
}

int main(void)
{
    uint64_t seed = test_seed();
    for (size_t at = 0; at < BYTES; at++)
        out[at] = (char)random_below(&seed, 128);
    signal(SIGPIPE, SIG_DFL);
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    a_holder_keeps_the_pipe_until_it_goes_on_or_is_forgotten(false);
    a_holder_keeps_the_pipe_until_it_goes_on_or_is_forgotten(true);
    a_signal_that_the_program_has_pending_stays();
    a_broken_socket_raises_no_signal();
    return 0;
}

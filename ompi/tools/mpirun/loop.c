/* Holds libevent's base. */
#include "ompi/tools/mpirun/loop.h"

#include <errno.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "opal/util/message.h"

static void (*signal_handler)(int signal);

static _Noreturn void fail(void)
{
    opal_fatal("mpirun cannot wait for events: %s.", strerror(errno));
}

struct event_base *loop_base(void)
{
    static struct event_base *base;
    if (!base && !(base = event_base_new()))
        fail();
    return base;
}

struct event *loop_event(int fd, short kinds, event_callback_fn callback, void *context)
{
    struct event *event = event_new(loop_base(), fd, kinds, callback, context);
    if (!event)
        fail();
    return event;
}

void loop_after(struct event *timer, long milliseconds)
{
    event_add(timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000});
}

static void on_signal(int fd, short kinds, void *unused)
{
    struct signalfd_siginfo signal;
    while (read(fd, &signal, sizeof signal) == sizeof signal)
        signal_handler((int)signal.ssi_signo);
}

void loop_watch_signals(const sigset_t *set, void (*handle)(int signal))
{
    int fd = signalfd(-1, set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        fail();
    signal_handler = handle;
    event_add(loop_event(fd, EV_READ | EV_PERSIST, on_signal, NULL), NULL);
}

void loop_turn(void)
{
    if (event_base_loop(loop_base(), EVLOOP_ONCE) < 0)
        fail();
}

static void set_flag(int fd, short kinds, void *flag)
{
    *(bool *)flag = true;
}

bool loop_while(bool (*condition)(void), long milliseconds)
{
    bool expired = false, holds;
    struct event *timer = loop_event(-1, 0, set_flag, &expired);
    loop_after(timer, milliseconds);
    while ((holds = condition()) && !expired)
        loop_turn();
    event_free(timer);
    return holds;
}

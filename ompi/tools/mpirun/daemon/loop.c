/* Holds libevent's base for mpirun. */
#include "ompi/tools/mpirun/daemon/loop.h"

#include <errno.h>
#include <string.h>

#include "opal/util/message.h"

static struct event_base *base;

struct event *loop_event(int fd, short kinds, event_callback_fn callback, void *context)
{
    if (!base)
        base = event_base_new();
    struct event *event = base ? event_new(base, fd, kinds, callback, context) : NULL;
    if (!event)
        opal_fatal("mpirun cannot wait for events: %s.", strerror(errno));
    return event;
}

void loop_after(struct event *timer, long milliseconds)
{
    event_add(timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000});
}

void loop_turn(void)
{
    if (event_base_loop(base, EVLOOP_ONCE) < 0)
        opal_fatal("mpirun cannot wait for events: %s.", strerror(errno));
}

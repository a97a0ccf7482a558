/* Watches on libevent. Its callbacks only note what is due, since it sleeps without our lock. */
#include "opal/progress/event.h"

#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "opal/progress/lock.h"
#include "opal/util/list.h"
#include "opal/util/message.h"

struct opal_watch {
    struct event *event;
    int fd;
    opal_watch_fn *callback;
    void *context;
    int events; /* that are due */
    opal_list link;
};

int opal_event_urgent;

static struct event_base *base;
static struct event *alarm_clock;
static int interrupter;
static opal_list due = OPAL_LIST_INIT(due);

/* While `occupied`, a thread may be in the loop, and `loop_mutex` guards libevent and `due`. */
static bool occupied;
static pthread_mutex_t loop_mutex = PTHREAD_MUTEX_INITIALIZER;

static void wake_up(evutil_socket_t fd, short what, void *unused)
{
    eventfd_t count;
    if (what & EV_READ)
        eventfd_read(fd, &count);
}

static void start(void)
{
    struct event_config *config = event_config_new();
    if (config) {
        event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
        base = event_base_new_with_config(config);
        event_config_free(config);
    }
    interrupter = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    static struct event *interruption;
    if (!base || interrupter < 0 || !(alarm_clock = evtimer_new(base, wake_up, NULL)) ||
        !(interruption = event_new(base, interrupter, EV_READ | EV_PERSIST, wake_up, NULL)) ||
        event_add(interruption, NULL) != 0)
        opal_fatal("cannot start its event loop: %s.", strerror(errno));
}

void opal_event_interrupt_unlocked(void)
{
    eventfd_write(interrupter, 1);
}

void opal_event_interrupt(void)
{
    if (occupied)
        opal_event_interrupt_unlocked();
}

/* Makes a sleeping thread leave the event loop. It cannot go back in while we hold the lock. */
static void own_loop(void)
{
    if (!base)
        start();
    if (occupied) {
        opal_event_interrupt();
        pthread_mutex_lock(&loop_mutex);
        pthread_mutex_unlock(&loop_mutex);
    }
}

static struct timeval interval(int64_t nanoseconds)
{
    int64_t microseconds = (nanoseconds + 999) / 1000;
    return (struct timeval){microseconds / 1000000, microseconds % 1000000};
}

static void note(evutil_socket_t fd, short what, void *context)
{
    opal_watch *watch = context;
    watch->events = (what & EV_READ ? OPAL_READABLE : 0) | (what & EV_WRITE ? OPAL_WRITABLE : 0) |
                    (what & EV_TIMEOUT ? OPAL_TIMEOUT : 0);
    opal_list_remove(&watch->link);
    opal_list_append(&due, &watch->link);
}

opal_watch *opal_watch_new(int fd, opal_watch_fn *callback, void *context)
{
    own_loop();
    opal_watch *watch = opal_alloc(1, sizeof *watch);
    *watch = (opal_watch){opal_alloc(1, event_get_struct_event_size()), fd, callback, context};
    opal_list_init(&watch->link);
    event_assign(watch->event, base, fd, 0, note, watch);
    return watch;
}

void opal_watch_set(opal_watch *watch, int events, int64_t timeout)
{
    own_loop();
    event_del(watch->event);
    opal_list_remove(&watch->link);
    if (!events && !timeout)
        return;
    short what = (events & OPAL_READABLE ? EV_READ : 0) | (events & OPAL_WRITABLE ? EV_WRITE : 0);
    event_assign(watch->event, base, watch->fd, what | EV_PERSIST, note, watch);
    struct timeval limit = interval(timeout);
    if (event_add(watch->event, timeout ? &limit : NULL) != 0)
        opal_fatal("cannot watch a descriptor: %s.", strerror(errno));
}

void opal_watch_free(opal_watch *watch)
{
    if (!watch)
        return;
    opal_watch_set(watch, 0, 0);
    free(watch->event);
    free(watch);
}

struct event_base *opal_event_base(void)
{
    own_loop();
    return base;
}

void opal_watch_trigger(opal_watch *watch)
{
    note(watch->fd, 0, watch);
}

void opal_event_urgency(int change)
{
    opal_event_urgent += change;
}

static void sleep_in_loop(int64_t timeout)
{
    struct timeval limit = interval(timeout);
    occupied = true;
    pthread_mutex_lock(&loop_mutex);
    opal_unlock();
    evtimer_add(alarm_clock, &limit);
    event_base_loop(base, EVLOOP_ONCE);
    evtimer_del(alarm_clock);
    pthread_mutex_unlock(&loop_mutex);
    opal_lock();
    occupied = false;
}

bool opal_event_gather(int64_t timeout)
{
    if (occupied)
        return false;
    own_loop();
    if (timeout)
        sleep_in_loop(timeout);
    else
        event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    return true;
}

int opal_event_dispatch(void)
{
    int count = 0;
    while (!occupied && !opal_list_empty(&due)) {
        opal_watch *watch = OPAL_CONTAINER(due.next, opal_watch, link);
        opal_list_remove(&watch->link);
        count += watch->events != OPAL_TIMEOUT;
        watch->callback(watch->context, watch->events);
    }
    return count;
}

/* Descriptors and timers, on libevent. Callbacks run under the lock, from opal_wait() and
 * opal_poll(), and may change or free any watch. */
#ifndef OPAL_PROGRESS_EVENT_H
#define OPAL_PROGRESS_EVENT_H

#include "opal/util/base.h"

enum { OPAL_READABLE = 1, OPAL_WRITABLE = 2, OPAL_TIMEOUT = 4 };

typedef struct opal_watch opal_watch;
typedef void opal_watch_fn(void *context, int events);

/* A watch on `fd`, or a timer if it is -1. It waits for nothing until it is set. */
OPAL_API opal_watch *opal_watch_new(int fd, opal_watch_fn *callback, void *context);

/* Reports `events` for as long as they hold, and OPAL_TIMEOUT whenever `timeout` ns pass without
 * one (0: never). */
OPAL_API void opal_watch_set(opal_watch *watch, int events, int64_t timeout);

/* Takes NULL too. The descriptor stays open; close it afterwards. */
OPAL_API void opal_watch_free(opal_watch *watch);

/* The base, for libevent's own parts. Call this before touching them: it keeps other threads out of
 * the event loop until we give up the lock. Their callbacks may run without the lock, and so pass
 * their results on by triggering a watch, whose callback then runs with no events. */
struct event_base *opal_event_base(void);
void opal_watch_trigger(opal_watch *watch);

/* A spinning process polls its descriptors only now and then, since that is a system call. While
 * the sum of all changes is positive, it polls them on every turn of progress. */
OPAL_API void opal_event_urgency(int change);

/* The rest is for wait.c. Finds what is due, after sleeping without the lock for up to `timeout` ns
 * until something is. Returns false at once if another thread is doing so. */
bool opal_event_gather(int64_t timeout);

/* Runs the callbacks that are due, and returns how many were for descriptors. */
int opal_event_dispatch(void);

/* Both interrupt a sleep in opal_event_gather(). The second needs no lock, and may interrupt the
 * next sleep instead. */
void opal_event_interrupt(void);
void opal_event_interrupt_unlocked(void);
extern int opal_event_urgent;

#endif

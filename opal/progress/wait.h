/* Progress and waiting: spin while the core is ours, yield when it is not, then sleep.
 *
 *     opal_waiter waiter = {0};
 *     while (!condition)
 *         opal_wait(&waiter);
 *
 * Callers hold the lock. Other threads may run inside opal_wait() and opal_poll(). Packet handlers,
 * watches and completion callbacks run inside them too, and so never call them. */
#ifndef OPAL_PROGRESS_WAIT_H
#define OPAL_PROGRESS_WAIT_H

#include "opal/progress/sleep.h"
#include "opal/util/list.h"

typedef struct opal_waiter {
    opal_sleep_flag *flag; /* optional: to set when the condition lives in shared memory */
    int64_t nap;           /* optional: the longest sleep in ns, when nothing will wake us */
    bool idler;            /* optional: never spin; for the progress thread */
    bool by_name;          /* optional: it is woken by its thread's id; see leader.h */
    bool leads;            /* the rest is private */
    int64_t since;
    uint32_t turns;
} opal_waiter;

/* Makes progress once, and spins, yields or sleeps if nothing happened. */
OPAL_API void opal_wait(opal_waiter *waiter);

/* Makes progress once and never sleeps: the step of MPI_Test and its kin. Returns whether this
 * thread found anything to do. */
OPAL_API bool opal_poll(void);

/* Makes progress once and never yields: for a call that did not have to wait. */
void opal_progress(void);

/* The same as opal_wait(), for a caller that holds the lock in shared mode, which it may give up
 * meanwhile. It never sleeps. Returns false if the wait must go on under the exclusive lock. */
struct opal_thread;
bool opal_wait_shared(struct opal_thread *self, opal_waiter *waiter);

enum { OPAL_NEEDS_EXCLUSIVE = -1 };

/* A callback that runs on each turn of progress. It may give up the lock, and other threads may
 * then call it too. */
typedef struct opal_poller {
    int (*poll)(void); /* returns how many things happened */
    /* Optional. Before a sleep (true), asks to be woken and returns the longest sleep in ns that it
     * can tolerate, or 0 for any. Every poller then runs once more before the sleep. After it
     * (false), withdraws that request. */
    int64_t (*arm)(bool sleeping);
    bool slow; /* it makes a system call on each turn */
    /* Optional. Does what it can of poll() while the lock is held in shared mode, in one thread at
     * a time, and never gives it up. Returns OPAL_NEEDS_EXCLUSIVE if it leaves work for poll(). */
    int (*poll_shared)(void);
} opal_poller;

/* How many pollers have no poll_shared(). It may be read without the lock, as a hint. */
extern OPAL_NEAR atomic_int opal_exclusive_pollers;

/* Whether a poller may leave work for the next turn. This is true in opal_wait(), whose caller
 * loops anyway, unless a slow poller makes each turn costly. */
extern OPAL_API bool opal_turn_is_brief;

/* Whether the thread that runs this turn is the program's, has a core of its own, and is in a wait
 * or a tight loop of tests. It will then probably go on making progress. */
extern OPAL_API bool opal_turn_spins;

/* For a transport that holds packets which must leave even if the program makes no further call.
 * While the sum of all changes is positive, the progress thread stands by. */
OPAL_API void opal_note_outstanding_work(int change);

/* Both may be called from a poller, and repeated. */
OPAL_API void opal_poller_add(const opal_poller *poller);
OPAL_API void opal_poller_remove(const opal_poller *poller);

/* Wakes this process's sleeping threads. Call it after changing, outside a poller or a watch,
 * something that another thread may be waiting for. Completing a request does so by itself. */
OPAL_API void opal_wake_threads(void);
extern OPAL_NEAR int opal_sleeping_threads;

/* Records when another process sent us a wake-up, in order to measure the wake-up latency. */
void opal_note_waking(int64_t rung_at);

/* After this many ns with no event, a waiter calls opal_hooks.long_wait. */
enum { OPAL_LONG_WAIT = 250000000 };

/* Grows, and wraps, with each turn in which something happened. */
extern OPAL_NEAR unsigned opal_busy_turns;

/* Grows, and wraps, with the calls of opal_poll() that find nothing. In a tight loop only some are
 * counted. */
extern OPAL_NEAR unsigned opal_idle_polls;

/* Whether a thread is yielding in a wait, or any has run progress since this was last asked. It is
 * for the progress thread, which asks without the lock. */
bool opal_program_has_progressed(void);

/* How many threads are inside a poller or a watch. */
extern int opal_progressing;

#endif

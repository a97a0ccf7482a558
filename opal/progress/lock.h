/* The global lock. Every MPI call holds it, so the code below the bindings needs no other.
 *
 * It is given up only inside opal_wait() and opal_poll(), and must be given up around each call to
 * the user's code, which may call MPI or wait for a thread that does. Other threads run at those
 * points, and nowhere else. It is not recursive.
 *
 * The lock is biased towards the first thread that takes it, the favourite, which pays two plain
 * stores until a second thread turns it into a mutex for good. So it is correct at every thread
 * level. The progress thread only borrows it, and restores the bias afterwards. Among several
 * threads, the commonest calls take it in a shared mode instead; see opal/progress/shared.h. */
#ifndef OPAL_PROGRESS_LOCK_H
#define OPAL_PROGRESS_LOCK_H

#include <stdatomic.h>

#include "opal/util/base.h"

typedef struct opal_lock_state {
    _Atomic(void *) favourite; /* the thread that may skip the mutex, or NULL */
    atomic_bool skipped;       /* it holds the lock without the mutex; only it writes this */
    bool mutex_held;           /* by the holder of the lock */
} opal_lock_state;

extern OPAL_NEAR opal_lock_state opal_the_lock;

/* For code outside the core, which cannot use the inline functions. The lock stays a mutex. */
OPAL_API void opal_lock_mutex(void);
OPAL_API void opal_unlock_mutex(void);

void opal_lock_slowly(void);

/* Takes the lock if that needs no mutex, and returns whether it did. */
static inline bool opal_lock_as_favourite(void)
{
    /* The relaxed accesses pair with the process-wide barrier in suspend_favour(), in lock.c, and
     * the acquire with the store in opal_lock_give_back(). */
    void *self = opal_thread_pointer();
    if (OPAL_LIKELY(atomic_load_explicit(&opal_the_lock.favourite, memory_order_relaxed) == self)) {
        atomic_store_explicit(&opal_the_lock.skipped, true, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        if (OPAL_LIKELY(atomic_load_explicit(&opal_the_lock.favourite, memory_order_acquire)))
            return true;
        atomic_store(&opal_the_lock.skipped, false);
    }
    return false;
}

static inline void opal_unlock_as_favourite(void)
{
    /* The release pairs with the loads of this flag in lock.c. */
    atomic_store_explicit(&opal_the_lock.skipped, false, memory_order_release);
}

static inline void opal_lock(void)
{
    if (!opal_lock_as_favourite())
        opal_lock_slowly();
}

static inline void opal_unlock(void)
{
    if (OPAL_UNLIKELY(opal_the_lock.mutex_held))
        opal_unlock_mutex();
    else
        opal_unlock_as_favourite();
}

/* For the progress thread. Borrowing takes the lock if it is free, and returns whether it did. The
 * borrower may then unlock and lock like any thread, until it gives the lock back. The first other
 * thread that takes it meanwhile calls `recall`. Preparing registers the process for membarrier(),
 * which is fast only while there is one thread. */
void opal_lock_prepare_lending(void);
bool opal_lock_borrow(void (*recall)(void));
void opal_lock_give_back(void);

/* Whether more than one thread of the program has taken the lock. It may be read without the lock,
 * and then be out of date. Code outside the core calls the function. */
extern OPAL_NEAR atomic_bool opal_threaded;
OPAL_API bool opal_is_threaded(void);

/* These two enclose a copy, pack or reduction of this many bytes that touches only the caller's own
 * buffers. If it is long and several threads use MPI, the lock is given up meanwhile, in either
 * mode. So they are not for packet handlers, and the objects in use must be held by references or
 * by the user's call. Pass the first one's result to the second. */
enum { OPAL_UNLOCKED_BYTES = 16 * OPAL_KIB };

OPAL_API void opal_lock_suspend(void);
OPAL_API void opal_lock_resume(void);

static inline bool opal_unlocked_begin(int64_t bytes)
{
    if (OPAL_LIKELY(bytes < OPAL_UNLOCKED_BYTES || !opal_is_threaded()))
        return false;
    opal_lock_suspend();
    return true;
}

static inline void opal_unlocked_end(bool unlocked)
{
    if (OPAL_UNLIKELY(unlocked))
        opal_lock_resume();
}

void opal_lock_hand_over(void);

/* Lets in a thread that is waiting for the lock, if there is one. */
static inline void opal_lock_share(void)
{
    if (OPAL_UNLIKELY(!atomic_load(&opal_the_lock.favourite)))
        opal_lock_hand_over();
}

#endif

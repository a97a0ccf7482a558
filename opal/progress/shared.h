/* The shared mode of the global lock, in which threads send, receive and poll in parallel.
 *
 * Whoever holds the lock as in lock.h excludes all others. Any number of threads may hold it in
 * shared mode instead. They may read whatever the lock guards, but change only what has a finer
 * lock. They give the shared mode up before they take the lock exclusively.
 *
 * A thread is admitted to the shared mode under the mutex. From then on it enters and leaves by a
 * flag on a cache line of its own, until another takes the lock exclusively, which ends every
 * admission. So each flag that an exclusive holder reads has been paid for by one admission. */
#ifndef OPAL_PROGRESS_SHARED_H
#define OPAL_PROGRESS_SHARED_H

#include <stdatomic.h>

#include "opal/util/list.h"

enum { OPAL_DEFERRED_CHANGES = 8, OPAL_THREAD_BITS = 10 };

/* A thread's record. It lasts for ever, and passes to any later thread with the same id. */
typedef struct opal_thread {
    _Alignas(OPAL_CACHE_LINE) atomic_bool inside, admitted;
    bool suspended; /* it was inside at its latest opal_lock_suspend() */

    /* Changes that the next exclusive holder applies. */
    int change_count;
    int64_t work; /* to opal_outstanding_work */
    struct {
        int64_t *counter, amount;
    } changes[OPAL_DEFERRED_CHANGES];

    void *spare_requests; /* these two are for the layer above */
    int spare_count;

    /* For wait.c and leader.c. */
    int turns_until_clock;
    int64_t clock_read_at, yielded_at;
    _Atomic uint32_t woken; /* a futex */
    opal_list in_followers;

    _Alignas(OPAL_CACHE_LINE) void *id; /* its opal_thread_pointer() */
    struct opal_thread *next_in_bucket, *next_admitted;
} opal_thread;

/* The records by a hash of their id. Thread-local storage would cost a call in a shared library. */
extern OPAL_NEAR opal_thread *_Atomic opal_threads[1 << OPAL_THREAD_BITS];

static inline opal_thread *_Atomic *opal_thread_bucket(const void *id)
{
    return &opal_threads[(uintptr_t)id * 0x9e3779b97f4a7c15U >> (64 - OPAL_THREAD_BITS)];
}

/* The record with this id, or NULL. */
static inline opal_thread *opal_thread_find(const void *id)
{
    opal_thread *thread = *opal_thread_bucket(id);
    while (thread && OPAL_UNLIKELY(thread->id != id))
        thread = thread->next_in_bucket;
    return thread;
}

/* The same, made if need be. The caller holds the mutex. */
opal_thread *opal_thread_enrol(void *id);

static inline void opal_unlock_shared(opal_thread *self)
{
    /* The release pairs with the load in opal_end_admissions(). */
    atomic_store_explicit(&self->inside, false, memory_order_release);
}

static inline bool opal_enter_if_admitted(opal_thread *self)
{
    self->inside = true;
    if (OPAL_LIKELY(self->admitted))
        return true;
    opal_unlock_shared(self);
    return false;
}

/* Admits the caller and enters. Unless it insists, it returns NULL when the shared mode would be of
 * little use, because progress needs the exclusive lock for now. */
opal_thread *opal_lock_shared_slowly(bool insisting);

/* Takes the lock in shared mode and returns the caller's record, or takes nothing and returns NULL.
 * Only for a program that is opal_threaded. */
static inline opal_thread *opal_lock_shared(void)
{
    opal_thread *self = opal_thread_find(opal_thread_pointer());
    return OPAL_LIKELY(self && opal_enter_if_admitted(self)) ? self
                                                             : opal_lock_shared_slowly(false);
}

/* Takes it in any case, for a caller that has given it up in the middle of its work. */
static inline void opal_relock_shared(opal_thread *self)
{
    if (!opal_enter_if_admitted(self))
        opal_lock_shared_slowly(true);
}

void opal_flush_changes(opal_thread *self);

/* In shared mode, adds to a counter that is read only under the exclusive lock, such as a count of
 * references. Threads that did so at once would fight for its cache line. */
static inline void opal_add_later(opal_thread *self, int64_t *counter, int64_t amount)
{
    for (int i = 0; i < self->change_count; i++)
        if (self->changes[i].counter == counter) {
            self->changes[i].amount += amount;
            return;
        }
    if (OPAL_UNLIKELY(self->change_count == OPAL_DEFERRED_CHANGES))
        opal_flush_changes(self);
    self->changes[self->change_count].counter = counter;
    self->changes[self->change_count++].amount = amount;
}

/* The rest is for lock.c, which holds the mutex. */

/* Admits a thread, which is then inside. */
void opal_admit(opal_thread *self);

/* Ends the admissions of all threads but the caller, waits until they have left, and applies all
 * deferred changes. */
void opal_end_admissions(const void *caller);

/* In the child of a fork, where the other threads do not exist. */
void opal_forget_admissions(void);

#endif

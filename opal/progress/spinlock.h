/* A lock for a few dozen instructions. Zeroed, it is free. */
#ifndef OPAL_PROGRESS_SPINLOCK_H
#define OPAL_PROGRESS_SPINLOCK_H

#include <sched.h>
#include <stdatomic.h>

#include "opal/util/base.h"

typedef atomic_bool opal_spinlock;

/* One turn of a wait for another thread, which may have lost its core. Start with *turns 0. */
static inline void opal_back_off(unsigned *turns)
{
    enum { SPINS = 200 };
    if (++*turns < SPINS)
        opal_pause();
    else
        sched_yield();
}

/* The acquire here and in opal_spin_lock() pairs with the release in opal_spin_unlock(). */
static inline bool opal_spin_try(opal_spinlock *lock)
{
    return !atomic_load_explicit(lock, memory_order_relaxed) &&
           !atomic_exchange_explicit(lock, true, memory_order_acquire);
}

static inline void opal_spin_lock(opal_spinlock *lock)
{
    if (OPAL_UNLIKELY(atomic_exchange_explicit(lock, true, memory_order_acquire)))
        for (unsigned turns = 0; !opal_spin_try(lock);)
            opal_back_off(&turns);
}

static inline void opal_spin_unlock(opal_spinlock *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}

#endif

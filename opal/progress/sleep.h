/* The flag in shared memory by which a process that is about to sleep asks to be woken.
 *
 *     sleeper:  raise the flag;  check the condition again;  sleep
 *     waker:    make the condition true;  if it takes the flag, send a wake-up
 *
 * Each side has a fence between its store and its load, so at least one sees the other's store, and
 * no wake-up is missed. test/model checks this file, which therefore stays valid C++. */
#ifndef OPAL_PROGRESS_SLEEP_H
#define OPAL_PROGRESS_SLEEP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef _Atomic(uint32_t) opal_sleep_flag;

static inline void opal_sleep_flag_raise(opal_sleep_flag *flag)
{
    /* The release pairs with the acquire in opal_sleep_flag_take(). As this is an exchange, the
     * taker also sees what other sleepers that share the flag wrote before they raised it. */
    atomic_exchange_explicit(flag, 1, memory_order_release);
    atomic_thread_fence(memory_order_seq_cst);
}

/* Lowers the flag, and returns whether it was raised. The caller must then wake the sleeper. */
static inline bool opal_sleep_flag_take(opal_sleep_flag *flag)
{
    atomic_thread_fence(memory_order_seq_cst);
    /* The fence orders the load. The acquire pairs with the release in opal_sleep_flag_raise(). */
    return atomic_load_explicit(flag, memory_order_relaxed) &&
           atomic_exchange_explicit(flag, 0, memory_order_acquire);
}

#endif

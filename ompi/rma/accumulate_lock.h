/* The accumulate lock, which makes accumulates atomic.
 *
 * An accumulate of one aligned word in mapped memory is a CPU atomic. It runs in an atomic
 * section, and any number of those run at once. Every other accumulate holds its target's
 * accumulate lock, which keeps out both kinds. So the two mix freely, and long accumulates use
 * vector loops. Neither kind waits or runs progress half-way, so even a packet handler may take the
 * lock.
 *
 * An origin marks itself in the target's bitmap before its section, so that whoever takes the lock
 * need look only at the sections of those who are marked. */
#ifndef OMPI_RMA_ACCUMULATE_LOCK_H
#define OMPI_RMA_ACCUMULATE_LOCK_H

#include "ompi/rma/window.h"

void ompi_rma_accumulate_lock_take(ompi_rma_member *target);

static inline void ompi_rma_accumulate_lock_drop(ompi_rma_member *target)
{
    OPAL_ASSERT(atomic_load(&target->control->accumulate_lock) != 0);
    /* Pairs with the accesses in ompi_rma_accumulate_lock_take() and ompi_rma_atomic_section(). */
    atomic_store_explicit(&target->control->accumulate_lock, 0, memory_order_release);
}

static inline void ompi_rma_leave(ompi_win *win)
{
    /* Pairs with the loads in ompi_rma_accumulate_lock_take(). */
    atomic_store_explicit(&win->self->control->atomic_target, 0, memory_order_release);
}

/* Enters an atomic section, unless the target's accumulate lock is held. After success, the caller
 * does its CPU atomic and then calls ompi_rma_leave(). */
static inline bool ompi_rma_atomic_section(ompi_win *win, ompi_rma_member *target)
{
    atomic_store(&win->self->control->atomic_target, target->rank + 1);
    unsigned local_rank = win->host.rank;
    _Atomic uint64_t *origins =
        &ompi_rma_atomic_origins(target->control)[local_rank / OMPI_RMA_WORD_BITS];
    if (OPAL_UNLIKELY(!(atomic_load(origins) & ompi_rma_bit(win->host.rank))))
        atomic_fetch_or(origins, ompi_rma_bit(win->host.rank));
    if (OPAL_LIKELY(!atomic_load(&target->control->accumulate_lock)))
        return true;
    ompi_rma_leave(win);
    return false;
}

/* One element of 4 or 8 bytes. */
typedef union ompi_rma_word {
    uint32_t narrow;
    uint64_t wide;
} ompi_rma_word;

static inline ompi_rma_word ompi_rma_add_word(void *place, bool wide, ompi_rma_word operand)
{
    if (wide)
        return (ompi_rma_word){.wide = atomic_fetch_add((_Atomic uint64_t *)place, operand.wide)};
    return (ompi_rma_word){.narrow = atomic_fetch_add((_Atomic uint32_t *)place, operand.narrow)};
}

/* Compare-and-swap. On a mismatch, it returns false and stores the word's value in `*expected`. */
static inline bool ompi_rma_swap_word(void *place, bool wide, ompi_rma_word *expected,
                                      ompi_rma_word value)
{
    if (wide)
        return atomic_compare_exchange_strong((_Atomic uint64_t *)place, &expected->wide,
                                              value.wide);
    return atomic_compare_exchange_strong((_Atomic uint32_t *)place, &expected->narrow,
                                          value.narrow);
}

static inline ompi_rma_word ompi_rma_load_word(const void *from, bool wide)
{
    ompi_rma_word value = {.wide = 0};
    memcpy(&value, from, wide ? sizeof value.wide : sizeof value.narrow);
    return value;
}

static inline void ompi_rma_store_word(void *to, bool wide, ompi_rma_word value)
{
    memcpy(to, &value, wide ? sizeof value.wide : sizeof value.narrow);
}

#endif

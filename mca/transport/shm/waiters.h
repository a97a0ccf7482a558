/* The writers that sleep until a reader has room. They list themselves, so the reader needs to know
 * nothing of its peers. The flag orders the relaxed accesses to the list; see
 * opal/progress/sleep.h. test/model checks this file, which therefore stays valid C++. */
#ifndef MCA_TRANSPORT_SHM_WAITERS_H
#define MCA_TRANSPORT_SHM_WAITERS_H

#include "opal/progress/sleep.h"

#ifndef SHM_WAITERS /* the model has fewer */
#define SHM_WAITERS 512
#endif

typedef struct shm_waiters {
    opal_sleep_flag any;
    _Atomic(uint64_t) ids[SHM_WAITERS]; /* 0 in a free place */
} shm_waiters;

/* Returns the writer's place, or -1 if the list is full. It must look for room again before it
 * sleeps. */
static inline int shm_waiters_add(shm_waiters *waiters, uint64_t id)
{
    for (int i = 0; i < SHM_WAITERS; i++) {
        int place = (int)((id + i) % SHM_WAITERS);
        uint64_t nobody = 0;
        if (atomic_compare_exchange_strong_explicit(&waiters->ids[place], &nobody, id,
                                                    memory_order_relaxed, memory_order_relaxed)) {
            opal_sleep_flag_raise(&waiters->any);
            return place;
        }
    }
    return -1;
}

static inline void shm_waiters_remove(shm_waiters *waiters, int place, uint64_t id)
{
    atomic_compare_exchange_strong_explicit(&waiters->ids[place], &id, 0, memory_order_relaxed,
                                            memory_order_relaxed);
}

/* The reader calls this after it has made room. */
static inline void shm_waiters_wake(shm_waiters *waiters, void (*wake)(uint64_t id))
{
    if (!opal_sleep_flag_take(&waiters->any))
        return;
    for (int place = 0; place < SHM_WAITERS; place++) {
        if (!atomic_load_explicit(&waiters->ids[place], memory_order_relaxed))
            continue;
        uint64_t id = atomic_exchange_explicit(&waiters->ids[place], 0, memory_order_relaxed);
        if (id)
            wake(id);
    }
}

#endif

/* Stands in for C11's header, so that the library's own code runs on Relacy's atomics. Each
 * ordering stronger than relaxed passes through order_at(), which can weaken it. */
#ifndef TEST_MODEL_STDATOMIC_H
#define TEST_MODEL_STDATOMIC_H

#include <relacy/relacy.hpp>

rl::memory_order order_at(rl::memory_order order, const char *file, int line);

template <typename T> struct zeroed_atomic : rl::generic_atomic<T, true> {
};

#undef memory_order_relaxed
#undef memory_order_acquire
#undef memory_order_release
#undef memory_order_seq_cst
#define memory_order_relaxed rl::mo_relaxed
#define memory_order_acquire order_at(rl::mo_acquire, __FILE__, __LINE__)
#define memory_order_release order_at(rl::mo_release, __FILE__, __LINE__)
#define memory_order_seq_cst order_at(rl::mo_seq_cst, __FILE__, __LINE__)

#define _Atomic(type) zeroed_atomic<type>
#define atomic_load_explicit(object, order) (object)->load(order, $)
#define atomic_store_explicit(object, value, order) (object)->store(value, order, $)
#define atomic_exchange_explicit(object, value, order) (object)->exchange(value, order, $)
#define atomic_compare_exchange_strong_explicit(object, expected, value, order, failure_order)     \
    (object)->compare_exchange_strong(*(expected), value, order, $, failure_order, $)
#define atomic_thread_fence(order) rl::atomic_thread_fence(order, $)

#endif

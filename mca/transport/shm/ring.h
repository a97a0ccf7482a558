/* A ring with one writer and one reader, which the reader can take back without the writer's help.
 *
 * A writer acquires a free ring, and says so in its last packet through the queue. The reader polls
 * the ring from that packet on. For each packet the writer enters the ring, fills a slot and
 * leaves. The reader can revoke the ring whenever the writer is outside. The writer then fails to
 * enter and returns to the queue, and the reader empties the ring before it delivers that writer's
 * next packet from the queue. So order holds across both changes.
 *
 * test/model checks this file, which therefore stays valid C++. */
#ifndef MCA_TRANSPORT_SHM_RING_H
#define MCA_TRANSPORT_SHM_RING_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SHM_LINE = 256,  /* the longest cache line; words that different cores write lie so far apart */
    SHM_INLINE = 56, /* the longest packet that lies in its slot */
};

/* Where a longer packet lies. */
typedef struct shm_cell_place {
    uint32_t offset;
    uint8_t warm_bit; /* see shm_attachment */
    bool lent;        /* it is in the writer's segment, not the reader's */
} shm_cell_place;

typedef struct shm_slot {
    _Atomic(uint32_t) number; /* of the packet, from 1 */
    uint32_t bytes;
    union {
        alignas(8) char data[SHM_INLINE];
        shm_cell_place cell;
    };
} shm_slot;

/* The values of `writer` that are not a process's id. */
enum { SHM_RING_REVOKED = 0, SHM_RING_ENTERED = 1 };

typedef struct shm_ring {
    alignas(SHM_LINE) _Atomic(uint64_t) writer;
    _Atomic(uint64_t)
        readable; /* the cookie of the writer's segment, if the reader has attached it */
    alignas(SHM_LINE) _Atomic(uint32_t) taken; /* packets whose slots may be used again */
} shm_ring;

/* What either side keeps. The counts wrap, and go on from one writer of a ring to the next. */
typedef struct shm_ring_end {
    shm_ring *ring;
    shm_slot *slots;
    uint64_t writer;
    uint32_t mask;  /* the number of slots, a power of two, less 1 */
    uint32_t count; /* packets written, or read */
    uint32_t taken; /* the ring's count when this side last read or wrote it */
} shm_ring_end;

static inline shm_slot *shm_ring_slot(const shm_ring_end *end)
{
    return &end->slots[end->count & end->mask];
}

/* Relaxed, since the count was stored before the ring was last released. */
static inline void shm_ring_start(shm_ring_end *end)
{
    end->count = end->taken = atomic_load_explicit(&end->ring->taken, memory_order_relaxed);
}

/* The writer. `holder` is the ring's word in a table apart from the rings, so that the search for a
 * free ring disturbs none that is in use. */

static inline bool shm_ring_acquire(shm_ring_end *end, _Atomic(uint64_t) *holder)
{
    uint64_t nobody = 0;
    /* The acquire pairs with the release in shm_ring_release(). */
    if (atomic_load_explicit(holder, memory_order_relaxed) ||
        !atomic_compare_exchange_strong_explicit(holder, &nobody, end->writer, memory_order_acquire,
                                                 memory_order_relaxed))
        return false;
    shm_ring_start(end);
    /* Relaxed, since the packet in the queue publishes it. */
    atomic_store_explicit(&end->ring->writer, end->writer, memory_order_relaxed);
    return true;
}

/* Returns false if the ring has been revoked. Relaxed, since the reader publishes nothing here. */
static inline bool shm_ring_enter(const shm_ring_end *end)
{
    uint64_t outside = end->writer;
    return atomic_compare_exchange_strong_explicit(&end->ring->writer, &outside, SHM_RING_ENTERED,
                                                   memory_order_relaxed, memory_order_relaxed);
}

static inline bool shm_ring_had_room(const shm_ring_end *end)
{
    return end->count - end->taken <= end->mask;
}

static inline bool shm_ring_has_room(shm_ring_end *end)
{
    if (!shm_ring_had_room(end)) /* pairs with the release in shm_ring_return_room() */
        end->taken = atomic_load_explicit(&end->ring->taken, memory_order_acquire);
    return shm_ring_had_room(end);
}

static inline void shm_ring_publish(shm_ring_end *end)
{
    shm_slot *slot = shm_ring_slot(end);
    /* Pairs with the acquire in shm_ring_has_packet(). */
    atomic_store_explicit(&slot->number, ++end->count, memory_order_release);
}

static inline void shm_ring_leave(const shm_ring_end *end)
{
    /* Pairs with the acquire in shm_ring_revoke(). */
    atomic_store_explicit(&end->ring->writer, end->writer, memory_order_release);
}

/* The reader. It consumes a packet by incrementing its count. */

static inline bool shm_ring_has_packet(const shm_ring_end *end)
{
    /* Pairs with the release in shm_ring_publish(). */
    uint32_t number = atomic_load_explicit(&shm_ring_slot(end)->number, memory_order_acquire);
    return number == end->count + 1;
}

static inline void shm_ring_return_room(shm_ring_end *end)
{
    end->taken = end->count;
    /* Pairs with the acquire in shm_ring_has_room(). */
    atomic_store_explicit(&end->ring->taken, end->count, memory_order_release);
}

/* Returns false if the writer is inside. Otherwise all that it will ever write is now visible. */
static inline bool shm_ring_revoke(const shm_ring_end *end)
{
    uint64_t outside = end->writer;
    /* The acquire pairs with the release in shm_ring_leave(). */
    return atomic_compare_exchange_strong_explicit(&end->ring->writer, &outside, SHM_RING_REVOKED,
                                                   memory_order_acquire, memory_order_relaxed);
}

/* Offers a ring to other writers, once it has been revoked and emptied. */
static inline void shm_ring_release(const shm_ring_end *end, _Atomic(uint64_t) *holder)
{
    /* The release pairs with the acquire in shm_ring_acquire(), and publishes the relaxed stores.
     */
    atomic_store_explicit(&end->ring->taken, end->count, memory_order_relaxed);
    atomic_store_explicit(&end->ring->readable, 0, memory_order_relaxed);
    atomic_store_explicit(holder, 0, memory_order_release);
}

#endif

/* The shared-memory transport: one ring for each direction of each pair that communicates.
 *
 * The sender creates the ring and sends its descriptor out of band, so it never waits for the
 * receiver. A packet takes one slot, a cache line with its own sequence number. A small packet lies
 * in the slot. A longer one lies in a block of the pair's pool, or else next in the data area,
 * starting over at the area's beginning if it would not fit before the end. */
#ifndef MCA_TRANSPORT_SHM_SHM_H
#define MCA_TRANSPORT_SHM_SHM_H

#include "opal/framework/shmem.h"
#include "opal/peer/peer.h"
#include "opal/util/counter.h"

enum { SHM_INLINE = OPAL_CACHE_LINE - 8, SHM_APART = 2 * OPAL_CACHE_LINE /* for prefetchers */ };

enum { SHM_BLOCKS = 32 };

typedef struct shm_slot {
    _Atomic uint32_t number; /* of the packet, from 1; its release store publishes the rest */
    uint32_t bytes;
    union {
        _Alignas(8) char data[SHM_INLINE];
        uint32_t block; /* of a longer packet, or SHM_BLOCKS for the data area */
    };
} shm_slot;

typedef enum shm_reader {
    SHM_READING,
    SHM_FORGOT_US, /* it dropped this ring, and would accept a new one */
    SHM_CLOSED,    /* its transport has closed */
} shm_reader;

/* A single copy that the receiver has cut into chunks, which either side may claim. */
typedef struct shm_task {
    _Atomic uint64_t unclaimed; /* the first chunk in the low half, and the end in the high one */
    _Atomic uint32_t helped;    /* chunks that the sender has finished with */
    _Atomic uint32_t refused;   /* the sender failed to write a chunk */
    uint64_t from, into, bytes, chunk;
    bool backwards; /* the chunks are numbered from the end */
} shm_task;

typedef struct shm_ring {
    /* Seldom written. */
    _Alignas(SHM_APART) opal_sleep_flag receiver_asleep;
    _Atomic uint32_t reader;      /* an shm_reader */
    _Atomic uint32_t abandoned;   /* by the sender */
    _Atomic uint32_t cannot_read; /* the receiver's single copies are refused */
    _Atomic uint64_t pool;        /* the id of the pool that the receiver reads, or 0 */

    /* The receiver updates these counts in batches, and the sender reads them when it lacks
     * room. */
    _Alignas(SHM_APART) _Atomic uint32_t packets_taken, bytes_taken;
    opal_sleep_flag sender_asleep;

    _Alignas(SHM_APART) atomic_bool willing; /* see opal_transport_ops */
    _Alignas(SHM_APART) shm_task task;
    _Alignas(SHM_APART) shm_slot slots[]; /* and then the data area, and the claim words */
} shm_ring;

/* One end of a ring. The counts wrap, and both sizes are powers of two. */
typedef struct shm_end {
    shm_ring *ring;
    char *data;
    uint32_t slot_count, data_bytes;
    uint32_t packets, bytes; /* so far */
    opal_segment segment;
    opal_address other;
} shm_end;

/* The out-of-band message that comes with a ring's descriptor. */
typedef struct shm_offer {
    opal_name sender;
    uint64_t cookie; /* the receiver's, which is new each time that it opens the transport */
    uint32_t slot_count, data_bytes;
} shm_offer;

/* This transport's entry in an endpoint address. */
typedef struct shm_address {
    int64_t pid;
    uint64_t cookie, cookie_at;
} shm_address;

typedef struct shm_held {
    uint8_t block;
    uint8_t pages; /* the size of the packet that we read from it, and so of its cached part */
} shm_held;

typedef struct shm_pool {
    opal_segment segment;
    uint64_t id;
    /* An extra slot for small packets, which passes back and forth like a block. Its number is
     * twice the count of the ring's packets that come before it, plus the writer's side. */
    shm_slot *shuttle;
    bool side, has_shuttle;

    size_t block_bytes;
    int held;
    shm_held stack[SHM_BLOCKS]; /* the blocks that we hold, the last read on top */
} shm_pool;

/* peer->link: the sending end. */
typedef struct shm_link {
    shm_end end; /* with no ring until the first packet, and once the receiver is gone */
    uint32_t packets_taken, bytes_taken; /* when we last read the ring's counts */
    bool gone, starved;
    shm_pool *pool; /* the inbox's, once we know that the ring's receiver reads it */
    bool in_block;  /* the long packet between reserve and commit is in a pool block */
    enum { SHM_UNTRIED, SHM_PERMITTED, SHM_REFUSED } single_copy;
    bool cannot_write;
    int registered; /* regions that the peer may be reading */
    shm_address address;
    opal_list all, registering;
} shm_link;

/* The receiving end. */
typedef struct shm_inbox {
    shm_end end;
    opal_peer *peer;
    shm_pool *pool;
    int run;            /* packets taken since it was last seen empty, up to a limit */
    uint32_t returned;  /* packets whose room the sender may use again */
    opal_read *pending; /* a read whose last chunks the sender is still copying */
    uint32_t owed;      /* how many chunks the sender has claimed */
    bool failed;        /* one of our own chunks failed */
} shm_inbox;

extern shm_address shm_self;
extern int64_t shm_ring_size, shm_eager_limit, shm_most_pools;
extern bool shm_shared_copy;
extern OPAL_NEAR opal_counter *shm_sent, *shm_pooled, *shm_single_copied, *shm_fallbacks;

static inline size_t shm_ring_bytes(uint32_t slot_count, uint32_t data_bytes)
{
    return sizeof(shm_ring) + slot_count * sizeof(shm_slot) + data_bytes +
           OPAL_CLAIM_WORDS * sizeof(uint64_t);
}

static inline void shm_end_start(shm_end *end, const shm_offer *offer)
{
    end->ring = end->segment.start;
    end->data = (char *)(end->ring->slots + offer->slot_count);
    end->slot_count = offer->slot_count;
    end->data_bytes = offer->data_bytes;
    end->packets = end->bytes = 0;
}

static inline shm_slot *shm_slot_at(const shm_end *end, uint32_t packet)
{
    return &end->ring->slots[packet & (end->slot_count - 1)];
}

static inline shm_slot *shm_next_slot(const shm_end *end)
{
    return shm_slot_at(end, end->packets);
}

/* Where the next long packet lies. Stores what end->bytes will be after it. */
static inline char *shm_next_data(const shm_end *end, size_t bytes, uint32_t *after)
{
    uint32_t span = (bytes + OPAL_CACHE_LINE - 1) & -OPAL_CACHE_LINE;
    uint32_t at = end->bytes & (end->data_bytes - 1);
    uint32_t skipped = at + span > end->data_bytes ? end->data_bytes - at : 0;
    OPAL_ASSERT(at % OPAL_CACHE_LINE == 0);
    *after = end->bytes + skipped + span;
    return end->data + (skipped ? 0 : at);
}

static inline uint8_t shm_pages(size_t bytes)
{
    return bytes / (4 * OPAL_KIB);
}

static inline char *shm_block(const shm_pool *pool, uint32_t block)
{
    OPAL_ASSERT(block <= SHM_BLOCKS); /* the shuttle follows the blocks */
    return (char *)pool->segment.start + block * pool->block_bytes;
}

/* As opal_peer_wake(), for a peer whose endpoint address we may not have. */
static inline void shm_wake(const shm_end *end, opal_sleep_flag *flag)
{
    if (OPAL_UNLIKELY(atomic_load_explicit(flag, memory_order_relaxed)) && atomic_exchange(flag, 0))
        opal_oob_wake(&end->other);
}

/* send.c */
opal_verdict shm_connect(opal_peer *peer, const void *address, size_t bytes);
void shm_limits(const opal_peer *peer, opal_link_limits *limits);
void shm_disconnect(opal_peer *peer);
void *shm_reserve(opal_peer *peer, size_t bytes);
void shm_commit(opal_peer *peer, size_t bytes);
bool shm_has_room(opal_peer *peer, size_t bytes);
void shm_stop_using(const shm_pool *pool);
bool shm_arm_links(bool sleeping); /* returns whether any waits for room */

/* The ring's data lines stay in the receiver's cache once it has read them. An idle sender
 * prefetches the next ones for writing, a step at a time and as many as it has just used, so that
 * the stores of its next message do not stall on them. */
extern OPAL_NEAR uint32_t shm_cold_bytes;
void shm_warm_ring(void);

/* receive.c */
void shm_read_offer(opal_oob_message *message);
int shm_poll_inboxes(void);
void shm_arm_inboxes(bool sleeping);
shm_inbox *shm_inbox_of(const opal_peer *peer);
void shm_drain(opal_peer *peer);
void shm_forget(opal_peer *peer);
void shm_close_inboxes(void);

/* pool.c */
void shm_seek_pool(opal_peer *peer, size_t block_bytes); /* sets link->pool, or offers one */
bool shm_find_block(shm_pool *pool, size_t bytes);       /* puts the best block on top */
void shm_read_pool_offer(opal_oob_message *message);
void shm_drop_pool(shm_inbox *inbox);

/* single_copy.c */
bool shm_register(opal_peer *peer, const void *start, size_t bytes, opal_region *region);
void shm_deregister(opal_peer *peer, const opal_region *region);
void shm_read(opal_peer *peer, opal_read *read);
void shm_set_willing(opal_peer *peer, bool willing);
bool shm_is_willing(opal_peer *peer);
int shm_help_receivers(void);
int shm_finish_read(shm_inbox *inbox, bool give_up);
extern OPAL_NEAR opal_list shm_registering;

#endif

/* The segment in which a process receives from all its peers: a header, the rings, and cells of a
 * few sizes. A process's id is that of its out-of-band socket, so whoever finds one in a segment
 * can wake that process, or see whether it is alive. */
#ifndef MCA_TRANSPORT_SHM_SEGMENT_H
#define MCA_TRANSPORT_SHM_SEGMENT_H

#include "mca/transport/shm/queue.h"
#include "mca/transport/shm/ring.h"
#include "mca/transport/shm/waiters.h"
#include "opal/framework/shmem.h"
#include "opal/framework/transport.h"

enum {
    SHM_RINGS = 16,  /* at most */
    SHM_CLASSES = 4, /* sizes of cells */
    SHM_LONGEST_PAYLOAD = 32 * OPAL_KIB,
    SHM_LONGEST_PACKET = SHM_LONGEST_PAYLOAD + 32,
};

typedef struct shm_header {
    /* Seldom written. */
    alignas(SHM_LINE) opal_sleep_flag asleep;
    atomic_bool closed;
    uint64_t cookie;
    alignas(SHM_LINE) _Atomic uint64_t ring_holders[SHM_RINGS];

    alignas(SHM_LINE) shm_queue queue;

    /* Whether the owner is waiting for its rendezvous sends; see single_copy.c. */
    alignas(SHM_LINE) _Atomic uint32_t spins;
    atomic_bool sleeps_in_wait;

    alignas(SHM_LINE) shm_waiters waiters;
    alignas(SHM_LINE) _Atomic uint64_t claim_words[OPAL_CLAIM_WORDS];
} shm_header;

/* A mapped segment, and where its parts lie. */
typedef struct shm_segment {
    shm_header *header; /* NULL: not mapped */
    uint32_t bytes;
    uint16_t ring_count, slot_count;
    struct shm_class {
        uint32_t first, count;
    } classes[SHM_CLASSES];
} shm_segment;

/* This transport's entry in an endpoint address. */
typedef struct shm_address {
    uint64_t cookie;    /* new each time that the transport opens */
    uint64_t cookie_at; /* in the process's own memory */
    uint64_t inode;
    uint32_t device; /* its low half */
    int32_t pid, fd;
    uint32_t scale; /* of the segment, in sixteenths of the size for a full host */
} shm_address;

enum { SHM_SCALE_UNIT = 16 * OPAL_KIB, SHM_LARGEST_SCALE = 4096 };

extern OPAL_NEAR shm_segment shm_own;
extern OPAL_NEAR shm_address shm_self;
extern OPAL_NEAR uint64_t shm_id;

/* A payload, and a line for the headers. */
static inline uint32_t shm_cell_bytes(int size_class)
{
    static const uint32_t payloads[SHM_CLASSES] = {0, OPAL_KIB, 4 * OPAL_KIB, SHM_LONGEST_PAYLOAD};
    return payloads[size_class] + SHM_LINE;
}

static inline int shm_class_for(size_t packet_bytes)
{
    int size_class = 0;
    while (sizeof(shm_cell) + packet_bytes > shm_cell_bytes(size_class))
        size_class++;
    OPAL_ASSERT(size_class < SHM_CLASSES);
    return size_class;
}

static inline uint32_t shm_cell_offset(const shm_segment *segment, int size_class, uint32_t index)
{
    OPAL_ASSERT(index < segment->classes[size_class].count);
    return segment->classes[size_class].first + index * shm_cell_bytes(size_class);
}

/* Makes shm_own and shm_self. Returns 0 or an errno value. */
int shm_segment_create(uint32_t scale);
void shm_segment_destroy(void);

/* Opens a peer's segment without its help. Returns -1 if the kernel does not let us. */
int shm_segment_open(const shm_address *address);

/* Returns 0, ESTALE if the descriptor is not that of the address, or another errno value. */
int shm_segment_attach(shm_segment *segment, const shm_address *address, int fd);
void shm_segment_detach(shm_segment *segment);

/* An end of a ring, for shm_ring_acquire() or shm_ring_start(). */
shm_ring_end shm_segment_ring(const shm_segment *segment, int index, uint64_t writer);

#endif

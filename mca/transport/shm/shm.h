/* The shared-memory transport. Each process has one segment (segment.h), which its peers attach and
 * write to. A packet goes through the segment's queue (queue.h) or, from a hot peer, through a ring
 * (ring.h). It lies in a cell, unless it fits in a ring's slot.
 *
 * A send touches only its link and shared memory, and only the poller touches the state of
 * receive.c. The functions marked OPAL_COLD are the exceptions. */
#ifndef MCA_TRANSPORT_SHM_SHM_H
#define MCA_TRANSPORT_SHM_SHM_H

#include "mca/transport/shm/segment.h"
#include "opal/peer/peer.h"
#include "opal/util/counter.h"

/* A queued cell's notice is the index of the ring that its writer uses next, or one of these. */
enum { SHM_NO_NOTICE = SHM_RINGS, SHM_DISCONNECTED /* the cell has no packet */ };

enum { SHM_WARM_BITS = 16 /* for each class */, SHM_NO_WARM_BIT = UINT8_MAX };

/* A peer's segment, which its link and the reader of its ring share.
 *
 * A cell that we have just read is in our cache, and a packet that we write there crosses between
 * the cores once rather than twice. So two hot peers pass the first cells of each class back and
 * forth, in whichever segment those lie. `warm` has a bit for each such cell that we have read and
 * freed. Anybody may claim it, so the bits are only hints, and relaxed accesses do. */
typedef struct shm_attachment {
    shm_segment segment;
    _Atomic uint64_t warm[2]; /* in the peer's segment, and in our own */
    int references;
} shm_attachment;

/* peer->link: the sending side. */
typedef struct shm_link {
    shm_ring_end ring;        /* its `ring` is NULL while we use the queue */
    shm_header *header;       /* the attachment's, or NULL while packets cannot go there */
    uint64_t sent, warm_sent; /* bytes, for the counters */
    shm_cell_place reserved;
    uint32_t queued;               /* packets, ever */
    uint16_t cursors[SHM_CLASSES]; /* the cell to try next */
    shm_attachment *attachment;
    uint64_t id;
    opal_peer *peer;
    shm_address address;
    uint32_t generation;

    /* link.c */
    bool gone;            /* the peer has closed its transport, or ended */
    bool starved;         /* the latest reserve() found no room */
    int16_t waiter_place; /* in the peer's shm_waiters, or -1 */
    uint32_t held_bytes;
    opal_list held; /* packets that wait for the peer's segment */
    opal_list all, in_stalled;

    /* single_copy.c */
    enum { SHM_UNTRIED, SHM_PERMITTED, SHM_REFUSED } single_copy;
    uint32_t long_bytes, spins_seen;
    int64_t looked_at, watched; /* at the peer's spins: when last, and for how long */
    opal_list reads, in_reading;
} shm_link;

extern OPAL_NEAR int64_t shm_most_pools, shm_pipeline_limit;
extern OPAL_NEAR opal_counter *shm_sent, *shm_warm_sent, *shm_single_copied, *shm_fallbacks;
extern OPAL_NEAR const opal_transport_ops shm_ops;

static inline opal_address shm_oob_address(uint64_t id)
{
    return (opal_address){.host = opal_oob_self()->host, .id = id};
}

/* link.c */
opal_verdict shm_connect(opal_peer *peer, const void *address, size_t bytes);
void shm_disconnect(opal_peer *peer);
void shm_attachment_release(shm_attachment *attachment);
void shm_answer_request(opal_oob_message *message);
void shm_read_answer(opal_oob_message *message);
OPAL_COLD void *shm_reserve_held(shm_link *link, size_t bytes); /* for a link with no header */
OPAL_COLD void shm_set_starved(shm_link *link, bool starved);
OPAL_COLD void shm_wake(uint64_t id);
int64_t shm_arm_links(bool sleeping);
bool shm_links_idle(void);
uint64_t shm_count_sent(void);
uint64_t shm_count_warm_sent(void);

/* send.c */
void *shm_reserve(opal_peer *peer, size_t bytes);
void *shm_reserve_shared(opal_peer *peer, size_t bytes);
void shm_commit(opal_peer *peer, size_t bytes);
bool shm_has_free_cells(shm_link *link, size_t bytes);
void shm_send_disconnection(shm_link *link);

/* receive.c */
int shm_poll_packets(void);
int shm_poll_packets_shared(void);
OPAL_COLD void shm_share_attachment(const shm_link *link); /* with the reader of the peer's ring */
void shm_drain(opal_peer *peer);
void shm_forget(opal_peer *peer);
void shm_stop_receiving(void);

/* single_copy.c */
bool shm_register(opal_peer *peer, const void *start, size_t bytes, opal_region *region);
void shm_deregister(opal_peer *peer, const opal_region *region);
void shm_read(opal_peer *peer, opal_read *read);
void shm_fail_reads(shm_link *link);
int shm_poll_rendezvous(void);
void shm_arm_rendezvous(bool sleeping);
extern OPAL_NEAR int shm_regions;       /* that peers may be reading */
extern OPAL_NEAR opal_list shm_reading; /* links with reads that have not started */

#endif

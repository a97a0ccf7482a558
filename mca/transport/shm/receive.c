/* Reads packets from our own segment, and takes back the rings of peers that have gone cold. */
#include "mca/transport/shm/shm.h"
#include "opal/progress/event.h"
#include "opal/util/message.h"

enum {
    BATCH = 64,                 /* packets from one ring in a turn */
    BRIEF_BYTES = 8 * OPAL_KIB, /* the most bytes from one ring, or the queue, in a brief turn */
    STREAM = 8,                 /* packets in a row, after which more are likely */
    RETURNED_SLOTS = 16,        /* a ring's room is returned in such steps */
    PREFETCH = 1024 + OPAL_CACHE_LINE,

    /* Rings are swept after so many turns, which take a few milliseconds, or fewer packets. One is
     * cold if it has carried too small a share of the packets since the last sweep. */
    TURNS_PER_SWEEP = 1 << 18,
    PACKETS_PER_SWEEP = 1024,
    COLD_SHARE = 4 * SHM_RINGS,

    RECLAIM_AGAIN_AFTER = 500000000, /* ns */
};

typedef struct reader {
    shm_ring_end end;
    int run;                    /* packets taken since it was last seen empty, up to STREAM */
    uint32_t swept_count;       /* end.count at the last sweep */
    opal_peer *peer;            /* NULL if it has been forgotten */
    shm_attachment *attachment; /* a reference, if the pair passes cells back and forth */
    opal_name name;
    int index;
    bool is_new; /* since the last sweep */
} reader;

static reader readers[SHM_RINGS];
static int reader_count, attachment_count;
static uint32_t oldest;         /* of the cells that we have taken from the queue, or 0 */
static uint32_t turns, packets; /* since the last sweep */
static bool made_room;
static opal_watch *reclaim_timer;

static _Noreturn OPAL_COLD void damaged(void)
{
    opal_fatal("finds its shared memory damaged. A stray write is the usual cause.");
}

static shm_cell *checked_cell(const shm_segment *segment, uint32_t offset, size_t bytes)
{
    if (OPAL_UNLIKELY(offset < segment->classes[0].first || offset % SHM_LINE ||
                      offset + sizeof(shm_cell) + bytes > segment->bytes))
        damaged();
    return shm_cell_at(segment->header, offset);
}

static void prefetch_packet(const shm_cell *cell, size_t bytes)
{
    opal_prefetch_for_writing(cell); /* to free it */
    size_t end = OPAL_MIN(sizeof *cell + bytes, PREFETCH);
    for (size_t at = OPAL_CACHE_LINE; at < end; at += OPAL_CACHE_LINE)
        __builtin_prefetch((const char *)cell + at);
}

static void wake_writers(void)
{
    made_room = false;
    shm_waiters_wake(&shm_own.header->waiters, shm_wake);
}

/* Rings */

static reader *reader_of(opal_name name)
{
    for (reader *in = readers; in < readers + reader_count; in++)
        if (in->name.rank == name.rank && in->name.job == name.job)
            return in;
    return NULL;
}

static void deliver_by_name(opal_name name, const void *packet, size_t bytes)
{
    opal_peer *peer = opal_peer_get(name);
    opal_peer_events.deliver(peer, packet, bytes);
    opal_peer_release(peer);
}

static inline void deliver(const reader *in, const void *packet, size_t bytes)
{
    if (OPAL_LIKELY(in->peer))
        opal_peer_events.deliver(in->peer, packet, bytes);
    else
        deliver_by_name(in->name, packet, bytes);
}

static shm_cell *cell_of(const reader *in, shm_cell_place place, size_t bytes)
{
    if (place.lent && !in->attachment)
        damaged();
    return checked_cell(place.lent ? &in->attachment->segment : &shm_own, place.offset, bytes);
}

static inline void free_cell(const reader *in, shm_cell *cell, shm_cell_place place)
{
    shm_cell_free(cell);
    made_room |= !place.lent;
    if (in->attachment && place.warm_bit < SHM_CLASSES * SHM_WARM_BITS) {
        _Atomic uint64_t *warm = &in->attachment->warm[!place.lent];
        uint64_t bits = atomic_load_explicit(warm, memory_order_relaxed);
        atomic_store_explicit(warm, bits | UINT64_C(1) << place.warm_bit, memory_order_relaxed);
    }
}

static OPAL_NOINLINE void take_from_cell(reader *in, shm_cell_place place, size_t bytes)
{
    shm_cell *cell = cell_of(in, place, bytes);
    prefetch_packet(cell, bytes);
    deliver(in, cell + 1, bytes);
    free_cell(in, cell, place);
}

/* A writer that lacks room spins on the ring's count, so each store must take its cache line back
 * from the writer's core. That is why room is returned in batches. */
static inline void free_slot(reader *in)
{
    if (++in->end.count - in->end.taken >= RETURNED_SLOTS) {
        shm_ring_return_room(&in->end);
        made_room = true;
    }
}

static inline size_t take_from_ring(reader *in)
{
    const shm_slot *slot = shm_ring_slot(&in->end);
    size_t bytes = slot->bytes;
    if (bytes > SHM_INLINE)
        take_from_cell(in, slot->cell, bytes);
    else
        deliver(in, slot->data, bytes);
    free_slot(in);
    return bytes;
}

/* As many packets as have posted receives, and at least as many as there are rings, to spread the
 * cost of polling them all. A packet taken before its receive is posted is copied twice. */
static int awaited_packets(void)
{
    size_t awaited = opal_peer_events.awaited();
    return (int)OPAL_MIN(OPAL_MAX(awaited, (size_t)OPAL_MAX(reader_count, 1)), BATCH);
}

/* A wait takes one packet in a turn, unless they come in a stream. Polling the slot after the last
 * packet pulls its cache line from the writer, which is about to fill it, and that delays both. */
static OPAL_NOINLINE int poll_ring(reader *in)
{
    bool brief = opal_turn_is_brief;
    int most = BATCH, count = 0;
    if (brief)
        most = in->run < STREAM ? 1 : awaited_packets();
    size_t bytes = 0;
    do
        bytes += take_from_ring(in);
    while (++count < most && (!brief || bytes < BRIEF_BYTES) && shm_ring_has_packet(&in->end));
    in->run = count == 1 && most > 1 ? 0 : OPAL_MIN(in->run + count, STREAM);
    return count;
}

/* A writer that has not been shut out may go on, so this stops after one lap. */
static int empty_ring(reader *in)
{
    int count = 0;
    for (; (uint32_t)count <= in->end.mask && shm_ring_has_packet(&in->end); count++)
        take_from_ring(in);
    return count;
}

static void share_attachment(reader *in, const shm_link *link)
{
    if (in->attachment || !link->attachment || attachment_count >= shm_most_pools)
        return;
    in->attachment = link->attachment;
    in->attachment->references++;
    attachment_count++;
    in->end.ring->readable = link->address.cookie;
}

void shm_share_attachment(const shm_link *link)
{
    reader *in = reader_of(link->peer->name);
    if (in)
        share_attachment(in, link);
}

static OPAL_COLD void open_ring(opal_peer *peer, int index)
{
    if (index >= shm_own.ring_count || reader_count == shm_own.ring_count)
        damaged();
    reader *in = &readers[reader_count++];
    *in = (reader){.end = shm_segment_ring(&shm_own, index, shm_own.header->ring_holders[index]),
                   .peer = peer,
                   .name = peer->name,
                   .index = index,
                   .is_new = true};
    shm_ring_start(&in->end);
    if (peer->transport == &shm_ops)
        share_attachment(in, peer->link);
}

/* Its writer must be unable to write more. Returns how many packets it still had. */
static OPAL_COLD int close_ring(reader *in)
{
    int count = empty_ring(in);
    shm_ring_release(&in->end, &shm_own.header->ring_holders[in->index]);
    attachment_count -= in->attachment != NULL;
    shm_attachment_release(in->attachment);
    *in = readers[--reader_count];
    return count;
}

static OPAL_COLD int sweep(void)
{
    int count = 0;
    for (int i = reader_count - 1; i >= 0; i--) {
        reader *in = &readers[i];
        bool is_cold = !in->is_new && in->end.count - in->swept_count <= packets / COLD_SHARE;
        in->swept_count = in->end.count;
        in->is_new = false;
        if (is_cold && shm_ring_revoke(&in->end))
            count += close_ring(in);
    }
    turns = packets = 0;
    return count;
}

/* The queue */

static bool queue_has_packet(void)
{
    if (!oldest && !shm_queue_is_empty(&shm_own.header->queue))
        oldest = shm_queue_take(&shm_own.header->queue, shm_own.header,
                                shm_own.bytes - sizeof(shm_cell));
    return oldest;
}

static size_t take_from_queue(void)
{
    size_t bytes = checked_cell(&shm_own, oldest, 0)->bytes;
    shm_cell *cell = checked_cell(&shm_own, oldest, bytes);
    prefetch_packet(cell, bytes);
    oldest = shm_cell_next(cell);
    int notice = cell->notice;
    opal_peer *peer = opal_peer_get((opal_name){.job = cell->job, .rank = cell->rank});
    /* A writer that uses the queue has left its ring, which holds its earlier packets. */
    reader *in = reader_of(peer->name);
    if (OPAL_UNLIKELY(in))
        close_ring(in);
    if (notice != SHM_DISCONNECTED)
        opal_peer_events.deliver(peer, cell + 1, bytes);
    shm_cell_free(cell);
    made_room = true;
    if (OPAL_UNLIKELY(notice < SHM_RINGS))
        open_ring(peer, notice);
    opal_peer_release(peer); /* in a poller this never frees it at once */
    if (OPAL_UNLIKELY(notice == SHM_DISCONNECTED))
        opal_peer_dismiss(peer);
    return bytes;
}

static int cell_count(void)
{
    uint32_t count = 0;
    for (int size_class = 0; size_class < SHM_CLASSES; size_class++)
        count += shm_own.classes[size_class].count;
    return (int)count;
}

/* A turn that is not brief takes all that had come before it. */
static OPAL_NOINLINE int poll_queue(bool brief)
{
    int most = brief ? awaited_packets() : cell_count(), count = 0;
    for (size_t bytes = 0; count < most && (!brief || bytes < BRIEF_BYTES) && queue_has_packet();
         count++)
        bytes += take_from_queue();
    return count;
}

int shm_poll_packets(void)
{
    int count = 0;
    if (oldest || !shm_queue_is_empty(&shm_own.header->queue))
        count = poll_queue(opal_turn_is_brief);
    for (reader *in = readers, *end = in + reader_count; in < end; in++) {
        if (shm_ring_has_packet(&in->end))
            count += poll_ring(in);
        else
            in->run = 0;
    }
    if (OPAL_UNLIKELY(++turns >= TURNS_PER_SWEEP || (packets += count) >= PACKETS_PER_SWEEP))
        count += sweep();
    if (made_room)
        wake_writers();
    return count;
}

/* Polling in shared mode. Each function returns false if its packet needs the exclusive lock. */

static bool take_from_ring_shared(reader *in)
{
    const shm_slot *slot = shm_ring_slot(&in->end);
    size_t bytes = slot->bytes;
    shm_cell_place place = slot->cell;
    shm_cell *cell = bytes > SHM_INLINE ? cell_of(in, place, bytes) : NULL;
    const void *packet = cell ? (const void *)(cell + 1) : slot->data;
    if (!in->peer || !opal_peer_events.deliver_shared(in->peer, packet, bytes))
        return false;
    if (cell)
        free_cell(in, cell, place);
    free_slot(in);
    return true;
}

static bool take_from_queue_shared(void)
{
    size_t bytes = checked_cell(&shm_own, oldest, 0)->bytes;
    shm_cell *cell = checked_cell(&shm_own, oldest, bytes);
    opal_name name = {.job = cell->job, .rank = cell->rank};
    bool in_job = name.job == opal_process.job && name.rank < (uint64_t)opal_process.size;
    opal_peer *peer = in_job ? opal_job_peers[name.rank] : NULL;
    if (!peer || cell->notice != SHM_NO_NOTICE || reader_of(name) ||
        !opal_peer_events.deliver_shared(peer, cell + 1, bytes))
        return false;
    oldest = shm_cell_next(cell);
    shm_cell_free(cell);
    made_room = true;
    return true;
}

int shm_poll_packets_shared(void)
{
    if (reader_count && (++turns >= TURNS_PER_SWEEP || packets >= PACKETS_PER_SWEEP))
        return OPAL_NEEDS_EXCLUSIVE;
    int count = 0;
    bool ok = true;
    for (; ok && count < BATCH && queue_has_packet(); count++)
        ok = take_from_queue_shared();
    for (reader *in = readers; ok && in < readers + reader_count; in++)
        for (int most = count + BATCH; ok && count < most && shm_ring_has_packet(&in->end); count++)
            ok = take_from_ring_shared(in);
    packets += count;
    if (made_room)
        wake_writers();
    return ok ? count : OPAL_NEEDS_EXCLUSIVE;
}

/* Peers that end */

static void take_all(void)
{
    poll_queue(false);
    for (int i = 0; i < reader_count; i++)
        empty_ring(&readers[i]);
}

/* Whether a process died while it held this cell or ring. It may have published a packet there just
 * before, so we take all packets before we trust the word. */
static bool is_abandoned(_Atomic uint64_t *holder)
{
    opal_address address = shm_oob_address(*holder);
    if (!address.id || opal_oob_alive(&address))
        return false;
    take_all();
    return *holder == address.id;
}

static void reclaim_ring(int index)
{
    for (int i = 0; i < reader_count; i++)
        if (readers[i].index == index) {
            close_ring(&readers[i]);
            return;
        }
    shm_own.header->ring_holders[index] = 0; /* it had yet to tell us */
}

/* A peer that is only presumed dead may go on writing, so we reclaim only from the dead. */
static void reclaim(void)
{
    for (int index = 0; index < shm_own.ring_count; index++)
        if (is_abandoned(&shm_own.header->ring_holders[index]))
            reclaim_ring(index);
    for (int size_class = 0; size_class < SHM_CLASSES; size_class++)
        for (uint32_t index = 0; index < shm_own.classes[size_class].count; index++) {
            uint32_t offset = shm_cell_offset(&shm_own, size_class, index);
            shm_cell *cell = shm_cell_at(shm_own.header, offset);
            if (is_abandoned(&cell->holder))
                shm_cell_free(cell);
        }
    wake_writers();
}

static void reclaim_again(void *context, int events)
{
    opal_watch_set(reclaim_timer, 0, 0);
    reclaim();
    opal_wake_threads();
}

/* A launcher may report a death before the kernel has closed the process's sockets. */
void shm_drain(opal_peer *peer)
{
    take_all();
    reclaim();
    if (!reclaim_timer)
        reclaim_timer = opal_watch_new(-1, reclaim_again, NULL);
    opal_watch_set(reclaim_timer, 0, RECLAIM_AGAIN_AFTER);
}

/* Drops a ring's packets, and returns the cells that its writer has lent. */
static void discard_packets(reader *in)
{
    for (; shm_ring_has_packet(&in->end); in->end.count++) {
        const shm_slot *slot = shm_ring_slot(&in->end);
        if (slot->bytes > SHM_INLINE)
            shm_cell_free(cell_of(in, slot->cell, 0));
    }
}

void shm_forget(opal_peer *peer)
{
    reader *in = reader_of(peer->name);
    if (!in)
        return;
    in->peer = NULL;
    if (shm_ring_revoke(&in->end)) {
        discard_packets(in);
        close_ring(in);
        wake_writers();
    }
}

void shm_stop_receiving(void)
{
    shm_own.header->closed = true;
    for (reader *in = readers; in < readers + reader_count; in++) {
        shm_ring_revoke(&in->end);
        discard_packets(in);
        shm_attachment_release(in->attachment);
    }
    reader_count = attachment_count = 0;
    oldest = 0;
    opal_watch_free(reclaim_timer);
    reclaim_timer = NULL;
    wake_writers();
}

/* The sending ends of rings. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/transport/shm/shm.h"
#include "opal/framework/pm.h"
#include "opal/util/message.h"
#include "opal/util/writer.h"

enum {
    SMALLEST_RING = 32 * OPAL_KIB,
    LARGEST_RING = 256 * OPAL_KIB,
    ALL_RINGS = 2 * OPAL_MIB, /* what a rank aims to spend if it talks to the whole host */
    BYTES_PER_SLOT = 512,
    AHEAD = 8, /* prefetch this many slots ahead: consumed by the receiver, and not yet polled */
    FRAGMENT = 8 * OPAL_KIB,
    LEAST_FRAGMENT = SMALLEST_RING / 8,
    ROOMY = 4, /* times the eager limit */
    WARMING_STEP = 512,
    LONGEST_PACKET = 64 * OPAL_KIB,
};

static opal_list links = OPAL_LIST_INIT(links);

/* Packets for a receiver that is gone are written here. */
static _Alignas(OPAL_CACHE_LINE) char waste[LONGEST_PACKET];

/* The room after the latest long packet. It is only prefetched, so the ring may be gone. */
static struct {
    uintptr_t data;
    uint32_t at, mask;
} next_room;
uint32_t shm_cold_bytes;

static uint32_t data_bytes(void)
{
    int64_t wanted = shm_ring_size;
    if (!wanted)
        wanted = OPAL_MIN(ALL_RINGS / OPAL_MAX(opal_process.local_size, 1), LARGEST_RING);
    uint32_t bytes = SMALLEST_RING;
    while (bytes < wanted)
        bytes *= 2;
    return bytes;
}

opal_verdict shm_connect(opal_peer *peer, const void *address, size_t bytes)
{
    if (bytes != sizeof(shm_address))
        return opal_unavailable("It runs another version of Sonde MPI.");
    shm_link *link = peer->link = opal_alloc(1, sizeof *link);
    memcpy(&link->address, address, bytes);
    link->end.other = opal_peer_endpoint(peer)->oob;
    link->end.data_bytes = data_bytes();
    opal_list_init(&link->registering);
    opal_list_append(&links, &link->all);
    return opal_available();
}

static size_t longest_packet(const shm_link *link)
{
    return OPAL_MIN(link->end.data_bytes / 4, LONGEST_PACKET);
}

void shm_limits(const opal_peer *peer, opal_link_limits *limits)
{
    limits->packet = longest_packet(peer->link);
    limits->fragment = OPAL_MIN(FRAGMENT, limits->packet / 2);
    limits->eager = shm_eager_limit;
}

static void abandon_ring(shm_link *link)
{
    if (link->end.ring)
        link->end.ring->abandoned = true;
    opal_segment_detach(&link->end.segment);
    link->end.ring = NULL;
    link->pool = NULL;
}

void shm_stop_using(const shm_pool *pool)
{
    OPAL_LIST_EACH (link, &links, shm_link, all)
        if (link->pool == pool)
            link->pool = NULL;
}

void shm_disconnect(opal_peer *peer)
{
    shm_link *link = peer->link;
    shm_inbox *inbox = shm_inbox_of(peer);
    if (inbox && inbox->pending)
        shm_finish_read(inbox, true);
    abandon_ring(link);
    opal_list_remove(&link->all);
    opal_list_remove(&link->registering);
    free(link);
}

static void offer_ring(shm_link *link)
{
    uint32_t bytes = link->end.data_bytes;
    shm_offer offer = {.sender = opal_self->name,
                       .cookie = link->address.cookie,
                       .slot_count = bytes / BYTES_PER_SLOT,
                       .data_bytes = bytes};
    int fd = opal_segment_create(&link->end.segment, shm_ring_bytes(offer.slot_count, bytes));
    if (fd < 0)
        opal_fatal("cannot get shared memory for its messages: %s.", strerror(-fd));
    shm_end_start(&link->end, &offer);
    link->packets_taken = link->bytes_taken = 0;
    int error = opal_oob_send(&link->end.other, OPAL_OOB_RING, &offer, sizeof offer, fd);
    close(fd);
    if (error == EACCES)
        opal_fatal("cannot share memory with a process of another user.");
    if (error) {
        link->gone = true;
        abandon_ring(link);
    }
}

/* Returns whether the link has a ring that somebody reads. */
static OPAL_COLD bool renew_ring(shm_link *link)
{
    link->gone |= link->end.ring && link->end.ring->reader == SHM_CLOSED;
    abandon_ring(link);
    if (!link->gone)
        offer_ring(link);
    return link->end.ring;
}

static bool has_slot(const shm_link *link)
{
    return link->end.packets - link->packets_taken < link->end.slot_count;
}

static bool fits(const shm_link *link, uint32_t bytes_after)
{
    return has_slot(link) && bytes_after - link->bytes_taken <= link->end.data_bytes;
}

static void see_what_was_taken(shm_link *link)
{
    /* These pair with the releases in return_room(), after which the room may be reused. */
    link->packets_taken =
        atomic_load_explicit(&link->end.ring->packets_taken, memory_order_acquire);
    link->bytes_taken = atomic_load_explicit(&link->end.ring->bytes_taken, memory_order_acquire);
}

static OPAL_NOINLINE bool fits_now(shm_link *link, uint32_t bytes_after)
{
    see_what_was_taken(link);
    bool was_starved = link->starved;
    link->starved = !fits(link, bytes_after);
    if (link->starved && !was_starved)
        opal_wake_threads(); /* so that a sleeper asks to be woken for room too */
    return !link->starved;
}

/* Each packet has a header and is padded, and the gap at the ring's end may be a packet long. */
static bool fits_whole(const shm_link *link, size_t bytes)
{
    size_t overhead = (bytes / LEAST_FRAGMENT + 1) * 2 * OPAL_CACHE_LINE + longest_packet(link);
    return fits(link, link->end.bytes + bytes + overhead) &&
           link->end.packets - link->packets_taken < link->end.slot_count / 2;
}

bool shm_has_room(opal_peer *peer, size_t bytes)
{
    shm_link *link = peer->link;
    if (!link->end.ring || bytes > ROOMY * (size_t)shm_eager_limit)
        return false;
    if (!fits_whole(link, bytes))
        see_what_was_taken(link);
    return fits_whole(link, bytes);
}

static bool is_read(const shm_end *end)
{
    /* Whether the receiver still reads the ring. Relaxed, since a stale answer only loses packets
     * that nobody would have read. */
    return end->ring && !atomic_load_explicit(&end->ring->reader, memory_order_relaxed);
}

static bool has_shuttle(const shm_link *link)
{
    return link->pool && link->pool->has_shuttle;
}

static void *inline_room(const shm_link *link)
{
    return (has_shuttle(link) ? link->pool->shuttle : shm_next_slot(&link->end))->data;
}

static OPAL_NOINLINE void *find_room(opal_peer *peer, size_t bytes)
{
    shm_link *link = peer->link;
    if (OPAL_UNLIKELY(!is_read(&link->end)) && !renew_ring(link))
        return waste;
    uint32_t after = link->end.bytes;
    char *room = bytes > SHM_INLINE ? shm_next_data(&link->end, bytes, &after) : NULL;
    bool new_lap = (after ^ link->end.bytes) >= link->end.data_bytes || !has_slot(link);
    if (!link->pool && new_lap && !link->starved)
        shm_seek_pool(peer, longest_packet(link));
    peer->warm_room = link->in_block = room && link->pool && shm_find_block(link->pool, bytes);
    if (link->in_block) {
        room = shm_block(link->pool, link->pool->stack[link->pool->held - 1].block);
        after = link->end.bytes;
    }
    if (!fits(link, after) && !fits_now(link, after))
        return NULL;
    /* The receiver holds the slot's cache line, because it polls it. Prefetching it now overlaps
     * that miss with the copy; otherwise the publishing store would stall on it after the payload's
     * stores. During a longer copy the receiver would only take the line back. */
    if (room && bytes <= FRAGMENT)
        opal_prefetch_for_writing(shm_next_slot(&link->end));
    return room ? room : inline_room(link);
}

void *shm_reserve(opal_peer *peer, size_t bytes)
{
    const shm_link *link = peer->link;
    if (OPAL_LIKELY(bytes <= SHM_INLINE && is_read(&link->end) && has_slot(link)))
        return inline_room(link);
    return find_room(peer, bytes);
}

/* Consumes the reserved room, and returns the value for the slot's `block`. */
static uint32_t use_room(shm_link *link, size_t bytes)
{
    if (link->in_block) {
        shm_pooled->value += bytes;
        OPAL_ASSERT(link->pool->held > 0 && bytes <= link->pool->block_bytes);
        return link->pool->stack[--link->pool->held].block;
    }
    shm_end *end = &link->end;
    shm_next_data(end, bytes, &end->bytes);
    OPAL_ASSERT(fits(link, end->bytes));
    next_room.data = (uintptr_t)end->data;
    next_room.at = end->bytes;
    next_room.mask = end->data_bytes - 1;
    shm_cold_bytes = OPAL_MIN(shm_cold_bytes + bytes, end->data_bytes / 8);
    /* Prefetch the next packet's first cache line, which the receiver may still hold. Its header is
     * written with plain stores whatever the copy kernel, and a miss there would stall the stores
     * behind it. */
    opal_prefetch_for_writing(end->data + (next_room.at & next_room.mask));
    return SHM_BLOCKS;
}

OPAL_INLINE void publish(shm_end *end, size_t bytes)
{
    shm_slot *slot = shm_next_slot(end);
    slot->bytes = bytes;
    /* Pairs with the acquire in has_packet(). */
    atomic_store_explicit(&slot->number, ++end->packets, memory_order_release);
    if (opal_prefetch_wins_lines)
        opal_prefetch_for_writing(shm_slot_at(end, end->packets + AHEAD));
    shm_sent->value += bytes;
    shm_wake(end, &end->ring->receiver_asleep);
}

static OPAL_NOINLINE void commit_long(shm_link *link, size_t bytes)
{
    shm_next_slot(&link->end)->block = use_room(link, bytes);
    publish(&link->end, bytes);
}

static void pass_shuttle(shm_link *link, size_t bytes)
{
    shm_pool *pool = link->pool;
    pool->shuttle->bytes = bytes;
    /* Pairs with the acquire in shuttle_is_next(). */
    atomic_store_explicit(&pool->shuttle->number, 2 * link->end.packets + pool->side,
                          memory_order_release);
    pool->has_shuttle = false;
    shm_sent->value += bytes;
    shm_pooled->value += bytes;
    shm_wake(&link->end, &link->end.ring->receiver_asleep);
}

void shm_commit(opal_peer *peer, size_t bytes)
{
    shm_link *link = peer->link;
    if (OPAL_UNLIKELY(!link->end.ring))
        return;
    OPAL_ASSERT(has_slot(link) && bytes <= longest_packet(link));
    if (bytes > SHM_INLINE)
        commit_long(link, bytes);
    else if (has_shuttle(link))
        pass_shuttle(link, bytes);
    else
        publish(&link->end, bytes);
}

void shm_warm_ring(void)
{
    if (!opal_writer_warms)
        shm_cold_bytes = 0;
    uint32_t step = OPAL_MIN(shm_cold_bytes, WARMING_STEP);
    for (uint32_t done = 0; done < step; done += OPAL_CACHE_LINE, next_room.at += OPAL_CACHE_LINE)
        opal_prefetch_for_writing((void *)(next_room.data + (next_room.at & next_room.mask)));
    shm_cold_bytes -= step;
}

bool shm_arm_links(bool sleeping)
{
    bool starved = false;
    OPAL_LIST_EACH (link, &links, shm_link, all) {
        if (!link->end.ring || !(link->starved || link->registered))
            continue;
        link->end.ring->sender_asleep = sleeping;
        starved |= link->starved;
        if (sleeping && link->starved && !opal_oob_alive(&link->end.other))
            link->end.ring->reader = SHM_CLOSED;
    }
    return starved;
}

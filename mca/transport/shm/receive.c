/* The receiving ends of rings. */
#include <stdlib.h>
#include <string.h>

#include "mca/transport/shm/shm.h"
#include "opal/util/copy.h"
#include "opal/util/message.h"

enum {
    BATCH = 64,                 /* packets from one peer in a turn */
    BRIEF_BYTES = 8 * OPAL_KIB, /* the most bytes from one peer in a brief turn */
    STREAM = 8,                 /* packets in a row, after which more are likely */
    RETURNED_SLOTS = 16, /* room is returned in such steps: at most 1/4 of the smallest ring */
    RETURNED_BYTES = 4 * OPAL_KIB,
    PREFETCH = 1024 + OPAL_CACHE_LINE,
};

/* One array, so that an idle turn reads it straight through. It changes only when a ring is
 * offered, in forget() and at the close, so it does not move while a packet is delivered. */
static shm_inbox *inboxes;
static int inbox_count;

shm_inbox *shm_inbox_of(const opal_peer *peer)
{
    for (int i = 0; i < inbox_count; i++)
        if (inboxes[i].peer == peer)
            return &inboxes[i];
    return NULL;
}

static bool has_packet(const shm_end *end)
{
    /* Pairs with the release in shm_commit(). */
    return atomic_load_explicit(&shm_next_slot(end)->number, memory_order_acquire) ==
           end->packets + 1;
}

/* Call this after has_packet(): the sender may have passed the shuttle just before the packet that
 * has_packet() saw, and the shuttle must then be delivered first. */
static bool shuttle_is_next(const shm_inbox *inbox)
{
    const shm_pool *pool = inbox->pool;
    /* Pairs with the release in pass_shuttle(). */
    return pool && !pool->has_shuttle &&
           atomic_load_explicit(&pool->shuttle->number, memory_order_acquire) ==
               2 * inbox->end.packets + !pool->side;
}

static bool has_mail(const shm_inbox *inbox)
{
    return has_packet(&inbox->end) || shuttle_is_next(inbox);
}

static void take_shuttle(shm_inbox *inbox)
{
    const shm_slot *shuttle = inbox->pool->shuttle;
    opal_peer_events.deliver(inbox->peer, shuttle->data, OPAL_MIN(shuttle->bytes, SHM_INLINE));
    inbox->pool->has_shuttle = true;
}

static OPAL_NOINLINE void take_long_packet(shm_inbox *inbox, size_t bytes, uint32_t block)
{
    shm_end *end = &inbox->end;
    shm_pool *pool = inbox->pool;
    bool pooled = block < SHM_BLOCKS;
    if (pooled ? !pool || bytes > pool->block_bytes || pool->held == SHM_BLOCKS
               : bytes > end->data_bytes / 2)
        opal_fatal("finds its shared memory damaged. A stray write is the usual cause.");
    const char *packet = pooled ? shm_block(pool, block) : shm_next_data(end, bytes, &end->bytes);
    for (size_t at = 0; at < OPAL_MIN(bytes, PREFETCH); at += OPAL_CACHE_LINE)
        __builtin_prefetch(packet + at);
    opal_peer_events.deliver(inbox->peer, packet, bytes);
    if (pooled)
        pool->stack[pool->held++] = (shm_held){block, shm_pages(bytes)};
}

/* A sender that lacks room spins on the counts, so each store must take their cache line back from
 * the sender's core. That is why they are updated only in batches. */
static void return_room(shm_inbox *inbox)
{
    shm_end *end = &inbox->end;
    OPAL_ASSERT(end->packets - inbox->returned <= RETURNED_SLOTS);
    /* On a CPU where a prefetch does not regain a line that another core has read, we write to the
     * slots that we have consumed. That invalidates the sender's shared copies, so its next
     * prefetch gets each line in exclusive state, and its store does not stall. */
    if (!opal_prefetch_wins_lines && inbox->run >= STREAM)
        for (uint32_t packet = inbox->returned; packet != end->packets; packet++)
            shm_slot_at(end, packet)->bytes = 0;
    inbox->returned = end->packets;
    /* Both pair with the acquire in see_what_was_taken(). */
    atomic_store_explicit(&end->ring->bytes_taken, end->bytes, memory_order_release);
    atomic_store_explicit(&end->ring->packets_taken, end->packets, memory_order_release);
}

static size_t take_packet(shm_inbox *inbox)
{
    shm_end *end = &inbox->end;
    const shm_slot *slot = shm_next_slot(end);
    size_t bytes = slot->bytes;
    uint32_t before = end->bytes;
    if (bytes > SHM_INLINE)
        take_long_packet(inbox, bytes, slot->block);
    else
        opal_peer_events.deliver(inbox->peer, slot->data, bytes);
    if (++end->packets % RETURNED_SLOTS == 0 || (before ^ end->bytes) >= RETURNED_BYTES)
        return_room(inbox);
    return bytes;
}

/* How many packets a wait takes from an inbox in one turn: normally one. Polling the slot after the
 * last packet pulls its cache line from the sender, which is about to write it, and that delays
 * both ranks. Also, a packet taken before its receive is posted is unexpected, and is copied twice.
 * From a stream, a turn takes as many as have posted receives, and at least as many as there are
 * inboxes, to spread the cost of polling them all. */
static int brief_batch(const shm_inbox *inbox)
{
    if (inbox->run < STREAM)
        return 1;
    size_t awaited = opal_peer_events.awaited();
    return (int)OPAL_MIN(OPAL_MAX(awaited, (size_t)inbox_count), BATCH);
}

static OPAL_NOINLINE int drain(shm_inbox *inbox)
{
    bool brief = opal_turn_is_brief;
    int count = 0, most = brief ? brief_batch(inbox) : BATCH;
    for (size_t bytes = 0; count < most && (!brief || bytes < BRIEF_BYTES); count++) {
        bool in_ring = has_packet(&inbox->end);
        if (shuttle_is_next(inbox))
            take_shuttle(inbox);
        else if (in_ring)
            bytes += take_packet(inbox);
        else
            break;
    }
    inbox->run = count == 1 && most > 1 ? 0 : OPAL_MIN(inbox->run + count, STREAM);
    shm_wake(&inbox->end, &inbox->end.ring->sender_asleep);
    return count;
}

static void remove_inbox(shm_inbox *inbox, shm_reader why)
{
    OPAL_ASSERT(inbox >= inboxes && inbox < inboxes + inbox_count);
    if (inbox->pending)
        shm_finish_read(inbox, true);
    inbox->end.ring->reader = why;
    shm_wake(&inbox->end, &inbox->end.ring->sender_asleep);
    opal_segment_detach(&inbox->end.segment);
    shm_drop_pool(inbox);
    *inbox = inboxes[--inbox_count];
}

/* Unmaps the empty rings that their senders have abandoned. */
static void sweep(void)
{
    for (int i = inbox_count - 1; i >= 0; i--)
        if (inboxes[i].end.ring->abandoned && !has_mail(&inboxes[i]) && !inboxes[i].pending) {
            opal_peer_dismiss(inboxes[i].peer);
            remove_inbox(&inboxes[i], SHM_FORGOT_US);
        }
}

int shm_poll_inboxes(void)
{
    int events = 0;
    for (shm_inbox *inbox = inboxes, *last = inbox + inbox_count; inbox < last; inbox++) {
        if (has_mail(inbox))
            events += drain(inbox);
        else
            inbox->run = 0;
        if (OPAL_UNLIKELY(inbox->pending))
            events += shm_finish_read(inbox, false);
    }
    return events;
}

void shm_arm_inboxes(bool sleeping)
{
    for (int i = 0; i < inbox_count; i++)
        inboxes[i].end.ring->receiver_asleep = sleeping;
}

static bool is_power_of_two(uint32_t number)
{
    return number && !(number & (number - 1));
}

void shm_read_offer(opal_oob_message *message)
{
    shm_offer offer;
    if (message->bytes != sizeof offer || message->fd < 0)
        return;
    memcpy(&offer, message->data, sizeof offer);
    shm_inbox inbox = {.end.other = message->from};
    int error = opal_segment_attach(&inbox.end.segment, message->fd);
    if (error)
        opal_fatal("cannot map a peer's shared memory: %s.", strerror(error));
    bool sound = is_power_of_two(offer.slot_count) && is_power_of_two(offer.data_bytes) &&
                 inbox.end.segment.bytes >= shm_ring_bytes(offer.slot_count, offer.data_bytes);
    if (sound)
        shm_end_start(&inbox.end, &offer);
    if (!sound || offer.cookie != shm_self.cookie) {
        if (sound)
            inbox.end.ring->reader = SHM_CLOSED;
        opal_segment_detach(&inbox.end.segment);
        return;
    }

    inbox.peer = opal_peer_get(offer.sender);
    shm_inbox *old = shm_inbox_of(inbox.peer);
    if (old) {
        while (drain(old))
            continue;
        remove_inbox(old, SHM_FORGOT_US);
    }
    sweep();
    inboxes = opal_resize(inboxes, inbox_count + 1, sizeof *inboxes);
    inboxes[inbox_count++] = inbox;
    opal_peer_release(inbox.peer);
}

/* A peer that is only presumed dead may go on writing, so stop after one ring's worth of
 * packets. */
void shm_drain(opal_peer *peer)
{
    shm_inbox *inbox = shm_inbox_of(peer);
    for (uint32_t taken = 0; inbox && has_mail(inbox) && taken <= inbox->end.slot_count;)
        taken += drain(inbox);
}

void shm_forget(opal_peer *peer)
{
    shm_inbox *inbox = shm_inbox_of(peer);
    if (inbox)
        remove_inbox(inbox, SHM_FORGOT_US);
}

void shm_close_inboxes(void)
{
    while (inbox_count)
        remove_inbox(inboxes, SHM_CLOSED);
    free(inboxes);
    inboxes = NULL;
}

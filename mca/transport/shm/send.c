/* Writes packets to a peer's segment. */
#include "mca/transport/shm/shm.h"

enum {
    HOT_AFTER = 16, /* packets through the queue between searches for a free ring */
    SLOTS_AHEAD = 8,
    SLOTS_JUST_AHEAD = 2,
    SHORT_COPY = 8 * OPAL_KIB,
    CELLS_AHEAD = 4,
    COLD_MARGIN = 3,
};

/* Cells */

/* How many cells of a class a pair may pass back and forth. The others only ever carry packets to
 * their segment's owner, so a peer that computes cannot hold up a third process. */
static uint32_t passable_cells(const shm_segment *segment, int size_class)
{
    uint32_t count = segment->classes[size_class].count;
    return OPAL_MIN(count - count / 4, SHM_WARM_BITS);
}

/* The peer's segment first, and then our own if the peer can read it. */
static int warm_segments(const shm_link *link)
{
    /* Relaxed, since it publishes nothing. */
    uint64_t readable = atomic_load_explicit(&link->ring.ring->readable, memory_order_relaxed);
    return readable == shm_self.cookie ? 2 : 1;
}

static uint64_t warm_cells(const shm_link *link, bool lent)
{
    return atomic_load_explicit(&link->attachment->warm[lent], memory_order_relaxed);
}

static uint64_t bits_of_class(int size_class)
{
    return ((UINT64_C(1) << SHM_WARM_BITS) - 1) << size_class * SHM_WARM_BITS;
}

static shm_cell *claim_warm_cell(shm_link *link, int size_class)
{
    for (int lent = 0; lent < warm_segments(link); lent++) {
        const shm_segment *segment = lent ? &shm_own : &link->attachment->segment;
        for (uint64_t warm; (warm = warm_cells(link, lent)) & bits_of_class(size_class);) {
            int bit = __builtin_ctzll(warm & bits_of_class(size_class));
            atomic_store_explicit(&link->attachment->warm[lent], warm & ~(UINT64_C(1) << bit),
                                  memory_order_relaxed);
            if ((uint32_t)bit % SHM_WARM_BITS >= passable_cells(segment, size_class))
                continue;
            uint32_t offset = shm_cell_offset(segment, size_class, bit % SHM_WARM_BITS);
            shm_cell *cell = shm_cell_at(segment->header, offset);
            /* The holder is the process whose death would leave the cell taken. */
            if (shm_cell_claim(cell, lent ? link->id : shm_id)) {
                link->reserved = (shm_cell_place){.offset = offset, .warm_bit = bit, .lent = lent};
                return cell;
            }
        }
    }
    return NULL;
}

/* The reader holds the lines of the cells that follow, and a stream would stall on each. */
static void prefetch_cell(const shm_segment *segment, int size_class, uint32_t claimed,
                          size_t bytes)
{
    bool is_short = size_class < SHM_CLASSES - 2;
    uint32_t index = (claimed + (is_short ? CELLS_AHEAD : 1)) % segment->classes[size_class].count;
    const char *cell = (char *)segment->header + shm_cell_offset(segment, size_class, index);
    for (size_t at = 0; at < sizeof(shm_cell) + (is_short ? bytes : 0); at += OPAL_CACHE_LINE)
        opal_prefetch_for_writing(cell + at);
}

static shm_cell *claim_cell_of(shm_link *link, int size_class, size_t bytes)
{
    const shm_segment *segment = &link->attachment->segment;
    uint32_t count = segment->classes[size_class].count, index = link->cursors[size_class];
    for (uint32_t tried = 0; tried < count; tried++) {
        uint32_t offset = shm_cell_offset(segment, size_class, index);
        uint32_t next = index + 1 < count ? index + 1 : 0;
        if (shm_cell_claim(shm_cell_at(segment->header, offset), shm_id)) {
            bool passable = index < passable_cells(segment, size_class);
            link->reserved = (shm_cell_place){
                .offset = offset,
                .warm_bit = passable ? size_class * SHM_WARM_BITS + index : SHM_NO_WARM_BIT};
            link->cursors[size_class] = next;
            if (link->ring.ring)
                prefetch_cell(segment, size_class, index, bytes);
            return shm_cell_at(segment->header, offset);
        }
        index = next;
    }
    return NULL;
}

static shm_cell *claim_cell(shm_link *link, size_t bytes)
{
    int size_class = shm_class_for(bytes);
    shm_cell *cell = link->ring.ring ? claim_warm_cell(link, size_class) : NULL;
    link->peer->warm_room = cell;
    if (cell)
        link->warm_sent += bytes;
    /* A larger cell does too, but short packets leave the largest to the long ones. */
    int last = size_class < SHM_CLASSES - 2 ? SHM_CLASSES - 2 : SHM_CLASSES - 1;
    for (; !cell && size_class <= last; size_class++)
        cell = claim_cell_of(link, size_class, bytes);
    return cell;
}

/* An estimate, since other writers may take them first. One that is not hot leaves them most. */
bool shm_has_free_cells(shm_link *link, size_t bytes)
{
    if (!link->header)
        return false;
    const int largest = SHM_CLASSES - 1;
    int64_t needed = (int64_t)((bytes + SHM_LONGEST_PAYLOAD - 1) / SHM_LONGEST_PAYLOAD);
    if (!link->ring.ring)
        needed *= COLD_MARGIN;
    int64_t warm[2] = {0};
    for (int lent = 0; link->ring.ring && lent < warm_segments(link); lent++)
        warm[lent] = __builtin_popcountll(warm_cells(link, lent) & bits_of_class(largest));
    if (warm[0] + warm[1] >= needed)
        return true;
    const shm_segment *segment = &link->attachment->segment;
    needed -= warm[1];
    for (uint32_t index = segment->classes[largest].count; needed > 0 && index-- > 0;)
        needed -=
            shm_cell_is_free(shm_cell_at(link->header, shm_cell_offset(segment, largest, index)));
    return needed <= 0;
}

/* Reserving */

static bool is_open(const shm_link *link)
{
    /* Relaxed, since a stale answer only loses packets that nobody would have read. For a writer
     * that sleeps, shm_waiters_add() orders it. */
    return link->header && !atomic_load_explicit(&link->header->closed, memory_order_relaxed);
}

static void *note_room(shm_link *link, void *room)
{
    if (OPAL_UNLIKELY(link->starved == (room != NULL)))
        shm_set_starved(link, !room);
    return room;
}

static OPAL_NOINLINE void *reserve_in_queue(shm_link *link, size_t bytes)
{
    link->ring.ring = NULL;
    if (OPAL_UNLIKELY(!is_open(link)))
        return shm_reserve_held(link, bytes);
    shm_cell *cell = claim_cell(link, bytes);
    return note_room(link, cell ? cell + 1 : NULL);
}

static OPAL_NOINLINE void *reserve_in_ring(shm_link *link, size_t bytes)
{
    if (shm_ring_has_room(&link->ring)) {
        if (bytes <= SHM_INLINE)
            return note_room(link, shm_ring_slot(&link->ring)->data);
        shm_cell *cell = claim_cell(link, bytes);
        /* The reader holds the slot's cache line, because it polls it. Prefetching it now overlaps
         * that miss with the copy. During a longer copy the reader would take the line back. */
        if (cell && bytes <= SHORT_COPY)
            opal_prefetch_for_writing(shm_ring_slot(&link->ring));
        if (cell)
            return note_room(link, cell + 1);
    }
    shm_ring_leave(&link->ring);
    return is_open(link) ? note_room(link, NULL) : shm_reserve_held(link, bytes);
}

void *shm_reserve(opal_peer *peer, size_t bytes)
{
    shm_link *link = peer->link;
    OPAL_ASSERT(bytes <= SHM_LONGEST_PACKET);
    if (OPAL_UNLIKELY(!link->ring.ring || !shm_ring_enter(&link->ring)))
        return reserve_in_queue(link, bytes);
    if (OPAL_LIKELY(bytes <= SHM_INLINE && shm_ring_had_room(&link->ring)))
        return shm_ring_slot(&link->ring)->data;
    return reserve_in_ring(link, bytes);
}

/* It leaves a link that is closed or short of room to shm_reserve(). */
void *shm_reserve_shared(opal_peer *peer, size_t bytes)
{
    shm_link *link = peer->link;
    if (link->starved || !is_open(link))
        return NULL;
    if (link->ring.ring && !shm_ring_enter(&link->ring))
        link->ring.ring = NULL;
    bool has_room = !link->ring.ring || shm_ring_has_room(&link->ring);
    if (link->ring.ring && has_room && bytes <= SHM_INLINE)
        return shm_ring_slot(&link->ring)->data;
    shm_cell *cell = has_room ? claim_cell(link, bytes) : NULL;
    if (!cell && link->ring.ring)
        shm_ring_leave(&link->ring);
    return cell ? cell + 1 : NULL;
}

/* Committing */

static inline void wake_reader(const shm_link *link)
{
    if (OPAL_UNLIKELY(opal_sleep_flag_take(&link->header->asleep)))
        shm_wake(link->id);
}

/* Returns the notice for the packet that is our last in the queue if we get one. */
static OPAL_NOINLINE int seek_ring(shm_link *link)
{
    for (int index = 0; index < link->attachment->segment.ring_count; index++) {
        shm_ring_end end = shm_segment_ring(&link->attachment->segment, index, shm_id);
        if (shm_ring_acquire(&end, &link->header->ring_holders[index])) {
            link->ring = end;
            return index;
        }
    }
    return SHM_NO_NOTICE;
}

static void push(shm_link *link, size_t bytes, int notice)
{
    shm_cell *cell = shm_cell_at(link->header, link->reserved.offset);
    cell->bytes = bytes;
    cell->notice = notice;
    cell->job = opal_self->name.job;
    cell->rank = opal_self->name.rank;
    shm_queue_push(&link->header->queue, link->header, link->reserved.offset);
    wake_reader(link);
}

static OPAL_NOINLINE void commit_in_queue(shm_link *link, size_t bytes)
{
    if (OPAL_UNLIKELY(!link->header))
        return; /* it is held, or dropped */
    link->sent += bytes;
    push(link, bytes, ++link->queued % HOT_AFTER ? SHM_NO_NOTICE : seek_ring(link));
}

void shm_commit(opal_peer *peer, size_t bytes)
{
    shm_link *link = peer->link;
    shm_ring_end *end = &link->ring;
    if (OPAL_UNLIKELY(!end->ring)) {
        commit_in_queue(link, bytes);
        return;
    }
    OPAL_ASSERT(shm_ring_had_room(end));
    shm_slot *slot = shm_ring_slot(end);
    slot->bytes = bytes;
    if (bytes > SHM_INLINE)
        slot->cell = link->reserved;
    shm_ring_publish(end);
    shm_ring_leave(end);
    /* The fence that follows waits for the slot's line, so we fetch the next slots in advance. The
     * reader's hardware prefetcher takes some of them back, and so we fetch each twice. */
    opal_prefetch_for_writing(&end->slots[(end->count + SLOTS_JUST_AHEAD) & end->mask]);
    opal_prefetch_for_writing(&end->slots[(end->count + SLOTS_AHEAD) & end->mask]);
    link->sent += bytes;
    wake_reader(link);
}

/* It only lets the peer free its record of us early, so it is dropped if there is no room. */
void shm_send_disconnection(shm_link *link)
{
    link->ring.ring = NULL;
    if (is_open(link) && claim_cell(link, 0))
        push(link, 0, SHM_DISCONNECTED);
}

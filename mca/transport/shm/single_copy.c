/* Rendezvous messages in one copy, through the smsc framework. The receiver can always finish
 * alone, and a sender that is waiting anyway writes chunks from the other end. */
#include "mca/transport/shm/shm.h"
#include "opal/framework/smsc.h"
#include "opal/registry/registry.h"

enum {
    SHARE_FROM = 16 * OPAL_KIB,
    LONGEST_CHUNK = 2 * OPAL_MIB,
    WAKE_FROM = OPAL_MIB, /* a shorter copy is over before a sleeper could join it */
    PAGE = 4096,
};

opal_list shm_registering = OPAL_LIST_INIT(shm_registering);

/* The smsc operations, if we may use them on this peer. Reading its cookie proves that its pid
 * names the same process in our PID namespace. */
static const opal_smsc_ops *copier(shm_link *link)
{
    const opal_smsc_ops *smsc = opal_registry_ops(OPAL_SMSC);
    if (smsc && link->single_copy == SHM_UNTRIED) {
        const shm_address *peer = &link->address;
        uint64_t seen = 0;
        bool ok = smsc->read(peer->pid, &seen, peer->cookie_at, sizeof seen) == 0;
        link->single_copy = ok && seen == peer->cookie ? SHM_PERMITTED : SHM_REFUSED;
    }
    return link->single_copy == SHM_PERMITTED ? smsc : NULL;
}

bool shm_register(opal_peer *peer, const void *start, size_t bytes, opal_region *region)
{
    shm_link *link = peer->link;
    if (!opal_registry_ops(OPAL_SMSC) || (link->end.ring && link->end.ring->cannot_read)) {
        shm_fallbacks->value++;
        return false;
    }
    *region = (opal_region){.words = {(uintptr_t)start, bytes}};
    if (link->registered++ == 0)
        opal_list_append(&shm_registering, &link->registering);
    return true;
}

void shm_deregister(opal_peer *peer, const opal_region *region)
{
    shm_link *link = peer->link;
    if (link->registered > 0 && --link->registered == 0)
        opal_list_remove(&link->registering);
}

/* Relaxed, since shm_commit() publishes it. */
void shm_set_willing(opal_peer *peer, bool willing)
{
    shm_ring *ring = ((shm_link *)peer->link)->end.ring;
    if (ring && atomic_load_explicit(&ring->willing, memory_order_relaxed) != willing)
        atomic_store_explicit(&ring->willing, willing, memory_order_relaxed);
}

bool shm_is_willing(opal_peer *peer)
{
    const shm_inbox *inbox = shm_inbox_of(peer);
    return inbox && inbox->end.ring->willing;
}

static uint64_t offset_of(const shm_task *task, uint64_t index)
{
    return (task->backwards ? (task->bytes - 1) / task->chunk - index : index) * task->chunk;
}

/* The chunks [first, end). They share one word, so that both sides claim with one atomic step. */
typedef struct chunk_range {
    uint32_t first, end;
} chunk_range;

static uint64_t pack_range(chunk_range range)
{
    return (uint64_t)range.end << 32 | range.first;
}

static chunk_range unpack_range(uint64_t word)
{
    return (chunk_range){.first = (uint32_t)word, .end = word >> 32};
}

/* Takes the first or the last unclaimed chunk, and stores its offset. Until a claimed chunk is
 * reported, the rest of the task does not change. */
static bool claim(shm_task *task, bool last, uint64_t *offset)
{
    uint64_t word = task->unclaimed;
    chunk_range range;
    uint32_t claimed;
    do {
        range = unpack_range(word);
        if (range.first == range.end)
            return false;
        if (last)
            claimed = --range.end;
        else
            claimed = range.first++;
    } while (!atomic_compare_exchange_weak(&task->unclaimed, &word, pack_range(range)));
    *offset = offset_of(task, claimed);
    return true;
}

static bool is_open(shm_task *task)
{
    chunk_range range = unpack_range(task->unclaimed);
    return range.first != range.end;
}

int shm_help_receivers(void)
{
    int chunks = 0;
    OPAL_LIST_EACH (link, &shm_registering, shm_link, registering) {
        shm_ring *ring = link->end.ring;
        if (!ring || !is_open(&ring->task) || link->cannot_write)
            continue;
        const opal_smsc_ops *smsc = copier(link);
        shm_task *task = &ring->task;
        for (uint64_t at; smsc && !link->cannot_write && claim(task, true, &at); chunks++) {
            if (smsc->write(link->address.pid, task->into + at,
                            (void *)(uintptr_t)(task->from + at),
                            OPAL_MIN(task->chunk, task->bytes - at)) != 0)
                task->refused = link->cannot_write = true;
            task->helped++;
            shm_wake(&link->end, &ring->receiver_asleep);
        }
    }
    return chunks;
}

static void conclude(shm_inbox *inbox, opal_read *read, bool ok)
{
    if (ok)
        shm_single_copied->value += read->bytes;
    else
        shm_fallbacks->value++;
    if (!ok && inbox)
        inbox->end.ring->cannot_read = true;
    read->done(read, ok);
}

static bool read_range(opal_peer *peer, opal_read *read, uint64_t at, uint64_t bytes)
{
    shm_link *link = peer->link;
    const opal_smsc_ops *smsc = copier(link);
    return smsc && smsc->read(link->address.pid, (char *)read->into + at,
                              read->region.words[0] + at, bytes) == 0;
}

int shm_finish_read(shm_inbox *inbox, bool give_up)
{
    shm_task *task = &inbox->end.ring->task;
    bool over = task->helped == inbox->owed;
    if (!over && !give_up)
        return 0;
    opal_read *read = inbox->pending;
    inbox->pending = NULL;
    bool ok = over && !inbox->failed;
    if (ok && task->refused)
        ok = !give_up && read_range(inbox->peer, read, 0, read->bytes);
    conclude(inbox, read, ok);
    return 1;
}

static void read_together(shm_inbox *inbox, opal_read *read)
{
    shm_ring *ring = inbox->end.ring;
    shm_task *task = &ring->task;
    uint64_t chunk = OPAL_MIN((read->bytes / 2 + PAGE - 1) & -PAGE, LONGEST_CHUNK);
    uint64_t chunks = (read->bytes + chunk - 1) / chunk;
    task->from = read->region.words[0];
    task->into = (uintptr_t)read->into;
    task->bytes = read->bytes;
    task->chunk = chunk;
    /* Each process copies the same end of the buffer in both directions, so what it wrote is still
     * in its cache when the buffer is passed on or sent back. But in an exchange the sender is too
     * busy to help, and a copy made alone is faster in ascending order. */
    const shm_link *link = inbox->peer->link;
    task->backwards = !link->registered && shm_self.pid > link->address.pid;
    /* These are published by the store to `unclaimed`, which claim() reads. */
    atomic_store_explicit(&task->helped, 0, memory_order_relaxed);
    atomic_store_explicit(&task->refused, false, memory_order_relaxed);
    chunk_range rest = {.first = 1, .end = chunks}; /* chunk 0 is ours */
    atomic_store_explicit(&task->unclaimed, pack_range(rest), memory_order_release);
    if (read->bytes >= WAKE_FROM)
        shm_wake(&inbox->end, &ring->sender_asleep);

    uint64_t at = offset_of(task, 0);
    inbox->failed = false;
    do {
        inbox->failed =
            inbox->failed || !read_range(inbox->peer, read, at, OPAL_MIN(chunk, read->bytes - at));
        chunks--;
    } while (claim(task, false, &at));
    inbox->owed = chunks;
    inbox->pending = read;
    shm_finish_read(inbox, false);
}

void shm_read(opal_peer *peer, opal_read *read)
{
    shm_inbox *inbox = shm_inbox_of(peer);
    if (inbox && !inbox->pending && shm_shared_copy && read->bytes >= SHARE_FROM &&
        copier(peer->link))
        read_together(inbox, read);
    else
        conclude(inbox, read, read_range(peer, read, 0, read->bytes));
}

/* Rendezvous messages: in a single copy through the smsc framework, or else in packets.
 *
 * The kernel's single copy pays for each page, and two cores that copy through shared memory at
 * once are faster. But that needs both ranks until the end. So a sender counts the turns for which
 * it spins, and a receiver that is spinning too watches that count for a moment. If it grows, the
 * receiver declines the read, and the core asks for packets. The count is only a hint, so relaxed
 * accesses do. */
#include "mca/transport/shm/shm.h"
#include "opal/framework/smsc.h"
#include "opal/progress/lock.h"
#include "opal/registry/registry.h"

/* In ns. A receiver watches for a small part of the time that the copy would take. */
enum {
    BYTES_PER_NANOSECOND = 64,
    SHORTEST_WATCH = 1000,
    LONGEST_WATCH = 20000,
    LONGEST_IDLE_TURN = 250,
    STALE = 1000000, /* a count that we saw longer ago says nothing of the present */
};

enum { WAKE_FROM = 2 * OPAL_MIB }; /* a shorter copy is over before a sleeper could speed it up */

/* A very long message in packets ties up its sender for long. That is left to pairs that send such
 * messages again and again, and have sent this many bytes of them. */
enum { REGULAR_FROM = 16 * OPAL_MIB };

int shm_regions;
opal_list shm_reading = OPAL_LIST_INIT(shm_reading);

/* The sender */

bool shm_register(opal_peer *peer, const void *start, size_t bytes, opal_region *region)
{
    if (!opal_registry_ops(OPAL_SMSC)) {
        shm_fallbacks->value++;
        return false;
    }
    *region = (opal_region){.words = {(uintptr_t)start, bytes}};
    shm_regions++;
    return true;
}

void shm_deregister(opal_peer *peer, const opal_region *region)
{
    if (shm_regions > 0)
        shm_regions--;
}

static void count_spin(void)
{
    _Atomic uint32_t *spins = &shm_own.header->spins;
    atomic_store_explicit(spins, atomic_load_explicit(spins, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* A receiver that is about to sleep stops watching, and copies in its next turn. */
void shm_arm_rendezvous(bool sleeping)
{
    shm_own.header->sleeps_in_wait = sleeping && opal_turn_spins;
    OPAL_LIST_EACH (link, &shm_reading, shm_link, in_reading)
        if (sleeping)
            link->watched = SHORTEST_WATCH + LONGEST_WATCH;
}

/* The receiver */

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

/* Unless `in_poller`, the caller may be a packet handler, which must keep the lock. */
static void copy(shm_link *link, opal_read *read, bool in_poller)
{
    const opal_smsc_ops *smsc = copier(link);
    pid_t pid = link->address.pid; /* the link may go while the lock is given up */
    bool unlocked = smsc && in_poller && opal_unlocked_begin((int64_t)read->bytes);
    bool ok = smsc && smsc->read(pid, read->into, read->region.words[0], read->bytes) == 0;
    opal_unlocked_end(unlocked);
    if (ok)
        shm_single_copied->value += read->bytes;
    else
        shm_fallbacks->value++;
    read->done(read, ok);
}

static bool may_take_packets(shm_link *link, size_t bytes)
{
    if (bytes > (uint64_t)shm_pipeline_limit && link->long_bytes < REGULAR_FROM) {
        link->long_bytes += OPAL_MIN(bytes, REGULAR_FROM);
        return false;
    }
    return shm_pipeline_limit && link->attachment;
}

void shm_read(opal_peer *peer, opal_read *read)
{
    shm_link *link = peer->link;
    if (!(opal_is_threaded() || may_take_packets(link, read->bytes)) || !copier(link)) {
        copy(link, read, false);
        return;
    }
    if (opal_list_empty(&link->reads)) {
        link->looked_at = link->watched = 0;
        opal_list_append(&shm_reading, &link->in_reading);
        opal_wake_threads();
    }
    opal_list_append(&link->reads, &read->link);
}

static opal_read *first_read(const shm_link *link)
{
    return OPAL_CONTAINER(link->reads.next, opal_read, link);
}

static opal_read *take_read(shm_link *link)
{
    opal_read *read = first_read(link);
    opal_list_remove(&read->link);
    if (opal_list_empty(&link->reads))
        opal_list_remove(&link->in_reading);
    return read;
}

void shm_fail_reads(shm_link *link)
{
    while (!opal_list_empty(&link->reads)) {
        opal_read *read = take_read(link);
        read->done(read, false);
    }
}

typedef enum method { UNDECIDED, SINGLE_COPY, PACKETS } method;

static method choose(shm_link *link, size_t bytes)
{
    if (!opal_turn_spins)
        return SINGLE_COPY;
    const shm_header *sender = link->attachment->segment.header;
    if (sender->sleeps_in_wait)
        return bytes >= WAKE_FROM ? PACKETS : SINGLE_COPY;
    uint32_t spins = atomic_load_explicit(&sender->spins, memory_order_relaxed);
    int64_t now = opal_now();
    if (now - link->looked_at > STALE)
        link->spins_seen = spins;
    if (spins != link->spins_seen)
        return PACKETS;
    /* A turn in which we copied packets has cost us nothing, and the sender may be copying too. */
    link->watched += OPAL_MIN(now - link->looked_at, LONGEST_IDLE_TURN);
    link->looked_at = now;
    int64_t watch = SHORTEST_WATCH + (int64_t)OPAL_MIN(bytes / BYTES_PER_NANOSECOND, LONGEST_WATCH);
    return link->watched < watch ? UNDECIDED : SINGLE_COPY;
}

/* Threads each take a read and copy it without the lock. Packets would pass under it. */
static int copy_among_threads(void)
{
    if (opal_list_empty(&shm_reading))
        return 0;
    shm_link *link = OPAL_CONTAINER(shm_reading.next, shm_link, in_reading);
    copy(link, take_read(link), true);
    return 1;
}

/* A read's callback may add reads to any link, and ends none. */
int shm_poll_rendezvous(void)
{
    if (opal_is_threaded())
        return copy_among_threads();
    if (opal_turn_spins)
        count_spin();
    int count = 0;
    OPAL_LIST_EACH (link, &shm_reading, shm_link, in_reading) {
        method chosen;
        while (!opal_list_empty(&link->reads) &&
               (chosen = choose(link, first_read(link)->bytes)) != UNDECIDED) {
            opal_read *read = take_read(link);
            if (chosen == PACKETS)
                read->done(read, false);
            else
                copy(link, read, false);
            count++;
        }
    }
    return count;
}

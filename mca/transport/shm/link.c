/* Makes and ends links, and looks after those that cannot send now.
 *
 * A link opens the peer's segment through /proc, which needs nothing of the peer. Where the kernel
 * refuses that, it asks the peer for the descriptor, and holds its first packets until the answer
 * comes. That is outstanding work, so the answer is read even if the program computes. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/transport/shm/shm.h"
#include "opal/util/message.h"

enum {
    MOST_HELD = 64 * OPAL_KIB,
    RECHECK_AFTER = 100000000, /* ns: a peer that exits wakes nobody */
    UNLISTED_NAP = 1000000,    /* ns: the sleep of a writer that finds the list of waiters full */
};

typedef struct held_packet {
    opal_list link;
    size_t bytes;
    alignas(8) char data[];
} held_packet;

static opal_list links = OPAL_LIST_INIT(links);
static opal_list stalled = OPAL_LIST_INIT(stalled); /* starved, or holding packets */
static int holding_links;

/* Packets for a peer that is gone are written here. */
static alignas(8) char waste[SHM_LONGEST_PACKET];

void shm_wake(uint64_t id)
{
    opal_address address = shm_oob_address(id);
    opal_oob_wake(&address);
}

static bool is_present(const shm_link *link)
{
    opal_address address = shm_oob_address(link->id);
    return opal_oob_is_present(&address, link->generation);
}

/* Stalled links */

static void stop_waiting(shm_link *link)
{
    if (link->waiter_place >= 0)
        shm_waiters_remove(&link->attachment->segment.header->waiters, link->waiter_place, shm_id);
    link->waiter_place = -1;
}

static void file_link(shm_link *link)
{
    opal_list_remove(&link->in_stalled);
    if (link->starved || !opal_list_empty(&link->held))
        opal_list_append(&stalled, &link->in_stalled);
}

void shm_set_starved(shm_link *link, bool starved)
{
    link->starved = starved;
    stop_waiting(link);
    file_link(link);
    if (starved)
        opal_wake_threads(); /* so that a sleeper asks to be woken for room too */
}

static int send_held_packets(void);
static const opal_poller holder = {send_held_packets, NULL};

static void count_holding_links(int change)
{
    holding_links += change;
    opal_note_outstanding_work(change);
    if (holding_links)
        opal_poller_add(&holder);
    else
        opal_poller_remove(&holder);
}

static void drop_held_packet(shm_link *link, held_packet *packet)
{
    opal_list_remove(&packet->link);
    link->held_bytes -= sizeof *packet + packet->bytes;
    free(packet);
    if (!link->held_bytes)
        count_holding_links(-1);
}

static void give_up(shm_link *link)
{
    link->gone = true;
    link->header = NULL;
    link->ring.ring = NULL;
    OPAL_LIST_EACH (packet, &link->held, held_packet, link)
        drop_held_packet(link, packet);
    shm_set_starved(link, false);
}

void *shm_reserve_held(shm_link *link, size_t bytes)
{
    if (link->header) /* the peer has closed its transport */
        give_up(link);
    if (link->gone)
        return waste;
    if (link->held_bytes >= MOST_HELD)
        return NULL;
    if (!link->held_bytes)
        count_holding_links(1);
    held_packet *packet = opal_resize(NULL, 1, sizeof *packet + bytes);
    packet->bytes = bytes;
    link->held_bytes += sizeof *packet + bytes;
    opal_list_append(&link->held, &packet->link);
    file_link(link);
    opal_wake_threads(); /* so that a sleeper limits its sleep */
    return packet->data;
}

/* The link has a header again only once all have left, so that later packets stay behind them. */
static int send_held_by(shm_link *link)
{
    int count = 0;
    link->header = link->attachment->segment.header;
    OPAL_LIST_EACH (packet, &link->held, held_packet, link) {
        void *room = shm_reserve(link->peer, packet->bytes);
        if (!room || link->gone) {
            link->header = NULL;
            return count + link->gone;
        }
        memcpy(room, packet->data, packet->bytes);
        shm_commit(link->peer, packet->bytes);
        link->ring.ring = NULL; /* the peer takes it back when we next use the queue */
        drop_held_packet(link, packet);
        count++;
    }
    file_link(link);
    return count;
}

static int send_held_packets(void)
{
    int count = 0;
    OPAL_LIST_EACH (link, &links, shm_link, all)
        if (link->attachment && link->held_bytes)
            count += send_held_by(link);
    return count;
}

bool shm_links_idle(void)
{
    return !holding_links;
}

int64_t shm_arm_links(bool sleeping)
{
    int64_t longest = opal_list_empty(&stalled) ? 0 : RECHECK_AFTER;
    OPAL_LIST_EACH (link, &stalled, shm_link, in_stalled) {
        stop_waiting(link);
        if (!sleeping)
            continue;
        if (!is_present(link)) {
            give_up(link);
        } else if (link->attachment) {
            shm_waiters *waiters = &link->attachment->segment.header->waiters;
            link->waiter_place = (int16_t)shm_waiters_add(waiters, shm_id);
            longest = link->waiter_place < 0 ? UNLISTED_NAP : longest;
        }
    }
    return longest;
}

/* Attaching */

static bool attach(shm_link *link, int fd)
{
    shm_segment segment;
    int error = shm_segment_attach(&segment, &link->address, fd);
    if (error == ESTALE)
        return false;
    if (error)
        opal_fatal("cannot map a peer's shared memory: %s.", strerror(error));
    link->attachment = opal_alloc(1, sizeof *link->attachment);
    link->attachment->segment = segment;
    link->attachment->references = 1;
    /* Writers start their searches at different cells. */
    for (int size_class = 0; size_class < SHM_CLASSES; size_class++)
        link->cursors[size_class] = shm_id % segment.classes[size_class].count;
    if (!link->held_bytes)
        link->header = segment.header;
    shm_share_attachment(link);
    return true;
}

void shm_attachment_release(shm_attachment *attachment)
{
    if (!attachment || --attachment->references)
        return;
    shm_segment_detach(&attachment->segment);
    free(attachment);
}

/* The request and its answer both carry the segment's cookie. */
static void ask_for_segment(shm_link *link)
{
    opal_address address = shm_oob_address(link->id);
    int error = ECONNREFUSED;
    if (is_present(link))
        error = opal_oob_send(&address, OPAL_OOB_SEGMENT_REQUEST, &link->address.cookie,
                              sizeof link->address.cookie, -1);
    if (error == EACCES)
        opal_fatal("cannot share memory with a process of another user.");
    link->gone = error;
}

static bool carries(const opal_oob_message *message, uint64_t cookie)
{
    return message->bytes == sizeof cookie && memcmp(message->data, &cookie, sizeof cookie) == 0;
}

void shm_answer_request(opal_oob_message *message)
{
    if (carries(message, shm_self.cookie))
        opal_oob_send(&message->from, OPAL_OOB_SEGMENT, message->data, message->bytes, shm_self.fd);
}

void shm_read_answer(opal_oob_message *message)
{
    OPAL_LIST_EACH (link, &links, shm_link, all)
        if (!link->attachment && !link->gone && carries(message, link->address.cookie) &&
            !attach(link, message->fd))
            give_up(link);
}

opal_verdict shm_connect(opal_peer *peer, const void *address, size_t bytes)
{
    shm_address theirs = {0};
    if (bytes == sizeof theirs)
        memcpy(&theirs, address, bytes);
    if (bytes != sizeof theirs || theirs.scale > SHM_LARGEST_SCALE)
        return opal_unavailable("It runs another version of Sonde MPI.");
    const opal_endpoint *endpoint = opal_peer_endpoint(peer);
    shm_link *link = peer->link = opal_alloc(1, sizeof *link);
    *link = (shm_link){.id = endpoint->oob.id,
                       .peer = peer,
                       .address = theirs,
                       .generation = endpoint->generation,
                       .waiter_place = -1};
    opal_list_init(&link->held);
    opal_list_init(&link->in_stalled);
    opal_list_init(&link->reads);
    opal_list_init(&link->in_reading);
    opal_list_append(&links, &link->all);

    int fd = shm_segment_open(&theirs);
    if (fd < 0 || !attach(link, fd))
        ask_for_segment(link);
    if (fd >= 0)
        close(fd);
    return opal_available();
}

/* Counting and ending */

uint64_t shm_count_sent(void)
{
    uint64_t bytes = 0;
    OPAL_LIST_EACH (link, &links, shm_link, all)
        bytes += link->sent;
    return bytes;
}

uint64_t shm_count_warm_sent(void)
{
    uint64_t bytes = 0;
    OPAL_LIST_EACH (link, &links, shm_link, all)
        bytes += link->warm_sent;
    return bytes;
}

void shm_disconnect(opal_peer *peer)
{
    shm_link *link = peer->link;
    shm_fail_reads(link);
    if (link->header && peer->name.job != opal_process.job)
        shm_send_disconnection(link);
    give_up(link);
    shm_sent->value += link->sent;
    shm_warm_sent->value += link->warm_sent;
    shm_attachment_release(link->attachment);
    opal_list_remove(&link->all);
    free(link);
}

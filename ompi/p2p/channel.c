/* Packets to and from peers: the queue for when a transport has no room. */
#include "ompi/p2p/channel.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ompi/p2p/protocol.h"
#include "opal/progress/thread.h"
#include "opal/util/copy.h"
#include "opal/util/message.h"

enum { STALL = 3000000 /* ns */, LONGEST_BUFFERED_BACKLOG = 1024 };

static opal_list busy = OPAL_LIST_INIT(busy);
static opal_list awaiting_address = OPAL_LIST_INIT(awaiting_address); /* busy, but not polled */

ompi_channel *ompi_channel_new(opal_peer *peer)
{
    ompi_channel *channel = peer->channel = opal_alloc(1, sizeof *channel);
    channel->peer = peer;
    ompi_credit_open(channel);
    opal_list_init(&channel->backlog);
    opal_list_init(&channel->busy);
    return channel;
}

void ompi_channel_free(opal_peer *peer)
{
    ompi_channel *channel = peer->channel;
    ompi_channel_drop_backlog(peer);
    ompi_credit_close(channel);
    free(channel);
}

/* Sending */

/* Packets for a peer stay queued until it has been introduced and looked up. */
bool ompi_channel_connect(ompi_channel *channel)
{
    opal_peer *peer = channel->peer;
    if (!peer->transport && !peer->failed && opal_peer_introduced(peer)) {
        opal_peer_connect(peer);
        if (peer->transport)
            peer->transport->limits(peer, &channel->limits);
    }
    return peer->transport && !peer->failed;
}

/* Returns whether the channel's reference to its peer is now the caller's to release. */
static bool unqueue(ompi_channel *channel, ompi_outgoing *item)
{
    opal_list_remove(&item->link);
    opal_outstanding_work--;
    channel->stalled_since = 0;
    OPAL_ASSERT(channel->backlog_length > 0 &&
                (channel->backlog_length == 1) == opal_list_empty(&channel->backlog));
    if (--channel->backlog_length == 0)
        opal_list_remove(&channel->busy);
    return channel->backlog_length == 0;
}

static void finish_first(ompi_channel *channel, bool written)
{
    opal_peer *peer = channel->peer;
    ompi_outgoing *item = OPAL_CONTAINER(channel->backlog.next, ompi_outgoing, link);
    bool last = unqueue(channel, item);
    item->over(item, written);
    if (last)
        opal_peer_release(peer);
}

void ompi_channel_recall(opal_peer *to, ompi_outgoing *item)
{
    if (unqueue(to->channel, item))
        opal_peer_release(to);
}

void ompi_channel_replace(ompi_outgoing *item, ompi_outgoing *successor)
{
    opal_list_append(&item->link, &successor->link);
    opal_list_remove(&item->link);
}

void ompi_channel_drop_backlog(opal_peer *peer)
{
    ompi_channel *channel = peer->channel;
    while (channel && channel->backlog_length)
        finish_first(channel, false);
}

static int push_backlog(ompi_channel *channel)
{
    int finished = 0;
    for (; channel->backlog_length && ompi_channel_connect(channel); finished++) {
        ompi_outgoing *item = OPAL_CONTAINER(channel->backlog.next, ompi_outgoing, link);
        if (!item->push(item, channel->peer))
            break;
        finish_first(channel, true);
    }
    return finished;
}

/* A receiver that computes makes no room, and within a host others may have taken all of it. Sends
 * that have credit do not wait for that for long: they complete from copies. Returns whether this
 * is still to come. A copy would die with its sender, so a fault-tolerant job makes none. */
static bool buffer_if_stalled(ompi_channel *channel)
{
    if (!channel->has_new_items || opal_process.fault_tolerant || !channel->peer->transport ||
        channel->backlog_length > LONGEST_BUFFERED_BACKLOG || opal_in_progress_thread())
        return false;
    int64_t now = opal_now();
    if (!channel->stalled_since)
        channel->stalled_since = now;
    if (now - channel->stalled_since < STALL)
        return true;
    channel->has_new_items = false;
    ompi_send_buffer_backlog(channel);
    return false;
}

static bool buffering_is_due;

static int64_t limit_sleep(bool sleeping)
{
    return buffering_is_due ? STALL : 0;
}

static int push_backlogs(void);
static const opal_poller pusher = {push_backlogs, limit_sleep};

static int push_backlogs(void)
{
    /* Finishing an item may add or remove any channel, so rotate the list up to a marker. */
    uint64_t pieces_before = ompi_pieces_pushed;
    int finished = 0;
    unsigned completions = ompi_completions;
    static opal_list turn;
    buffering_is_due = false;
    opal_list_append(&busy, &turn);
    while (busy.next != &turn) {
        ompi_channel *channel = OPAL_CONTAINER(busy.next, ompi_channel, busy);
        opal_list_remove(&channel->busy);
        if (!channel->peer->transport && opal_peer_is_being_looked_up(channel->peer)) {
            opal_list_append(&awaiting_address, &channel->busy);
            continue;
        }
        opal_list_append(&busy, &channel->busy);
        int pushed = push_backlog(channel);
        if (!pushed) /* or else it may be gone */
            buffering_is_due |= buffer_if_stalled(channel);
        finished += pushed;
    }
    opal_list_remove(&turn);
    if (opal_list_empty(&busy))
        opal_poller_remove(&pusher);
    return finished + (ompi_pieces_pushed != pieces_before || ompi_completions != completions);
}

void ompi_channel_introduced(opal_peer *peer)
{
    ompi_credit_reset(peer);
    ompi_channel *channel = peer->channel;
    if (channel && channel->backlog_length) {
        opal_list_remove(&channel->busy);
        opal_list_append(&busy, &channel->busy);
        opal_poller_add(&pusher);
    }
}

void ompi_channel_send(opal_peer *to, ompi_outgoing *item)
{
    ompi_channel *channel = ompi_channel_of(to);
    if (!channel->backlog_length && ompi_channel_connect(channel) && item->push(item, to)) {
        item->over(item, true);
        return;
    }
    if (to->failed) {
        item->over(item, false);
        return;
    }
    opal_list_append(&channel->backlog, &item->link);
    opal_outstanding_work++;
    channel->has_new_items = true;
    if (channel->backlog_length++ == 0) {
        opal_peer_retain(to);
        opal_list_append(&busy, &channel->busy);
        opal_poller_add(&pusher);
    }
}

bool ompi_channels_idle(void)
{
    OPAL_LIST_EACH (channel, &busy, ompi_channel, busy)
        if (opal_peer_introduced(channel->peer))
            return false;
    return opal_list_empty(&awaiting_address);
}

size_t ompi_packet_backlog(const opal_peer *to)
{
    return to->channel ? ((const ompi_channel *)to->channel)->backlog_length : 0;
}

typedef struct stored_packet {
    ompi_outgoing outgoing;
    size_t bytes;
    char data[];
} stored_packet;

static bool write_packet(opal_peer *to, const void *header, size_t header_bytes,
                         const void *payload, size_t payload_bytes)
{
    char *room = to->transport->reserve(to, header_bytes + payload_bytes);
    if (!room)
        return false;
    opal_copy(room, header, header_bytes);
    opal_writer *writer = &((ompi_channel *)to->channel)->writer;
    if (to->transport->shares_memory && !to->warm_room && opal_writer_wants(writer, payload_bytes))
        opal_write(writer, room + header_bytes, payload, payload_bytes);
    else
        opal_copy(room + header_bytes, payload, payload_bytes);
    to->transport->commit(to, header_bytes + payload_bytes);
    return true;
}

static bool push_stored(ompi_outgoing *item, opal_peer *to)
{
    stored_packet *packet = (stored_packet *)item;
    return write_packet(to, packet->data, packet->bytes, NULL, 0);
}

static void free_stored(ompi_outgoing *item, bool written)
{
    free(item);
}

void ompi_packet_send(opal_peer *to, const void *header, size_t header_bytes, const void *payload,
                      size_t payload_bytes)
{
    if (ompi_channel_is_clear(to) && write_packet(to, header, header_bytes, payload, payload_bytes))
        return;
    stored_packet *packet = opal_resize(NULL, 1, sizeof *packet + header_bytes + payload_bytes);
    packet->outgoing = (ompi_outgoing){.push = push_stored, .over = free_stored};
    packet->bytes = header_bytes + payload_bytes;
    opal_copy(packet->data, header, header_bytes);
    opal_copy(packet->data + header_bytes, payload, payload_bytes);
    ompi_channel_send(to, &packet->outgoing);
}

/* Receiving */

static OPAL_COLD void refuse_packet(opal_peer *from, int type, size_t bytes)
{
    if (from->failed)
        return;
    opal_warn("got a malformed packet (type %d, %zu bytes) from rank %" PRIu64
              ", and treats that rank as failed.",
              type, bytes, from->name.rank);
    opal_peer_fail(from);
}

void ompi_channel_deliver(opal_peer *from, const void *packet, size_t bytes)
{
    int type = bytes ? *(const uint8_t *)packet : OMPI_PACKET_TYPES;
    if (OPAL_UNLIKELY(type >= OMPI_PACKET_TYPES ||
                      !ompi_packet_handlers[type](from, packet, bytes)))
        refuse_packet(from, type, bytes);
}

/* Frames: numbers them on the way out, holds what the driver cannot take yet, and puts them back in
 * order on the way in. */
#include <stdlib.h>
#include <string.h>

#include "mca/common/fabric/link.h"

/* A library may buffer frames without limit while we have no receive posted. So the receiver
 * reports its count of packets, and the sender stays within WINDOW packets of that. */
enum { WINDOW = 256, CREDIT_EVERY = WINDOW / 4 };

int fabric_in_flight;

/* Sending */

bool fabric_has_room(const fabric_link *link)
{
    return link->state == FABRIC_ALIVE && link->in_flight < FABRIC_LINK_DEPTH &&
           (fabric_in_flight < FABRIC_TOTAL_DEPTH || link->in_flight == 0);
}

void fabric_note_posted(fabric_link *link)
{
    OPAL_ASSERT(link->in_flight < FABRIC_LINK_DEPTH);
    link->holds++;
    link->in_flight++;
    fabric_in_flight++;
}

/* Whether we must leave it to the peer to connect. */
static bool awaits_connection(const fabric_link *link)
{
    return OPAL_UNLIKELY(!link->heard) && fabric_self.one_dials && fabric_instance > link->instance;
}

/* Returns false if the frame has to wait. The buffer is no longer the caller's either way, but
 * keeps its content until one is next taken. */
static bool post(fabric_link *link, fabric_op *op, size_t bytes)
{
    op->kind = FABRIC_SEND;
    op->link = link;
    op->bytes = bytes;
    fabric_outcome outcome = awaits_connection(link) ? FABRIC_BUSY : fabric.send(op);
    if (outcome == FABRIC_POSTED)
        fabric_note_posted(link);
    else
        fabric_buffer_give(op);
    if (outcome == FABRIC_DONE)
        link->flowing = true;
    return outcome != FABRIC_BUSY;
}

static void enqueue(fabric_link *link, const void *frame, size_t bytes)
{
    opal_list_append(&link->queue, &fabric_copy_of(frame, bytes)->item);
    fabric_link_defer_work(link);
}

int fabric_push_queue(fabric_link *link)
{
    int count = 0;
    OPAL_LIST_EACH (copy, &link->queue, fabric_copy, item) {
        fabric_op *op = fabric_has_room(link) ? fabric_buffer_take() : NULL;
        if (!op)
            break;
        memcpy(op->data, copy->data, copy->bytes);
        if (!post(link, op, copy->bytes))
            break;
        opal_list_remove(&copy->item);
        free(copy);
        count++;
    }
    return count;
}

static fabric_frame next_header(fabric_link *link, fabric_frame_kind kind)
{
    return (fabric_frame){
        .to = link->instance, .from = fabric_instance, .number = link->frames_sent++, .kind = kind};
}

static void send_small(fabric_link *link, fabric_frame_kind kind, const void *body, size_t bytes)
{
    struct {
        fabric_frame header;
        char body[sizeof(fabric_hello) + FABRIC_ADDRESS_MAX];
    } frame;
    _Static_assert(sizeof frame.body >= sizeof(fabric_remote_region) &&
                       sizeof frame <= FABRIC_FRAME_MIN,
                   "a hello is the longest of these, and fits in any frame");
    if (link->state != FABRIC_ALIVE)
        return;
    frame.header = next_header(link, kind);
    memcpy(frame.body, body, bytes);
    enqueue(link, &frame, sizeof frame.header + bytes);
    fabric_push_queue(link);
}

void fabric_greet(fabric_link *link)
{
    if (link->greeted || link->state != FABRIC_ALIVE)
        return;
    link->greeted = true;
    if (!link->end)
        fabric.connect(link);
    size_t bytes = sizeof(fabric_hello) + fabric_self.address_bytes;
    fabric_hello *hello = opal_alloc(1, bytes);
    hello->name = opal_self->name;
    hello->contact = opal_contact_of(opal_self->endpoint);
    memcpy(hello->address, fabric_self.address, fabric_self.address_bytes);
    if (awaits_connection(link))
        fabric_invite(link, hello, bytes);
    send_small(link, FABRIC_HELLO, hello, bytes);
    free(hello);
}

void fabric_send(fabric_link *link, fabric_frame_kind kind, const void *body, size_t bytes)
{
    fabric_greet(link);
    send_small(link, kind, body, bytes);
}

static void send_count(fabric_link *link, fabric_frame_kind kind)
{
    fabric_count count = {.packets_received = link->packets_received, .parting = link->parting};
    fabric_send(link, kind, &count, sizeof count);
}

void fabric_ask(fabric_link *link, bool parting)
{
    link->asked = true;
    link->told = false;
    link->parting |= parting;
    send_count(link, FABRIC_ASK);
}

static bool is_clear(const fabric_link *link)
{
    OPAL_ASSERT(link->packets_confirmed <= link->packets_sent);
    return opal_list_empty(&link->queue) && fabric_has_room(link) &&
           link->packets_sent - link->packets_confirmed < WINDOW;
}

static OPAL_COLD bool takes_packet(fabric_link *link)
{
    fabric_greet(link);
    if (link->state != FABRIC_ALIVE)
        return link->state == FABRIC_GONE;
    return link->proved && is_clear(link);
}

void *fabric_reserve(opal_peer *peer, size_t bytes)
{
    fabric_link *link = peer->link;
    if (OPAL_UNLIKELY(!link->proved || !is_clear(link)) && !takes_packet(link))
        return NULL;
    fabric_op *op = fabric_buffer_peek();
    return op ? op->data + sizeof(fabric_frame) : NULL;
}

void fabric_commit(opal_peer *peer, size_t bytes)
{
    fabric_link *link = peer->link;
    if (OPAL_UNLIKELY(link->state != FABRIC_ALIVE))
        return;
    fabric_op *op = fabric_buffer_peek();
    *(fabric_frame *)op->data = next_header(link, FABRIC_PACKET);
    bytes += sizeof(fabric_frame);
    fabric_bytes_sent->value += bytes;
    if (!is_clear(link) || !post(link, fabric_buffer_take(), bytes))
        enqueue(link, op->data, bytes);
    link->packets_sent++;
    link->asked = link->told = link->parting = false;
}

void fabric_complete(fabric_op *op, bool ok)
{
    fabric_link *link = op->link;
    OPAL_ASSERT(link->in_flight > 0 && link->in_flight <= link->holds);
    OPAL_ASSERT(link->in_flight <= fabric_in_flight);
    link->holds--;
    link->in_flight--;
    fabric_in_flight--;
    link->flowing |= ok;
    link->moved |= ok;
    if (op->kind == FABRIC_READ)
        fabric_read_completed(op, ok);
    else
        fabric_buffer_give(op);
}

/* Receiving */

static bool take_hello(fabric_link *link, const fabric_hello *hello, size_t bytes)
{
    if (bytes < sizeof *hello || bytes > sizeof *hello + FABRIC_ADDRESS_MAX)
        return false;
    if (!link->address) {
        link->name = hello->name;
        link->contact = hello->contact;
        fabric_link_set_address(link, hello->address, bytes - sizeof *hello);
    }
    return true;
}

static bool answer_hello(fabric_link *link, const fabric_hello *hello, size_t bytes)
{
    if (!take_hello(link, hello, bytes))
        return false;
    uint64_t welcome = fabric_welcome(link->instance);
    fabric_send(link, FABRIC_WELCOME, &welcome, sizeof welcome);
    return true;
}

static bool take_welcome(fabric_link *link, const uint64_t *welcome, size_t bytes)
{
    if (bytes != sizeof *welcome || link->welcome)
        return false;
    link->welcome = *welcome;
    fabric_check_welcome(link);
    return true;
}

void fabric_take_invitation(fabric_link *link, const fabric_hello *hello, size_t bytes)
{
    if (take_hello(link, hello, bytes))
        fabric_greet(link);
}

static bool take_count(fabric_link *link, uint32_t kind, const fabric_count *count, size_t bytes)
{
    if (bytes != sizeof *count || count->packets_received > link->packets_sent)
        return false;
    link->packets_confirmed = count->packets_received;
    link->excused = count->parting;
    if (kind == FABRIC_ASK)
        send_count(link, FABRIC_TELL);
    else if (kind == FABRIC_TELL)
        link->told = link->packets_confirmed == link->packets_sent;
    return true;
}

static void take_packet(fabric_link *link, const void *packet, size_t bytes)
{
    opal_peer *peer = fabric_link_peer(link);
    link->packets_received++;
    link->excused = false;
    if (OPAL_LIKELY(peer))
        opal_peer_events.deliver(peer, packet, bytes);
    if (OPAL_UNLIKELY(link->packets_received % CREDIT_EVERY == 0))
        send_count(link, FABRIC_CREDIT);
}

static bool take_body(fabric_link *link, uint32_t kind, const void *body, size_t bytes)
{
    if (OPAL_UNLIKELY(!link->address && kind != FABRIC_HELLO))
        return false;
    switch (kind) {
    case FABRIC_HELLO:
        return answer_hello(link, body, bytes);
    case FABRIC_WELCOME:
        return take_welcome(link, body, bytes);
    case FABRIC_PACKET:
        take_packet(link, body, bytes);
        return true;
    case FABRIC_REGION:
        return fabric_take_region(link, body, bytes);
    case FABRIC_RETRACT:
        return fabric_take_retraction(link, body, bytes);
    case FABRIC_ASK:
    case FABRIC_TELL:
    case FABRIC_CREDIT:
        return take_count(link, kind, body, bytes);
    case FABRIC_BYE:
        fabric_link_end(link, FABRIC_GONE);
        return true;
    default:
        return false;
    }
}

static void take_in_turn(fabric_link *link, const fabric_frame *frame, size_t bytes)
{
    link->frames_received++;
    if (!take_body(link, frame->kind, frame + 1, bytes - sizeof *frame))
        fabric_break(link, "It sent a malformed frame (kind %u, %zu bytes)", frame->kind, bytes);
}

/* How many frames must come before this one. */
static uint32_t lead_of(const fabric_link *link, const void *frame)
{
    return ((const fabric_frame *)frame)->number - link->frames_received;
}

static fabric_copy *copy_at(opal_list *item)
{
    return OPAL_CONTAINER(item, fabric_copy, item);
}

static void keep_out_of_order(fabric_link *link, const void *frame, size_t bytes)
{
    opal_list *next = &link->out_of_order;
    while (next->prev != &link->out_of_order &&
           lead_of(link, copy_at(next->prev)->data) > lead_of(link, frame))
        next = next->prev;
    opal_list_append(next, &fabric_copy_of(frame, bytes)->item);
}

void fabric_receive(const void *data, size_t bytes)
{
    const fabric_frame *frame = data;
    if (OPAL_UNLIKELY(bytes < sizeof *frame || frame->to != fabric_instance))
        return; /* it was meant for an earlier owner of this address, or for one on another host */
    fabric_link *link = fabric_link_to(frame->from);
    if (OPAL_UNLIKELY(link->state >= FABRIC_LOST))
        return;
    link->heard = link->moved = true;
    if (OPAL_UNLIKELY(lead_of(link, frame) != 0)) {
        keep_out_of_order(link, frame, bytes);
        return;
    }
    take_in_turn(link, frame, bytes);
    OPAL_LIST_EACH (copy, &link->out_of_order, fabric_copy, item) {
        if (link->state >= FABRIC_LOST || lead_of(link, copy->data) != 0)
            break;
        opal_list_remove(&copy->item);
        take_in_turn(link, (const fabric_frame *)copy->data, copy->bytes);
        free(copy);
    }
}

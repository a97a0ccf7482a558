/* Rendezvous messages, which move directly between the program's two buffers (fabric_protocol).
 *
 * A key may be too long for an opal_region. So the region holds only the id of an offer, which
 * travels in the frame of the core's RTS. The receiver keeps an offer until it takes it up, or
 * until the sender retracts it. Retractions go in batches, as the sender cannot tell whether a
 * message was read. */
#include <stdlib.h>
#include <string.h>

#include "mca/common/fabric/link.h"

/* An offer of ours, or a receive that is not a read. */
typedef struct long_op {
    fabric_op op;
    opal_list item;
    bool posted;
    bool wanted;     /* the core has not deregistered it, or been told of its end */
    bool fetched;    /* an offer that the receiver is known to have taken up or dropped */
    opal_read *read; /* of a receive */
    fabric_offer offer;
} long_op;

typedef struct remote_offer {
    fabric_offer offer;
    void *descriptor;
} remote_offer;

typedef struct pending_read {
    opal_rdma_completion completion;
    opal_read *read;
} pending_read;

int fabric_long_ops_posted;

static long_op *long_op_new(fabric_op_kind kind, fabric_link *link, const void *data, size_t bytes,
                            fabric_pin *pin)
{
    long_op *made = opal_alloc(1, sizeof *made);
    made->op =
        (fabric_op){.kind = kind, .link = link, .data = (char *)data, .bytes = bytes, .pin = pin};
    made->wanted = true;
    opal_list_append(&link->long_ops, &made->item);
    link->long_bytes += bytes;
    return made;
}

static void free_if_over(long_op *over)
{
    if (over->posted || over->wanted)
        return;
    opal_list_remove(&over->item);
    fabric_pin_put(over->op.pin);
    free(over->op.frame);
    free(over);
}

static void let_go(long_op *unwanted)
{
    unwanted->wanted = false;
    unwanted->op.link->long_bytes -= unwanted->op.bytes;
    free_if_over(unwanted);
}

/* It takes none of the link's depth, since a send may wait for its receive without limit. */
static fabric_outcome post(long_op *next)
{
    fabric_outcome outcome = fabric.post(&next->op);
    next->posted = outcome == FABRIC_POSTED;
    next->op.link->holds += next->posted;
    fabric_long_ops_posted += next->posted;
    return outcome;
}

/* The sender */

bool fabric_register_device(opal_peer *peer, const void *start, size_t bytes,
                            const opal_device_buffer *device, opal_region *region)
{
    static uint64_t count;
    fabric_link *link = peer->link;
    fabric_protocol protocol = fabric_self.protocol;
    if (protocol == FABRIC_BY_PACKETS || !link->proved || link->next_offer ||
        !fabric_allows_direct(link) || (!device && bytes <= (size_t)fabric_eager_limit) ||
        (protocol != FABRIC_BY_READ && bytes > fabric_self.longest_op))
        return false;
    unsigned access = protocol == FABRIC_BY_READ ? FABRIC_PEER_READS : 0;
    fabric_pin *pin = fabric_pin_buffer(start, bytes, access, device);
    if (!pin)
        return false;
    long_op *made = long_op_new(FABRIC_LONG_SEND, link, start, bytes, pin);
    made->offer.id = ++count;
    made->offer.protocol = protocol;
    made->offer.key.bytes = bytes;
    if (protocol == FABRIC_BY_READ && !fabric_key_write(&made->offer.key, pin, start, bytes)) {
        let_go(made);
        return false;
    }
    opal_map_put(&link->offers, made->offer.id, made);
    link->next_offer = made;
    *region = (opal_region){.words = {made->offer.id, fabric_instance}};
    return true;
}

bool fabric_register(opal_peer *peer, const void *start, size_t bytes, opal_region *region)
{
    return fabric_register_device(peer, start, bytes, NULL, region);
}

static size_t offer_bytes(const fabric_offer *offer)
{
    return offsetof(fabric_offer, key) + fabric_key_bytes(&offer->key);
}

void fabric_send_offer(fabric_link *link, const void *packet, size_t packet_bytes)
{
    long_op *sent = link->next_offer;
    link->next_offer = NULL;
    size_t head = offer_bytes(&sent->offer);
    fabric_copy *frame = fabric_frame_new(link, FABRIC_OFFER, head + packet_bytes);
    memcpy(frame->data + sizeof(fabric_frame), &sent->offer, head);
    memcpy(frame->data + sizeof(fabric_frame) + head, packet, packet_bytes);
    if (sent->offer.protocol == FABRIC_BY_MESSAGE) {
        OPAL_ASSERT(frame->bytes <= FABRIC_OFFER_FRAME_MAX);
        sent->op.frame = frame;
        post(sent);
    } else {
        fabric_frame_send(link, frame);
    }
}

void fabric_send_retractions(fabric_link *link)
{
    if (link->retracted_count && !link->excused)
        fabric_send(link, FABRIC_RETRACT, link->retracted,
                    link->retracted_count * sizeof *link->retracted);
    link->retracted_count = 0;
}

void fabric_deregister(opal_peer *peer, const opal_region *region)
{
    fabric_link *link = peer->link;
    uint64_t id = region->words[0];
    long_op *ended = opal_map_get(&link->offers, id);
    if (!ended)
        return;
    opal_map_remove(&link->offers, id);
    if (link->next_offer == ended)
        link->next_offer = NULL;
    else if (!ended->fetched)
        link->retracted[link->retracted_count++] = id;
    let_go(ended);
    if (link->retracted_count == FABRIC_RETRACTIONS_MAX)
        fabric_send_retractions(link);
}

static void move_to(opal_list *list, long_op *moved)
{
    opal_list_remove(&moved->item);
    opal_list_append(list, &moved->item);
}

int fabric_push_long_sends(fabric_link *link)
{
    int count = 0;
    OPAL_LIST_EACH (next, &link->waiting_long_ops, long_op, item) {
        if (link->state != FABRIC_ALIVE || post(next) == FABRIC_BUSY) {
            fabric_link_defer_work(link);
            break;
        }
        move_to(&link->long_ops, next);
        count++;
    }
    return count;
}

bool fabric_take_fetch(fabric_link *link, const fabric_fetch *fetch, size_t bytes)
{
    if (bytes != sizeof *fetch)
        return false;
    long_op *asked = opal_map_get(&link->offers, fetch->id);
    if (!asked)
        return true; /* it ended with an error meanwhile */
    if (asked->offer.protocol != FABRIC_BY_TAG || asked->fetched)
        return false;
    asked->fetched = true;
    asked->op.tag = fetch->tag;
    move_to(&link->waiting_long_ops, asked);
    fabric_push_long_sends(link);
    return true;
}

/* The receiver */

static remote_offer *remove_remote_offer(fabric_link *link, uint64_t id)
{
    remote_offer *remote = opal_map_get(&link->remote_offers, id);
    if (remote)
        opal_map_remove(&link->remote_offers, id);
    return remote;
}

static void decline(remote_offer *remote)
{
    if (remote && remote->descriptor)
        fabric.decline(remote->descriptor);
    free(remote);
}

size_t fabric_take_offer(fabric_link *link, const fabric_offer *offer, size_t bytes,
                         void *descriptor)
{
    remote_offer *remote = opal_alloc(1, sizeof *remote);
    remote->descriptor = descriptor;
    size_t head = offsetof(fabric_offer, key);
    if (bytes < head || !fabric_key_read(&remote->offer.key, &offer->key, bytes - head) ||
        (offer->protocol == FABRIC_BY_MESSAGE) != (descriptor != NULL)) {
        decline(remote);
        return 0;
    }
    memcpy(&remote->offer, offer, head);
    decline(remove_remote_offer(link, offer->id));
    opal_map_put(&link->remote_offers, offer->id, remote);
    return offer_bytes(&remote->offer);
}

bool fabric_take_retractions(fabric_link *link, const uint64_t *ids, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof *ids; i++)
        decline(remove_remote_offer(link, ids[i]));
    return bytes % sizeof *ids == 0;
}

static void end_read(opal_rdma_completion *completion)
{
    pending_read *ended = OPAL_CONTAINER(completion, pending_read, completion);
    opal_read *read = ended->read;
    bool ok = !completion->failed;
    free(ended);
    read->done(read, ok);
}

static void start_read(fabric_link *link, opal_read *read, fabric_pin *pin, const fabric_key *key)
{
    pending_read *started = opal_alloc(1, sizeof *started);
    *started = (pending_read){.completion = {.done = end_read}, .read = read};
    opal_rdma_remote *remote = fabric_remote_new(link, key);
    fabric_get_message(remote, read->into, read->bytes, pin, &started->completion);
    fabric_remote_release(remote);
}

static void end_receive(long_op *receive, bool ok)
{
    opal_read *read = receive->read;
    if (ok)
        fabric_counters.rdma_bytes->value += receive->op.bytes;
    receive->op.link->long_receives--;
    let_go(receive);
    read->done(read, ok);
}

static void start_receive(fabric_link *link, opal_read *read, fabric_pin *pin,
                          const remote_offer *remote)
{
    static uint32_t tags;
    long_op *receive = long_op_new(FABRIC_LONG_RECEIVE, link, read->into, read->bytes, pin);
    receive->read = read;
    receive->op.tag = ++tags;
    receive->op.descriptor = remote->descriptor;
    link->long_receives++;
    fabric_fetch fetch = {.id = remote->offer.id, .tag = receive->op.tag};
    fabric_outcome outcome = post(receive);
    if (outcome != FABRIC_POSTED)
        end_receive(receive, outcome == FABRIC_DONE);
    else if (remote->offer.protocol == FABRIC_BY_TAG)
        fabric_send(link, FABRIC_FETCH, &fetch, sizeof fetch);
}

/* The libraries' own protocols take no receive that is shorter than its message. */
static bool can_take_up(const fabric_offer *offer, size_t bytes)
{
    if (offer->protocol == FABRIC_BY_READ)
        return fabric_self.rdma.blocks && fabric_key_is_whole(&offer->key) &&
               bytes <= offer->key.bytes;
    if (offer->protocol == FABRIC_BY_TAG && fabric_self.protocol != FABRIC_BY_TAG)
        return false;
    return (offer->protocol == FABRIC_BY_TAG || offer->protocol == FABRIC_BY_MESSAGE) &&
           bytes == offer->key.bytes;
}

void fabric_read(opal_peer *peer, opal_read *read)
{
    fabric_link *link = peer->link;
    remote_offer *remote = read->region.words[1] == link->instance
                               ? remove_remote_offer(link, read->region.words[0])
                               : NULL;
    fabric_pin *pin = NULL;
    if (remote && fabric_allows_direct(link) && can_take_up(&remote->offer, read->bytes))
        pin = fabric_pin_buffer(read->into, read->bytes, FABRIC_WRITABLE, read->device);
    if (!pin) {
        decline(remote);
        read->done(read, false);
        return;
    }
    if (remote->offer.protocol == FABRIC_BY_READ)
        start_read(link, read, pin, &remote->offer.key);
    else
        start_receive(link, read, pin, remote);
    free(remote);
}

/* Ending */

void fabric_long_op_completed(fabric_op *op, bool ok)
{
    long_op *completed = OPAL_CONTAINER(op, long_op, op);
    completed->posted = false;
    completed->fetched = true;
    fabric_long_ops_posted--;
    if (op->kind == FABRIC_LONG_RECEIVE && completed->wanted)
        end_receive(completed, ok);
    else
        free_if_over(completed);
}

static long_op *first_wanted_receive(fabric_link *link)
{
    /* NOLINTNEXTLINE(*unix.Malloc): an operation leaves its list before it is freed */
    OPAL_LIST_EACH (next, &link->long_ops, long_op, item)
        if (next->op.kind == FABRIC_LONG_RECEIVE && next->wanted)
            return next;
    return NULL;
}

void fabric_rendezvous_end(fabric_link *link)
{
    void *entry;
    for (size_t cursor = 0; (entry = opal_map_next(&link->offers, &cursor));)
        let_go(entry);
    for (size_t cursor = 0; (entry = opal_map_next(&link->remote_offers, &cursor));)
        decline(entry);
    opal_map_clear(&link->offers);
    opal_map_clear(&link->remote_offers);
    link->next_offer = NULL;
    for (long_op *receive; (receive = first_wanted_receive(link));)
        end_receive(receive, false);
}

void fabric_rendezvous_free(fabric_link *link)
{
    OPAL_LIST_EACH (left, &link->long_ops, long_op, item) {
        fabric_long_ops_posted -= left->posted;
        left->posted = left->wanted = false;
        free_if_over(left);
    }
}

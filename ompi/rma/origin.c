/* The origin's side of an operation: cuts it into batches, performs or sends each, and keeps track
 * of the replies. */
#include <stdlib.h>

#include "ompi/ft/ft.h"
#include "ompi/p2p/packet.h"
#include "ompi/rma/batch.h"
#include "opal/progress/lock.h"

enum {
    /* An operation waits while this many packets are queued for its target, or this many replies
     * are due from it. That bounds memory on both sides. */
    MOST_BACKLOG = 64,
    MOST_REPLIES = 64,
    STREAM_BYTES = 32 * OPAL_KIB, /* a longer block travels as one message */
    REPLY_TAGS = 1 << 28,
};

/* A reply that a target owes us. */
typedef struct reply {
    opal_list link;
    uint64_t serial;
    ompi_win *win; /* a reference */
    ompi_rma_member *target;
    ompi_request *request;  /* the user's, if there is one */
    ompi_rma_buffer result; /* where to unpack `data`; its type is a reference, or NULL */
    int64_t offset, bytes;
    char data[];
} reply;

int ompi_rma_next_tag(ompi_win *win)
{
    /* NOLINTNEXTLINE(*.NullDereference): ompi_retain() allows null, but gets a window */
    return OMPI_RMA_TAG_REPLIES + 2 * (int)(++win->serial % REPLY_TAGS);
}

static void send_packet(ompi_win *win, ompi_rma_member *target, ompi_rma_header *header,
                        const void *operand)
{
    header->packet_type = OMPI_PACKET_RMA;
    header->origin = win->self->rank;
    header->context = win->comm->context;
    OPAL_ASSERT(sizeof *header + header->run_count * sizeof(ompi_run) +
                    ompi_rma_operand_bytes(header) <=
                OPAL_PACKET_MIN);
    ompi_packet_send(ompi_rma_peer(win, target), header,
                     sizeof *header + header->run_count * sizeof(ompi_run), operand,
                     ompi_rma_operand_bytes(header));
}

void ompi_rma_signal(ompi_win *win, ompi_rma_member *target, ompi_rma_kind kind, int tag)
{
    send_packet(win, target, &(ompi_rma_header){.kind = kind, .tag = tag}, NULL);
}

/* The `state` of a user's request counts the replies that it awaits, plus one while the call that
 * made it is still sending. The request completes at zero. */
static void count_parts(ompi_request *request, int change, int error)
{
    if (error)
        request->status.MPI_ERROR = error;
    intptr_t parts = (intptr_t)request->state + change;
    OPAL_ASSERT(parts >= 0);
    request->state = (void *)parts;
    if (parts == 0)
        ompi_request_complete(request, request->status.MPI_ERROR);
}

static void take_reply(ompi_request *receive)
{
    reply *due = receive->state;
    ompi_ft_end_access(due->win->comm); /* while the receive still holds the communicator */
    MPI_Status status;
    int error = ompi_request_retire(receive, &status);
    if (!error && ompi_status_bytes(&status) != due->bytes)
        error = MPI_ERR_RMA_RANGE;
    if (!error && due->result.type)
        ompi_scatter_bytes(due->data, due->result.address, due->result.type, due->offset,
                           due->bytes);
    error = ompi_device_outcome(error);
    opal_list_remove(&due->link);
    due->target->reply_count--;
    OPAL_ASSERT((due->target->reply_count == 0) == opal_list_empty(&due->target->replies));
    if (due->request)
        count_parts(due->request, -1, error);
    else if (error)
        due->target->error = error;
    ompi_release(due->result.type);
    ompi_release(due->win);
    free(due);
}

static reply *new_reply(ompi_win *win, ompi_rma_member *target, ompi_rma_access *access,
                        int64_t room)
{
    reply *due = opal_resize(NULL, 1, sizeof *due + room);
    *due = (reply){.win = ompi_retain(win), .target = target, .bytes = room};
    if (access && access->wants_request) {
        if (!access->request) {
            access->request = ompi_request_new(NULL, win);
            count_parts(access->request, 1, MPI_SUCCESS);
        }
        due->request = access->request;
        count_parts(due->request, 1, MPI_SUCCESS);
    }
    return due;
}

/* Posts the receive, into `data` unless another buffer is given. Returns the reply's tag. */
static int expect(reply *due, const ompi_rma_buffer *into)
{
    ompi_rma_buffer data = {due->data, due->bytes, ompi_type(MPI_BYTE)};
    if (!into)
        into = &data;
    int tag = ompi_rma_next_tag(due->win);
    due->serial = due->win->serial;
    opal_list_append(&due->target->replies, &due->link);
    due->target->reply_count++;
    ompi_ft_begin_access(due->win->comm);
    ompi_request *receive =
        ompi_post_recv(into->address, into->count, into->type, due->target->rank, tag,
                       due->win->comm, OMPI_CONTEXT_POINT);
    receive->state = due;
    if (receive->complete)
        take_reply(receive);
    else
        receive->on_complete = take_reply;
    return tag;
}

typedef struct collector {
    ompi_rma_batch *batch;
    uintptr_t address;
} collector;

static bool collect_run(void *context, const ompi_run *run)
{
    collector *into = context;
    ompi_rma_header *header = &into->batch->header;
    if (run->length == 0 || run->count == 0)
        return true;
    OPAL_ASSERT(header->run_count < OMPI_RMA_BATCH_RUNS);
    ompi_run *copy = &into->batch->runs[header->run_count++];
    *copy = *run;
    copy->displacement = (int64_t)(into->address + run->displacement);
    header->bytes += run->length * run->count;
    return header->run_count < OMPI_RMA_BATCH_RUNS;
}

static bool is_one_block(const ompi_rma_buffer *buffer)
{
    return buffer->type->dense || (buffer->type->solid && buffer->count == 1);
}

/* Lists where up to `most` of the target's packed bytes lie, from `offset` on. */
static void collect(ompi_rma_batch *batch, const ompi_rma_buffer *target, int64_t offset,
                    int64_t most)
{
    collector into = {batch, (uintptr_t)target->address};
    batch->header.run_count = 0;
    batch->header.bytes = 0;
    if (is_one_block(target))
        collect_run(&into, &(ompi_run){target->type->true_lb + offset, most, most, 1});
    else
        ompi_walk(target->type, offset, most, collect_run, &into);
}

static void *plain_at(const ompi_rma_buffer *buffer, int64_t offset)
{
    char *plain = ompi_plain_bytes(buffer->address, buffer->count, buffer->type);
    return plain ? plain + offset : NULL;
}

/* Fills in what is to be done at `offset`, and returns for how many bytes that holds. */
static int64_t describe(ompi_rma_header *header, const ompi_rma_access *access, int64_t offset)
{
    int64_t given = access->origin.type ? access->origin.count * access->origin.type->size : 0;
    *header = (ompi_rma_header){.element = access->element->object.id};
    if (access->compare) {
        header->kind = OMPI_RMA_SWAP;
    } else if (access->op) { /* past the end of the origin's data, it only fetches */
        header->kind = OMPI_RMA_ACCUMULATE;
        header->op = offset < given ? access->op->object.id : (uintptr_t)MPI_NO_OP;
    } else {
        header->kind = access->origin.type ? OMPI_RMA_PUT : OMPI_RMA_GET;
    }
    return (offset < given ? given : access->bytes) - offset;
}

/* Makes the next batch: whole elements, as many as the route takes. */
static void cut(ompi_rma_batch *batch, const ompi_rma_access *access, int64_t offset, bool packet)
{
    ompi_rma_header *header = &batch->header;
    int64_t most = describe(header, access, offset);
    bool unstaged = !packet && !access->op &&
                    plain_at(access->origin.type ? &access->origin : &access->result, 0);
    if (!unstaged)
        most = OPAL_MIN(most, OMPI_RMA_BATCH_BYTES);
    header->bytes = most;
    bool carries_data = packet && ompi_rma_operand_bytes(header) > 0;
    if (carries_data)
        most = OPAL_MIN(most, OPAL_PACKET_MIN);
    do {
        collect(batch, &access->target, offset, most);
        int64_t room = OPAL_PACKET_MIN - sizeof *header - header->run_count * sizeof(ompi_run);
        most = carries_data ? OPAL_MIN(header->bytes, room) : header->bytes;
        most -= most % access->element->size;
    } while (most != header->bytes);
    OPAL_ASSERT(header->bytes > 0 && header->bytes <= access->bytes - offset);
}

/* The batch's operand, in the user's buffer or in the staging area. */
static const void *pack_operand(const ompi_rma_header *header, const ompi_rma_access *access,
                                int64_t offset)
{
    if (ompi_rma_operand_bytes(header) == 0)
        return NULL;
    const void *plain = plain_at(&access->origin, offset);
    if (plain && !access->compare)
        return plain;
    char *operand = ompi_rma_stage.operand;
    ompi_gather_bytes(operand, access->origin.address, access->origin.type, offset, header->bytes);
    if (access->compare)
        ompi_gather_bytes(operand + header->bytes, access->compare, access->origin.type, 0,
                          header->bytes);
    return operand;
}

/* Each of the next three functions handles the access's next bytes, and returns how many. After a
 * failed device copy, the rest of the access is skipped. */

static int64_t perform_batch(ompi_win *win, ompi_rma_member *target, const ompi_rma_access *access,
                             int64_t offset)
{
    ompi_rma_batch batch;
    cut(&batch, access, offset, false);
    const ompi_rma_buffer *result = &access->result;
    void *plain = result->type && !access->op ? plain_at(result, offset) : NULL;
    void *staged = result->type && !plain ? ompi_rma_stage.fetched : NULL;
    const void *operand = pack_operand(&batch.header, access, offset);
    if (ompi_device_failed())
        return access->bytes - offset;
    int64_t done = ompi_rma_perform(win, target, &batch, operand, plain ? plain : staged);
    if (staged && done > 0)
        ompi_scatter_bytes(staged, result->address, result->type, offset, done);
    return done;
}

static int64_t send_batch(ompi_win *win, ompi_rma_member *target, ompi_rma_access *access,
                          int64_t offset)
{
    ompi_rma_batch batch;
    cut(&batch, access, offset, true);
    const void *operand = pack_operand(&batch.header, access, offset);
    if (ompi_device_failed())
        return access->bytes - offset;
    if (access->result.type) {
        reply *due = new_reply(win, target, access, batch.header.bytes);
        due->result = access->result;
        due->offset = offset;
        ompi_retain(due->result.type);
        batch.header.tag = expect(due, NULL);
    } else {
        target->unconfirmed = true;
    }
    send_packet(win, target, &batch.header, operand);
    return batch.header.bytes;
}

static int64_t send_stream(ompi_win *win, ompi_rma_member *target, ompi_rma_access *access)
{
    const ompi_rma_buffer *origin = &access->origin;
    ompi_rma_batch batch;
    batch.header = (ompi_rma_header){0};
    batch.header.kind = origin->type ? OMPI_RMA_STREAM_PUT : OMPI_RMA_STREAM_GET;
    collect(&batch, &access->target, 0, access->bytes);
    reply *due = new_reply(win, target, access, 1);
    due->bytes = origin->type ? 1 : access->bytes;
    batch.header.tag = expect(due, origin->type ? NULL : &access->result);
    send_packet(win, target, &batch.header, NULL);
    if (origin->type) { /* the reply says that the target has all the data */
        target->unconfirmed = true;
        ompi_request_abandon(ompi_post_send(origin->address, origin->count, origin->type,
                                            target->rank, batch.header.tag + 1, win->comm,
                                            OMPI_CONTEXT_POINT));
    }
    return access->bytes;
}

static bool is_congested(const ompi_win *win, const ompi_rma_member *target)
{
    return target->reply_count >= MOST_REPLIES ||
           ompi_packet_backlog(ompi_rma_peer(win, target)) >= MOST_BACKLOG;
}

static int await_room(ompi_win *win, ompi_rma_member *target)
{
    const opal_peer *peer = ompi_rma_peer(win, target);
    opal_waiter waiter = {0};
    while (!peer->failed && is_congested(win, target))
        opal_wait(&waiter);
    return peer->failed ? ompi_rma_failed(target->rank) : MPI_SUCCESS;
}

static int send_rest(ompi_win *win, ompi_rma_member *target, ompi_rma_access *access,
                     int64_t offset)
{
    bool stream =
        offset == 0 && !access->op && access->bytes > STREAM_BYTES && is_one_block(&access->target);
    int error = MPI_SUCCESS;
    while (offset < access->bytes && !(error = await_room(win, target)))
        offset +=
            stream ? send_stream(win, target, access) : send_batch(win, target, access, offset);
    error = ompi_device_outcome(error);
    if (access->request) {
        count_parts(access->request, -1, error);
        return MPI_SUCCESS;
    }
    return error;
}

static void copy_mapped(const ompi_rma_access *access)
{
    const ompi_rma_buffer *to = access->origin.type ? &access->target : &access->result;
    const ompi_rma_buffer *from = access->origin.type ? &access->origin : &access->target;
    bool unlocked = opal_unlocked_begin(access->bytes); /* the caller holds the types */
    ompi_copy_typed(to->address, to->type, from->address, from->type, access->bytes);
    opal_unlocked_end(unlocked);
}

/* Single copies cost a system call for each block, or two in an accumulate. Under a fence the
 * target is going to serve packets in any case, and those are cheaper. */
static bool prefers_packets(const ompi_win *win, const ompi_rma_member *target,
                            const ompi_rma_access *access)
{
    return target->route != OMPI_RMA_MAPPED && win->fence == OMPI_RMA_FENCE_USED &&
           (access->op || !is_one_block(&access->target));
}

int ompi_rma_issue(ompi_win *win, ompi_rma_member *target, ompi_rma_access *access)
{
    if (target->route == OMPI_RMA_MAPPED && !access->op) {
        copy_mapped(access);
        return MPI_SUCCESS;
    }
    int64_t offset = 0;
    if (!prefers_packets(win, target, access))
        while (offset < access->bytes && target->route != OMPI_RMA_PACKETS)
            offset += perform_batch(win, target, access, offset);
    return send_rest(win, target, access, offset);
}

/* The reply to a flush is one byte. It is empty if the target refused an operation since the
 * previous flush. */
static void ask_to_confirm(ompi_win *win, ompi_rma_member *target)
{
    target->unconfirmed = false;
    ompi_rma_signal(win, target, OMPI_RMA_FLUSH, expect(new_reply(win, target, NULL, 1), NULL));
}

static int await_replies(ompi_win *win, ompi_rma_member *target, uint64_t last)
{
    opal_waiter waiter = {0};
    while (!opal_list_empty(&target->replies) &&
           OPAL_CONTAINER(target->replies.next, reply, link)->serial <= last)
        opal_wait(&waiter);
    int error = target->error;
    target->error = MPI_SUCCESS;
    if (error == MPIX_ERR_PROC_FAILED)
        return ompi_rma_failed(target->rank);
    if (error == OMPI_ERR_DEVICE)
        return ompi_error(error, "an operation on rank %d could not copy to or from device memory",
                          target->rank);
    if (error == MPI_ERR_RMA_RANGE)
        return ompi_error(error, "an operation was outside the memory attached at rank %d",
                          target->rank);
    return error ? ompi_error(error, "an operation on rank %d failed", target->rank) : MPI_SUCCESS;
}

int ompi_rma_await_packets(ompi_win *win, ompi_rma_member *first, int count, bool at_target)
{
    /* Once the window is unusable (see ompi_ft_bind()), a target may free it and not reply. */
    bool confirms = at_target && ompi_ft_check_usable(win->comm) == MPI_SUCCESS;
    for (int i = 0; confirms && i < count; i++)
        if (first[i].unconfirmed)
            ask_to_confirm(win, &first[i]);
    uint64_t last = win->serial; /* other threads may go on adding operations */
    int outcome = MPI_SUCCESS;
    for (int i = 0; i < count; i++) {
        int error = await_replies(win, &first[i], last);
        outcome = error ? error : outcome;
    }
    return outcome;
}

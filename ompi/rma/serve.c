/* The target's side of the packet route: checks each packet, performs it and replies. */
#include <stdlib.h>

#include "ompi/p2p/packet.h"
#include "ompi/rma/batch.h"

void ompi_rma_notify(ompi_comm *comm, int rank, int tag)
{
    ompi_request_abandon(
        ompi_post_send(NULL, 0, ompi_type(MPI_BYTE), rank, tag, comm, OMPI_CONTEXT_POINT));
}

/* Sends `data`, and frees it when that is done. */
static void reply(ompi_win *win, const ompi_rma_header *header, void *data, int64_t bytes)
{
    ompi_request *send = ompi_post_send(data, bytes, ompi_type(MPI_BYTE), header->origin,
                                        header->tag, win->comm, OMPI_CONTEXT_POINT);
    ompi_request_abandon_with(send, data);
}

static void reply_spoiled(ompi_win *win, const ompi_rma_header *header, int64_t bytes)
{
    ompi_request_abandon(
        ompi_post_spoiled_send(bytes, header->origin, header->tag, win->comm, OMPI_CONTEXT_POINT));
}

static bool in_range(const ompi_win *win, const ompi_rma_batch *batch)
{
    for (int i = 0; i < batch->header.run_count; i++)
        if (!ompi_rma_covers(&win->self->regions, 0, &batch->runs[i]))
            return false;
    return true;
}

static void serve_batch(ompi_win *win, const ompi_rma_batch *batch, const void *operand)
{
    const ompi_rma_header *header = &batch->header;
    if (!in_range(win, batch)) {
        if (header->tag)
            ompi_rma_notify(win->comm, header->origin, header->tag);
        else
            win->members[header->origin].refused = true;
        return;
    }
    void *fetched = header->tag ? opal_resize(NULL, header->bytes, 1) : NULL;
    ompi_rma_perform(win, win->self, batch, operand, fetched);
    bool spoiled = ompi_device_error();
    if (!fetched) {
        win->members[header->origin].spoiled |= spoiled;
    } else if (spoiled) {
        free(fetched);
        reply_spoiled(win, header, header->bytes);
    } else {
        reply(win, header, fetched, header->bytes);
    }
}

/* The reply's tag is the stream's minus one. It carries one byte, so that a spoiled send can report
 * a failed device copy in its place. */
static void acknowledge_stream(ompi_request *receive)
{
    ompi_comm *comm = (ompi_comm *)receive->owner;
    int origin = receive->transfer.rank;
    int tag = receive->transfer.tag - 1;
    ompi_request *send;
    if (receive->status.MPI_ERROR == OMPI_ERR_DEVICE)
        send = ompi_post_spoiled_send(1, origin, tag, comm, OMPI_CONTEXT_POINT);
    else
        send = ompi_post_send("", 1, ompi_type(MPI_BYTE), origin, tag, comm, OMPI_CONTEXT_POINT);
    ompi_request_abandon(send);
    ompi_request_retire(receive, NULL);
}

/* If the block is out of range, the message is still sent or received, with no data. */
static void serve_stream(ompi_win *win, const ompi_rma_batch *batch)
{
    const ompi_rma_header *header = &batch->header;
    void *block = ompi_displace(NULL, batch->runs[0].displacement);
    int64_t bytes = in_range(win, batch) ? header->bytes : 0;
    if (header->kind == OMPI_RMA_STREAM_GET) {
        ompi_request_abandon(ompi_post_send(block, bytes, ompi_type(MPI_BYTE), header->origin,
                                            header->tag, win->comm, OMPI_CONTEXT_POINT));
        return;
    }
    win->members[header->origin].refused |= bytes == 0;
    ompi_request *receive = ompi_post_recv(block, bytes, ompi_type(MPI_BYTE), header->origin,
                                           header->tag + 1, win->comm, OMPI_CONTEXT_POINT);
    if (receive->complete)
        acknowledge_stream(receive);
    else
        receive->on_complete = acknowledge_stream;
}

static bool serve_signal(ompi_win *win, const ompi_rma_header *header)
{
    ompi_rma_member *origin = &win->members[header->origin];
    if (header->kind == OMPI_RMA_FLUSH) {
        if (origin->spoiled)
            reply_spoiled(win, header, 1);
        else
            reply(win, header, opal_alloc(1, 1), !origin->refused);
        origin->refused = origin->spoiled = false;
        return true;
    }
    if (win->controls) /* its locks are in shared memory */
        return false;
    if (header->kind == OMPI_RMA_BYPASS)
        ompi_rma_serve_bypass(win, origin);
    else if (header->kind == OMPI_RMA_UNLOCK)
        ompi_rma_serve_unlock(win, origin);
    else if (header->kind == OMPI_RMA_LOCK_SHARED)
        return ompi_rma_serve_lock(win, origin, MPI_LOCK_SHARED, header->tag);
    else
        return ompi_rma_serve_lock(win, origin, MPI_LOCK_EXCLUSIVE, header->tag);
    return true;
}

static bool runs_add_up(const ompi_rma_batch *batch)
{
    int64_t left = batch->header.bytes, bytes;
    for (int i = 0; i < batch->header.run_count; i++) {
        const ompi_run *run = &batch->runs[i];
        if (run->length <= 0 || run->count <= 0 ||
            __builtin_mul_overflow(run->length, run->count, &bytes) || bytes > left)
            return false;
        left -= bytes;
    }
    return left == 0;
}

static bool is_sound_update(const ompi_rma_header *header)
{
    const ompi_datatype *element = ompi_rma_element(header);
    if (!element || element->basic != element || element->size <= 0 ||
        header->bytes % element->size != 0)
        return false;
    if (header->kind == OMPI_RMA_SWAP)
        return header->bytes == element->size;
    const ompi_op *op = ompi_rma_operator(header);
    return op && ompi_rma_check_op(op, element) == MPI_SUCCESS;
}

/* Whether the fields suit the kind. */
static bool is_sound(const ompi_rma_batch *batch)
{
    const ompi_rma_header *header = &batch->header;
    bool fits = header->bytes > 0 && header->bytes <= OMPI_RMA_BATCH_BYTES;
    bool replies = header->tag != 0;
    if (header->tag < 0 || header->tag % 2 != 0 || !runs_add_up(batch))
        return false;
    switch (header->kind) {
    case OMPI_RMA_PUT:
        return fits && !replies;
    case OMPI_RMA_GET:
        return fits && replies;
    case OMPI_RMA_ACCUMULATE:
    case OMPI_RMA_SWAP:
        return fits && is_sound_update(header);
    case OMPI_RMA_STREAM_PUT:
    case OMPI_RMA_STREAM_GET:
        return replies && header->run_count == 1 && batch->runs[0].count == 1;
    case OMPI_RMA_FLUSH:
    case OMPI_RMA_LOCK_SHARED:
    case OMPI_RMA_LOCK_EXCLUSIVE:
        return replies;
    default:
        return header->kind == OMPI_RMA_BYPASS || header->kind == OMPI_RMA_UNLOCK;
    }
}

bool ompi_rma_take_packet(opal_peer *from, const void *packet, size_t bytes)
{
    const ompi_rma_batch *batch = packet;
    const ompi_rma_header *header = packet;
    if (bytes < sizeof *header || header->run_count > OMPI_RMA_BATCH_RUNS)
        return false;
    size_t described = sizeof *header + header->run_count * sizeof(ompi_run);
    if (bytes < described || !is_sound(batch) ||
        (int64_t)(bytes - described) != ompi_rma_operand_bytes(header))
        return false;

    ompi_win *win = ompi_rma_find(header->context);
    if (!win) /* an unlock needs no reply, so it can arrive after MPI_Win_free */
        return true;
    if (header->origin < 0 || header->origin >= win->size || win->mapped ||
        ompi_comm_peer(win->comm, header->origin) != from)
        return false;
    if (header->kind >= OMPI_RMA_FLUSH)
        return serve_signal(win, header);
    if (header->kind >= OMPI_RMA_STREAM_PUT)
        serve_stream(win, batch);
    else
        serve_batch(win, batch, (const char *)packet + described);
    return true;
}

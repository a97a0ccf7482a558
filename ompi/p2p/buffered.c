/* Buffered sends. The attached buffer only limits how many bytes may be pending. The copies are on
 * the heap, so the buffer never fragments and may be any kind of memory. */
#include <inttypes.h>
#include <stdlib.h>

#include "generated/p2p.h"
#include "ompi/core/error.h"
#include "ompi/core/session.h"
#include "ompi/p2p/buffered.h"
#include "ompi/p2p/protocol.h"

struct ompi_buffer {
    void *address;
    int64_t size, used;
    opal_list entries; /* oldest first */
};

/* A message, or a flush that completes when it becomes the oldest entry. */
typedef struct entry {
    opal_list link;
    ompi_buffer *buffer;
    ompi_request *flush;
    int64_t bytes;
    char data[];
} entry;

ompi_buffer *ompi_process_buffer;

static void complete_flushes(ompi_buffer *buffer)
{
    while (!opal_list_empty(&buffer->entries)) {
        entry *oldest = OPAL_CONTAINER(buffer->entries.next, entry, link);
        /* NOLINTNEXTLINE(*unix.Malloc): an entry leaves the list before it is freed */
        ompi_request *flush = oldest->flush;
        if (!flush)
            return;
        opal_list_remove(&oldest->link);
        free(oldest);
        ompi_request_complete(flush, MPI_SUCCESS);
    }
}

static void message_has_left(ompi_request *send)
{
    entry *message = send->state;
    ompi_buffer *buffer = message->buffer;
    buffer->used -= message->bytes;
    opal_list_remove(&message->link);
    free(message);
    ompi_request_abandon(send);
    complete_flushes(buffer);
}

static ompi_buffer *buffer_for(const ompi_comm *comm)
{
    if (comm->buffer)
        return comm->buffer;
    return comm->session && comm->session->buffer ? comm->session->buffer : ompi_process_buffer;
}

static bool has_room(const ompi_buffer *buffer, int64_t bytes)
{
    return buffer &&
           (buffer->address == MPI_BUFFER_AUTOMATIC || bytes <= buffer->size - buffer->used);
}

static int check_room(const ompi_comm *comm, int64_t bytes)
{
    /* A buffered message may have been received without our knowing yet. */
    if (!has_room(buffer_for(comm), bytes))
        opal_poll();
    const ompi_buffer *buffer = buffer_for(comm);
    if (!buffer)
        return ompi_error(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
    if (!has_room(buffer, bytes))
        return ompi_error(MPI_ERR_BUFFER,
                          "the message has %" PRId64 " bytes, and the attached buffer has %" PRId64
                          " of %" PRId64 " free",
                          bytes, buffer->size - buffer->used, buffer->size);
    return MPI_SUCCESS;
}

int ompi_bsend(const void *buf, int64_t count, ompi_datatype *datatype, int dest, int tag,
               ompi_comm *comm)
{
    int64_t bytes = count * datatype->size;
    int error = dest == MPI_PROC_NULL ? MPI_SUCCESS : check_room(comm, bytes);
    if (error || dest == MPI_PROC_NULL ||
        ompi_send_at_once(buf, count, datatype, dest, tag, comm, OMPI_CONTEXT_POINT))
        return error;
    entry *message = malloc(sizeof *message + bytes);
    if (!message)
        return ompi_error(MPI_ERR_NO_MEM, "there is no memory to buffer %" PRId64 " bytes", bytes);
    *message = (entry){.buffer = buffer_for(comm), .bytes = bytes};
    ompi_gather_bytes(message->data, buf, datatype, 0, bytes);
    ompi_request *send = ompi_post_send(message->data, bytes, ompi_type(MPI_BYTE), dest, tag, comm,
                                        OMPI_CONTEXT_POINT);
    if (send->complete) {
        free(message);
        return ompi_request_retire(send, NULL);
    }
    message->buffer->used += bytes;
    opal_list_append(&message->buffer->entries, &message->link);
    send->state = message;
    send->on_complete = message_has_left;
    return MPI_SUCCESS;
}

int ompi_ibsend(const void *buf, int64_t count, ompi_datatype *datatype, int dest, int tag,
                ompi_comm *comm, ompi_request **request)
{
    int error = ompi_bsend(buf, count, datatype, dest, tag, comm);
    *request = error ? NULL : &ompi_request_done;
    return error;
}

static int start_persistent(ompi_request *request)
{
    const ompi_transfer *send = &request->transfer;
    int error = ompi_bsend(send->buffer, send->count, send->type, send->rank, send->tag,
                           ompi_comm_of(request));
    if (!error)
        ompi_request_complete(request, MPI_SUCCESS);
    return error;
}

int ompi_bsend_init(const void *buf, int64_t count, ompi_datatype *datatype, int dest, int tag,
                    ompi_comm *comm, ompi_request **request)
{
    static const ompi_request_ops ops = {.start = start_persistent};
    *request = ompi_transfer_new(&ops, buf, count, datatype, dest, tag, comm, OMPI_CONTEXT_POINT);
    return MPI_SUCCESS;
}

/* The buffers themselves */

int ompi_buffer_attach(ompi_buffer **place, void *address, int64_t size)
{
    if (*place)
        return ompi_error(MPI_ERR_BUFFER, "a buffer is attached already");
    if (address == MPI_BUFFER_AUTOMATIC)
        size = 0;
    if (size < 0)
        return ompi_error(MPI_ERR_ARG, "size is %" PRId64, size);
    if (!address && size)
        return ompi_bad_buffer("buffer");
    *place = opal_alloc(1, sizeof **place);
    **place = (ompi_buffer){address, size};
    opal_list_init(&(*place)->entries);
    return MPI_SUCCESS;
}

int ompi_buffer_iflush(ompi_buffer *buffer, void *owner, ompi_request **request)
{
    static const ompi_request_ops ops = {0};
    if (!buffer || opal_list_empty(&buffer->entries)) {
        *request = &ompi_request_done;
        return MPI_SUCCESS;
    }
    entry *marker = opal_alloc(1, sizeof *marker);
    *request = marker->flush = ompi_request_new(&ops, owner);
    opal_list_append(&buffer->entries, &marker->link);
    return MPI_SUCCESS;
}

int ompi_buffer_flush(ompi_buffer *buffer)
{
    ompi_request *request;
    ompi_buffer_iflush(buffer, NULL, &request);
    return ompi_request_await(request, NULL);
}

void ompi_buffer_close(ompi_buffer **place)
{
    ompi_buffer *buffer = *place;
    *place = NULL;
    ompi_buffer_flush(buffer);
    free(buffer);
}

void ompi_buffer_close_process(void)
{
    ompi_buffer_close(&ompi_process_buffer);
}

int ompi_buffer_detach(ompi_buffer **place, void *address, int64_t *size)
{
    if (!address)
        return ompi_bad_pointer("buffer_addr");
    /* Libraries detach to learn what the program had attached, so having none is no error. */
    *(void **)address = *place ? (*place)->address : NULL;
    *size = *place ? (*place)->size : 0;
    ompi_buffer_close(place);
    return MPI_SUCCESS;
}

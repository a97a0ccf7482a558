/* Probes, matched probes and matched receives. */
#include "generated/p2p.h"
#include "ompi/core/error.h"
#include "ompi/p2p/match.h"
#include "ompi/p2p/protocol.h"

static ompi_message no_process;

__attribute__((constructor)) static void predefine(void)
{
    ompi_object_predefine(&no_process, OMPI_MESSAGE, MPI_MESSAGE_NO_PROC, NULL);
}

static ompi_message *peek(int source, int tag, ompi_comm *comm, bool claim, MPI_Status *status)
{
    if (source == MPI_PROC_NULL) {
        ompi_status_fill(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
        return &no_process;
    }
    ompi_queues *queues = ompi_queues_of(comm);
    if (!queues->unreceived)
        return NULL;
    ompi_envelope wanted = {comm->context + OMPI_CONTEXT_POINT, source, tag};
    ompi_message *message = ompi_message_find(queues, &wanted, claim);
    if (message) {
        const ompi_envelope *envelope = &message->nodes[0].envelope;
        ompi_status_fill(status, envelope->source, envelope->tag, message->bytes);
    }
    return message;
}

enum { BLOCKING = 1, MATCHING = 2 };

/* While there is a probe, a message arrives only under the exclusive lock, whose holder wakes it.
 */
static void await_message(ompi_comm *comm, opal_waiter *waiter)
{
    ompi_queues_of(comm)->probes++;
    opal_wait(waiter);
    comm->queues->probes--;
}

static int probe(int source, int tag, ompi_comm *comm, int flags, ompi_message **found,
                 MPI_Status *status)
{
    opal_waiter waiter = {0};
    for (bool polled = false;; polled = true) {
        *found = comm->revoked ? NULL : peek(source, tag, comm, flags & MATCHING, status);
        if (*found)
            return MPI_SUCCESS;
        int error = ompi_source_error(comm, source, OMPI_CONTEXT_POINT);
        if (error)
            return ompi_error(error, comm->revoked ? "the communicator has been revoked"
                                                   : "a rank that might have sent has died");
        if (flags & BLOCKING)
            await_message(comm, &waiter);
        else if (!polled)
            opal_poll();
        else
            return MPI_SUCCESS;
    }
}

int ompi_probe(int source, int tag, ompi_comm *comm, MPI_Status *status)
{
    ompi_message *found;
    return probe(source, tag, comm, BLOCKING, &found, status);
}

int ompi_iprobe(int source, int tag, ompi_comm *comm, int *flag, MPI_Status *status)
{
    ompi_message *found;
    int error = probe(source, tag, comm, 0, &found, status);
    *flag = found != NULL;
    return error;
}

/* The receive frees the message itself. */
static void lose_handle(void *message)
{
}

static void set_aside(ompi_message *message, ompi_comm *comm)
{
    if (!message || message == &no_process)
        return;
    ompi_match_remove_unexpected(message);
    ompi_object_init(message, OMPI_MESSAGE, lose_handle);
    message->comm = ompi_retain(comm);
}

int ompi_mprobe(int source, int tag, ompi_comm *comm, ompi_message **message, MPI_Status *status)
{
    int error = probe(source, tag, comm, BLOCKING | MATCHING, message, status);
    set_aside(*message, comm);
    return error;
}

int ompi_improbe(int source, int tag, ompi_comm *comm, int *flag, ompi_message **message,
                 MPI_Status *status)
{
    int error = probe(source, tag, comm, MATCHING, message, status);
    set_aside(*message, comm);
    *flag = *message != NULL;
    return error;
}

int ompi_imrecv(void *buf, int64_t count, ompi_datatype *datatype, ompi_message **message,
                ompi_request **request)
{
    ompi_message *taken = *message;
    *message = NULL;
    if (taken == &no_process) {
        *request = ompi_request_new(&ompi_receive_ops, NULL);
        (*request)->status.MPI_SOURCE = MPI_PROC_NULL;
        ompi_request_complete(*request, MPI_SUCCESS);
        return MPI_SUCCESS;
    }
    const ompi_envelope *envelope = &taken->nodes[0].envelope;
    *request = ompi_transfer_new(&ompi_receive_ops, buf, count, datatype, envelope->source,
                                 envelope->tag, taken->comm, OMPI_CONTEXT_POINT);
    ompi_release(taken->comm);
    ompi_release(taken);
    ompi_transfer_rewind(&(*request)->transfer);
    ompi_receive_message(*request, taken);
    return MPI_SUCCESS;
}

int ompi_mrecv(void *buf, int64_t count, ompi_datatype *datatype, ompi_message **message,
               MPI_Status *status)
{
    ompi_object *comm = ompi_retain((*message)->comm);
    ompi_request *request;
    ompi_imrecv(buf, count, datatype, message, &request);
    int error = ompi_request_await(request, status);
    if (error)
        ompi_error_blame(comm);
    ompi_release(comm);
    return error;
}

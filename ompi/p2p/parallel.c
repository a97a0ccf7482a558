/* Eager sends and receives for threads that work in parallel. */
#include "ompi/p2p/parallel.h"

#include <stdlib.h>

#include "generated/request.h"
#include "ompi/core/call.h"
#include "opal/progress/lock.h"
#include "opal/progress/thread.h"

/* A process's messages to itself cost no credit, as long as they stay within these limits. */
enum { LONGEST_TO_SELF = 32 * OPAL_KIB, MOST_FROM_SELF = OPAL_MIB };

/* A message that is being sent to this process, or that has arrived in one packet. */
typedef struct arrival {
    opal_peer *from;
    ompi_envelope envelope;
    const void *buffer;
    const ompi_datatype *type; /* or NULL, if the buffer holds the packed form */
    int64_t bytes;
} arrival;

static inline bool is_usual(const ompi_comm *comm)
{
    return OPAL_LIKELY(comm->queues && !comm->revoked);
}

/* Whether completing the receive with this many bytes takes no more than a copy and a flag. */
static inline bool is_simple(const ompi_request *receive, int64_t bytes)
{
    return OPAL_LIKELY(bytes <= receive->transfer.bytes && !receive->on_complete &&
                       !receive->abandoned && !receive->waiter && !receive->transfer.stage);
}

static inline void copy_into(const ompi_transfer *receive, const arrival *message)
{
    if (OPAL_LIKELY(receive->plain && !message->type && message->bytes < OPAL_UNLOCKED_BYTES))
        opal_copy(receive->plain, message->buffer, message->bytes);
    else
        ompi_copy_typed(receive->buffer, receive->type, message->buffer,
                        message->type ? message->type : ompi_type(MPI_BYTE), message->bytes);
}

static inline void fill(ompi_request *receive, const arrival *message)
{
    ompi_receive_record_match(receive, message->from, &message->envelope, message->bytes);
    copy_into(&receive->transfer, message);
    receive->transfer.state = OMPI_TRANSFER_NONE;
    ompi_parallel_set_complete(receive);
}

/* The same with no lock, so that a long copy does not hold up a thread that wants it exclusively.
 * Such a thread may meanwhile begin to wait for the receive, or free it. */
static OPAL_NOINLINE void fill_unlocked(opal_thread *self, ompi_request *receive,
                                        const arrival *message)
{
    ompi_receive_record_match(receive, message->from, &message->envelope, message->bytes);
    receive->transfer.state = OMPI_TRANSFER_READING;
    opal_unlock_shared(self);
    copy_into(&receive->transfer, message);
    opal_relock_shared(self);
    if (is_simple(receive, message->bytes)) {
        self->work--;
        receive->transfer.state = OMPI_TRANSFER_NONE;
        ompi_parallel_set_complete(receive);
        return;
    }
    opal_unlock_shared(self);
    opal_lock();
    ompi_receive_finish(receive, MPI_SUCCESS);
    opal_unlock();
    opal_relock_shared(self);
}

static ompi_message *copy_of(ompi_queues *queues, const arrival *message)
{
    ompi_message *copy =
        ompi_message_new(queues, message->from, &message->envelope, message->bytes, false, true);
    if (message->type)
        ompi_gather_bytes(copy->data, message->buffer, message->type, 0, message->bytes);
    else
        opal_copy(copy->data, message->buffer, message->bytes);
    copy->arrived = message->bytes;
    copy->has_credit = message->from != opal_self;
    return copy;
}

static inline bool may_hold(const ompi_queues *queues, const arrival *message)
{
    return !queues->probes &&
           (message->from != opal_self ||
            (message->bytes <= LONGEST_TO_SELF && queues->eager_bytes < MOST_FROM_SELF));
}

/* Gives a message to its receive, or holds a copy as unexpected. `channel` is the one whose credit
 * it has used, or NULL. Returns false, with no effect, if that needs the exclusive lock. */
OPAL_INLINE bool match(opal_thread *self, ompi_queues *queues, ompi_channel *channel,
                       const arrival *message)
{
    ompi_message *copy = NULL;
    opal_spin_lock(&queues->lock);
    ompi_request *receive = ompi_match_receive(queues, &message->envelope);
    if (!receive && may_hold(queues, message)) {
        /* Other threads use the queues while we copy, and may post the receive. */
        opal_spin_unlock(&queues->lock);
        copy = copy_of(queues, message);
        opal_spin_lock(&queues->lock);
        receive = ompi_match_receive(queues, &message->envelope);
        if (!receive) {
            ompi_match_add_unexpected(copy);
            opal_spin_unlock(&queues->lock);
            return true;
        }
    }
    bool taken = receive && is_simple(receive, message->bytes) &&
                 (!channel || ompi_credit_repay_shared(channel, message->bytes));
    if (OPAL_LIKELY(taken))
        ompi_match_unpost(queues, receive);
    opal_spin_unlock(&queues->lock);
    if (OPAL_UNLIKELY(copy))
        free(copy);

    if (taken && !channel && message->bytes >= OPAL_UNLOCKED_BYTES) {
        fill_unlocked(self, receive, message);
    } else if (taken) {
        self->work--;
        fill(receive, message);
    }
    return taken;
}

bool ompi_parallel_deliver(opal_peer *from, const void *packet, size_t bytes)
{
    if (bytes < sizeof(ompi_eager_packet) || ompi_events_heard || ompi_matches_observed ||
        ompi_credit_is_short())
        return false;
    const ompi_eager_packet header = *(const ompi_eager_packet *)packet;
    ompi_channel *channel = from->channel;
    if (header.type != OMPI_PACKET_EAGER || header.bytes != bytes - sizeof header ||
        !ompi_envelope_is_concrete(&header.envelope) || !channel || channel->filling ||
        channel->gathering || !opal_peer_in_job(from))
        return false;
    /* The library's own messages have waiters that only the exclusive lock's holder wakes. */
    ompi_queues *queues = ompi_queues_find(&header.envelope);
    if (!queues || !queues->comm || queues->comm->object.kind != OMPI_COMM ||
        header.envelope.context != queues->context + OMPI_CONTEXT_POINT)
        return false;

    arrival message = {.from = from,
                       .envelope = header.envelope,
                       .buffer = (const char *)packet + sizeof header,
                       .bytes = header.bytes};
    if (!match(opal_thread_find(opal_thread_pointer()), queues, channel, &message))
        return false;
    if (header.credit) {
        opal_spin_lock(&channel->lock);
        channel->credit += header.credit;
        opal_spin_unlock(&channel->lock);
    }
    return true;
}

/* Sending */

OPAL_INLINE bool try_send(opal_thread *self, const void *buf, int64_t count, ompi_datatype *type,
                          int dest, int tag, ompi_comm *comm)
{
    if (dest == MPI_PROC_NULL)
        return true;
    opal_peer *to = ompi_comm_peer_if_used(comm, dest);
    ompi_envelope envelope = {comm->context + OMPI_CONTEXT_POINT, comm->rank, tag};
    if (to == opal_self) {
        arrival message = {.from = to,
                           .envelope = envelope,
                           .buffer = type->dense ? ompi_displace(buf, type->true_lb) : buf,
                           .type = type->dense ? NULL : type,
                           .bytes = count * type->size};
        /* An earlier message that is still on its way has such a poller. */
        return !opal_exclusive_pollers && match(self, comm->queues, NULL, &message);
    }
    ompi_channel *channel = to ? to->channel : NULL;
    if (OPAL_UNLIKELY(!channel || !to->transport || !to->transport->reserve_shared))
        return false;
    opal_spin_lock(&channel->lock);
    bool sent = ompi_send_eager(buf, count, type, type->dense, to, envelope, true);
    opal_spin_unlock(&channel->lock);
    return sent;
}

bool ompi_parallel_send(opal_thread *self, const void *buf, int64_t count, ompi_datatype *datatype,
                        int dest, int tag, ompi_comm *comm)
{
    return is_usual(comm) && try_send(self, buf, count, datatype, dest, tag, comm);
}

/* Receiving */

static inline bool has_spares(opal_thread *self, int count)
{
    return OPAL_LIKELY(self->spare_count >= count) || ompi_parallel_restock(self, count);
}

/* As ompi_transfer_new(), from the thread's own spares. */
OPAL_INLINE ompi_request *new_transfer(opal_thread *self, const ompi_request_ops *ops,
                                       const void *buffer, int64_t count, ompi_datatype *type,
                                       int rank, int tag, ompi_comm *comm)
{
    ompi_request *request = self->spare_requests;
    self->spare_requests = request->next_spare;
    self->spare_count--;
    opal_add_later(self, &comm->object.references, 1);
    opal_add_later(self, &type->object.references, 1);
    ompi_request_init(request, ops, comm);
    ompi_transfer_init(&request->transfer, buffer, count, type, rank, tag, OMPI_CONTEXT_POINT);
    return request;
}

static inline bool may_take(const ompi_request *receive, const ompi_message *message)
{
    return !message->is_rendezvous && message->arrived == message->bytes &&
           message->bytes <= receive->transfer.bytes && opal_peer_in_job(message->from) &&
           !ompi_credit_is_short() &&
           (!message->has_credit ||
            ompi_credit_repay_shared(message->from->channel, message->bytes));
}

/* Posts an active receive, or completes it. Returns false if it has to be started under the
 * exclusive lock. */
OPAL_INLINE bool start_receive(opal_thread *self, ompi_request *receive)
{
    ompi_transfer *transfer = &receive->transfer;
    ompi_comm *comm = ompi_comm_of(receive);
    ompi_queues *queues = comm->queues;
    if (OPAL_UNLIKELY(transfer->rank == MPI_PROC_NULL)) {
        receive->status.MPI_SOURCE = MPI_PROC_NULL;
        return receive->complete = true;
    }
    if (transfer->rank != MPI_ANY_SOURCE && !ompi_comm_peer_if_used(comm, transfer->rank))
        return false;
    ompi_transfer_rewind(transfer);
    ompi_receive_address(transfer, comm);

    opal_spin_lock(&queues->lock);
    ompi_message *message =
        queues->unreceived ? ompi_match_message(queues, &transfer->node.envelope) : NULL;
    bool started = !message || may_take(receive, message);
    if (!message)
        ompi_match_post(queues, receive);
    else if (started)
        ompi_match_remove_unexpected(message);
    opal_spin_unlock(&queues->lock);

    if (!message) {
        self->work++;
    } else if (started) {
        fill(receive, &(arrival){.from = message->from,
                                 .envelope = message->nodes[0].envelope,
                                 .buffer = message->data,
                                 .bytes = message->bytes});
        free(message);
    }
    return started;
}

bool ompi_parallel_irecv(opal_thread *self, void *buf, int64_t count, ompi_datatype *datatype,
                         int source, int tag, ompi_comm *comm, ompi_request **request)
{
    if (!is_usual(comm) || opal_progress_thread_is_wanted() || !has_spares(self, 1))
        return false;
    *request = new_transfer(self, &ompi_receive_ops, buf, count, datatype, source, tag, comm);
    if (OPAL_LIKELY(start_receive(self, *request)))
        return true;
    ompi_parallel_recycle(self, *request);
    return false;
}

static int finish_exchange(const ompi_unfinished *rest)
{
    ompi_request *receive = rest->receive;
    if (!receive->complete && receive->transfer.state == OMPI_TRANSFER_NONE)
        ompi_receive_start(receive);
    if (rest->send)
        ompi_send_start(rest->send);
    return ompi_await_exchange(rest->send ? rest->send : &ompi_request_done, receive, rest->status);
}

bool ompi_parallel_sendrecv(opal_thread *self, ompi_unfinished *rest, const void *sendbuf,
                            int64_t sendcount, ompi_datatype *sendtype, int dest, int sendtag,
                            void *recvbuf, int64_t recvcount, ompi_datatype *recvtype, int source,
                            int recvtag, ompi_comm *comm, MPI_Status *status)
{
    if (!is_usual(comm) || !has_spares(self, 2))
        return false;
    ompi_request *receive =
        new_transfer(self, &ompi_receive_ops, recvbuf, recvcount, recvtype, source, recvtag, comm);
    bool started = start_receive(self, receive);
    bool sent = try_send(self, sendbuf, sendcount, sendtype, dest, sendtag, comm);
    if (OPAL_LIKELY(started && sent && ompi_parallel_await(self, receive, status)))
        return true;
    *rest = (ompi_unfinished){.resume = finish_exchange, .receive = receive, .status = status};
    if (!sent)
        rest->send =
            new_transfer(self, &ompi_send_ops, sendbuf, sendcount, sendtype, dest, sendtag, comm);
    return true;
}

/* Persistent requests */

bool ompi_parallel_start(opal_thread *self, ompi_request *request)
{
    bool sends = request->ops == &ompi_persistent_send_ops;
    const ompi_transfer *transfer = &request->transfer;
    if ((!sends && request->ops != &ompi_persistent_receive_ops) || request->active ||
        transfer->synchronous || !is_usual(ompi_comm_of(request)) ||
        (!sends && opal_progress_thread_is_wanted()))
        return false;
    if (sends && !ompi_parallel_send(self, transfer->buffer, transfer->count, transfer->type,
                                     transfer->rank, transfer->tag, ompi_comm_of(request)))
        return false;
    ompi_request_activate(request);
    if (sends)
        request->complete = true;
    else if (!start_receive(self, request))
        return request->active = false;
    return true;
}

static int start_the_rest(const ompi_unfinished *rest)
{
    return ompi_startall(rest->count, rest->handles);
}

bool ompi_parallel_startall(opal_thread *self, ompi_unfinished *rest, int count,
                            MPI_Request handles[])
{
    for (int i = 0; i < count; i++)
        if (!ompi_lookup(handles[i], OMPI_REQUEST))
            return false;
    for (; count; count--, handles++) {
        /* A long send gives up the lock, and so any look-up may fail. */
        ompi_request *request = ompi_lookup(*handles, OMPI_REQUEST);
        if (!request || opal_peer_failures || !ompi_parallel_start(self, request))
            break;
    }
    if (count)
        *rest = (ompi_unfinished){.resume = start_the_rest, .count = count, .handles = handles};
    return true;
}

/* Probes */

typedef enum sighting { NO_MESSAGE, MESSAGE, UNDECIDED } sighting;

/* An RTS may have been cancelled, which only the exclusive lock's holder can settle. */
static sighting peek(int source, int tag, ompi_comm *comm, MPI_Status *status)
{
    if (!is_usual(comm) || source == MPI_PROC_NULL)
        return UNDECIDED;
    ompi_envelope wanted = {comm->context + OMPI_CONTEXT_POINT, source, tag};
    opal_spin_lock(&comm->queues->lock);
    const ompi_message *message = ompi_match_message(comm->queues, &wanted);
    sighting seen = !message ? NO_MESSAGE : message->is_rendezvous ? UNDECIDED : MESSAGE;
    if (seen == MESSAGE)
        ompi_status_fill(status, message->nodes[0].envelope.source, message->nodes[0].envelope.tag,
                         message->bytes);
    opal_spin_unlock(&comm->queues->lock);
    return seen;
}

/* Polls between two looks, or with `waits` until there is a message. Polling may give up the lock,
 * and another thread may then free the communicator. */
static sighting probe(opal_thread *self, int source, int tag, ompi_comm *comm, bool waits,
                      MPI_Status *status)
{
    const void *handle = ompi_handle(comm);
    opal_waiter waiter = {0};
    sighting seen = peek(source, tag, comm, status);
    for (bool again = true; seen == NO_MESSAGE && again; again = waits) {
        if (!opal_wait_shared(self, &waiter) || !ompi_lookup(handle, OMPI_COMM))
            return UNDECIDED;
        seen = peek(source, tag, comm, status);
    }
    return seen;
}

bool ompi_parallel_probe(opal_thread *self, int source, int tag, ompi_comm *comm,
                         MPI_Status *status)
{
    return probe(self, source, tag, comm, true, status) == MESSAGE;
}

bool ompi_parallel_iprobe(opal_thread *self, int source, int tag, ompi_comm *comm, int *flag,
                          MPI_Status *status)
{
    sighting seen = probe(self, source, tag, comm, false, status);
    *flag = seen == MESSAGE;
    return seen != UNDECIDED;
}

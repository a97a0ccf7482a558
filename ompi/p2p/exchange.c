/* A send and a receive as one operation. */
#include <inttypes.h>
#include <stdlib.h>

#include "generated/p2p.h"
#include "ompi/core/error.h"
#include "ompi/p2p/protocol.h"

int ompi_await_exchange(ompi_request *send, ompi_request *receive, MPI_Status *status)
{
    int receive_error = ompi_request_await(receive, status);
    int send_error = ompi_request_await(send, NULL);
    return send_error ? send_error : receive_error;
}

int ompi_sendrecv(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, int dest,
                  int sendtag, void *recvbuf, int64_t recvcount, ompi_datatype *recvtype,
                  int source, int recvtag, ompi_comm *comm, MPI_Status *status)
{
    ompi_request *send = ompi_post_blocking_send(sendbuf, sendcount, sendtype, dest, sendtag, comm,
                                                 OMPI_CONTEXT_POINT);
    ompi_request *receive =
        ompi_post_recv(recvbuf, recvcount, recvtype, source, recvtag, comm, OMPI_CONTEXT_POINT);
    return ompi_await_exchange(send, receive, status);
}

typedef struct exchange {
    ompi_request *send, *receive; /* retired with the whole, which keeps their reasons */
    void *copy;
} exchange;

static void half_is_over(ompi_request *half)
{
    ompi_request *whole = half->state;
    const exchange *both = whole->state;
    if (!both->send->complete || !both->receive->complete)
        return;
    whole->status = both->receive->status;
    int error = both->send->status.MPI_ERROR;
    ompi_request_complete(whole, error ? error : both->receive->status.MPI_ERROR);
}

static int cancel(ompi_request *whole)
{
    const exchange *both = whole->state;
    ompi_request *receive = both->receive;
    if (!both->send->complete && !receive->complete)
        ompi_request_cancel(both->send);
    return ompi_request_cancel(receive->complete ? both->send : receive);
}

static int free_exchange(ompi_request *whole)
{
    exchange *both = whole->state;
    ompi_request_retire(both->receive, NULL);
    ompi_request_retire(both->send, NULL);
    free(both->copy);
    free(both);
    return MPI_SUCCESS;
}

static const ompi_request_ops exchange_ops = {.cancel = cancel, .free = free_exchange};

static ompi_request *join(ompi_request *send, ompi_request *receive, void *copy, ompi_comm *comm)
{
    ompi_request *whole = ompi_request_new(&exchange_ops, comm);
    exchange *both = whole->state = opal_alloc(1, sizeof *both);
    *both = (exchange){send, receive, copy};
    if (!send->complete) {
        send->state = whole;
        send->on_complete = half_is_over;
    }
    receive->state = whole;
    if (receive->complete)
        half_is_over(receive);
    else
        receive->on_complete = half_is_over;
    return whole;
}

int ompi_isendrecv(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, int dest,
                   int sendtag, void *recvbuf, int64_t recvcount, ompi_datatype *recvtype,
                   int source, int recvtag, ompi_comm *comm, ompi_request **request)
{
    ompi_request *send =
        ompi_post_send(sendbuf, sendcount, sendtype, dest, sendtag, comm, OMPI_CONTEXT_POINT);
    ompi_request *receive =
        ompi_post_recv(recvbuf, recvcount, recvtype, source, recvtag, comm, OMPI_CONTEXT_POINT);
    *request = join(send, receive, NULL, comm);
    return MPI_SUCCESS;
}

int ompi_isendrecv_replace(void *buf, int64_t count, ompi_datatype *datatype, int dest, int sendtag,
                           int source, int recvtag, ompi_comm *comm, ompi_request **request)
{
    ompi_request *send = &ompi_request_done;
    void *copy = NULL;
    if (!ompi_send_at_once(buf, count, datatype, dest, sendtag, comm, OMPI_CONTEXT_POINT)) {
        int64_t bytes = count * datatype->size;
        if (!(copy = malloc(bytes + 1)))
            return ompi_error(MPI_ERR_NO_MEM, "there is no memory for a copy of %" PRId64 " bytes",
                              bytes);
        ompi_gather_bytes(copy, buf, datatype, 0, bytes);
        send = ompi_post_send(copy, bytes, ompi_type(MPI_BYTE), dest, sendtag, comm,
                              OMPI_CONTEXT_POINT);
    }
    ompi_request *receive =
        ompi_post_recv(buf, count, datatype, source, recvtag, comm, OMPI_CONTEXT_POINT);
    *request = join(send, receive, copy, comm);
    return MPI_SUCCESS;
}

int ompi_sendrecv_replace(void *buf, int64_t count, ompi_datatype *datatype, int dest, int sendtag,
                          int source, int recvtag, ompi_comm *comm, MPI_Status *status)
{
    ompi_request *request;
    int error = ompi_isendrecv_replace(buf, count, datatype, dest, sendtag, source, recvtag, comm,
                                       &request);
    return error ? error : ompi_request_await(request, status);
}

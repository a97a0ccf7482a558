/* The standard, synchronous and ready sends, and the receive, in all three forms. */
#include "generated/p2p.h"
#include "ompi/p2p/protocol.h"

int ompi_isend(const void *buf, int64_t count, ompi_datatype *datatype, int dest, int tag,
               ompi_comm *comm, ompi_request **request)
{
    *request = ompi_post_send(buf, count, datatype, dest, tag, comm, OMPI_CONTEXT_POINT);
    return MPI_SUCCESS;
}

int ompi_send(const void *buf, int64_t count, ompi_datatype *datatype, int dest, int tag,
              ompi_comm *comm)
{
    ompi_request *request =
        ompi_post_blocking_send(buf, count, datatype, dest, tag, comm, OMPI_CONTEXT_POINT);
    return request == &ompi_request_done ? MPI_SUCCESS : ompi_request_await(request, NULL);
}

int ompi_send_init(const void *buf, int64_t count, ompi_datatype *datatype, int dest, int tag,
                   ompi_comm *comm, ompi_request **request)
{
    *request = ompi_transfer_new(&ompi_persistent_send_ops, buf, count, datatype, dest, tag, comm,
                                 OMPI_CONTEXT_POINT);
    return MPI_SUCCESS;
}

int ompi_issend(const void *buf, int64_t count, ompi_datatype *datatype, int dest, int tag,
                ompi_comm *comm, ompi_request **request)
{
    *request = ompi_transfer_new(&ompi_send_ops, buf, count, datatype, dest, tag, comm,
                                 OMPI_CONTEXT_POINT);
    (*request)->transfer.synchronous = true;
    return ompi_send_start(*request);
}

int ompi_ssend(const void *buf, int64_t count, ompi_datatype *datatype, int dest, int tag,
               ompi_comm *comm)
{
    ompi_request *request = ompi_transfer_new(&ompi_send_ops, buf, count, datatype, dest, tag, comm,
                                              OMPI_CONTEXT_POINT);
    request->transfer.synchronous = request->transfer.blocking = true;
    ompi_send_start(request);
    return ompi_request_await(request, NULL);
}

int ompi_ssend_init(const void *buf, int64_t count, ompi_datatype *datatype, int dest, int tag,
                    ompi_comm *comm, ompi_request **request)
{
    ompi_send_init(buf, count, datatype, dest, tag, comm, request);
    (*request)->transfer.synchronous = true;
    return MPI_SUCCESS;
}

int ompi_irecv(void *buf, int64_t count, ompi_datatype *datatype, int source, int tag,
               ompi_comm *comm, ompi_request **request)
{
    *request = ompi_post_recv(buf, count, datatype, source, tag, comm, OMPI_CONTEXT_POINT);
    return MPI_SUCCESS;
}

int ompi_recv(void *buf, int64_t count, ompi_datatype *datatype, int source, int tag,
              ompi_comm *comm, MPI_Status *status)
{
    return ompi_request_await(
        ompi_post_recv(buf, count, datatype, source, tag, comm, OMPI_CONTEXT_POINT), status);
}

int ompi_recv_init(void *buf, int64_t count, ompi_datatype *datatype, int source, int tag,
                   ompi_comm *comm, ompi_request **request)
{
    *request = ompi_transfer_new(&ompi_persistent_receive_ops, buf, count, datatype, source, tag,
                                 comm, OMPI_CONTEXT_POINT);
    return MPI_SUCCESS;
}

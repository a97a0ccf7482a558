/* The fast paths of sends and receives; see "Quick entries" in ompi/bindings/README.md. */
#ifndef OMPI_P2P_QUICK_H
#define OMPI_P2P_QUICK_H

#include "ompi/p2p/match.h"
#include "ompi/p2p/protocol.h"
#include "opal/progress/thread.h"

OPAL_INLINE bool ompi_quick_send(const void *buf, int64_t count, ompi_datatype *datatype, int dest,
                                 int tag, ompi_comm *comm)
{
    if (OPAL_UNLIKELY(!datatype->dense || comm->revoked || dest == MPI_PROC_NULL))
        return false;
    ompi_envelope envelope = {comm->context + OMPI_CONTEXT_POINT, comm->rank, tag};
    opal_peer *to = ompi_comm_peer_if_used(comm, dest);
    return OPAL_LIKELY(to) && ompi_send_eager(buf, count, datatype, true, to, envelope, false);
}

OPAL_INLINE bool ompi_quick_isend(const void *buf, int64_t count, ompi_datatype *datatype, int dest,
                                  int tag, ompi_comm *comm, ompi_request **request)
{
    *request = &ompi_request_done;
    return ompi_quick_send(buf, count, datatype, dest, tag, comm);
}

OPAL_INLINE bool ompi_quick_irecv(void *buf, int64_t count, ompi_datatype *datatype, int source,
                                  int tag, ompi_comm *comm, ompi_request **request)
{
    if (OPAL_UNLIKELY(!datatype->dense || comm->revoked || source == MPI_PROC_NULL ||
                      opal_peer_failures || !comm->queues || comm->queues->unreceived ||
                      !ompi_spare_requests))
        return false;
    ompi_request *receive = *request = ompi_transfer_new(&ompi_receive_ops, buf, count, datatype,
                                                         source, tag, comm, OMPI_CONTEXT_POINT);
    ompi_transfer_rewind_to(&receive->transfer, ompi_displace(buf, datatype->true_lb));
    ompi_receive_address(&receive->transfer, comm);
    ompi_match_post(comm->queues, receive);
    opal_outstanding_work++;
    opal_progress_hand_over();
    return true;
}

#endif

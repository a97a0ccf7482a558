/* Point-to-point messages, as the rest of ompi sees them. Callers hold the lock. */
#ifndef OMPI_P2P_P2P_H
#define OMPI_P2P_P2P_H

#include "ompi/core/comm.h"
#include "ompi/core/request.h"

/* Start a standard send or a receive with checked arguments, wildcards and MPI_PROC_NULL included.
 * The request holds the communicator and the type. It may be complete already, and a send's may be
 * ompi_request_done. Errors come through the request. Neither runs progress or gives up the lock,
 * so a packet handler or a completion callback may call them. The exception is a send at
 * OMPI_CONTEXT_POINT on a communicator of the user's, which may give it up to pack. */
ompi_request *ompi_post_send(const void *buffer, int64_t count, ompi_datatype *type, int dest,
                             int tag, ompi_comm *comm, ompi_context_offset context_offset);
ompi_request *ompi_post_recv(void *buffer, int64_t count, ompi_datatype *type, int source, int tag,
                             ompi_comm *comm, ompi_context_offset context_offset);

/* The same, for a send that the program cannot cancel. */
ompi_request *ompi_post_blocking_send(const void *buffer, int64_t count, ompi_datatype *type,
                                      int dest, int tag, ompi_comm *comm,
                                      ompi_context_offset context_offset);

/* Replaces a send whose data a device fault has spoiled. Both this send and the matching receive
 * end with OMPI_ERR_DEVICE. */
ompi_request *ompi_post_spoiled_send(int64_t bytes, int dest, int tag, ompi_comm *comm,
                                     ompi_context_offset context_offset);

/* Drops the unreceived messages of a communicator that is being destroyed, now and from now on. */
void ompi_p2p_forget(ompi_comm *comm);

/* Runs progress until every send on the communicator has left this process. */
void ompi_p2p_drain(ompi_comm *comm);

/* Once comm->revoked is set, ends its operations with MPIX_ERR_REVOKED, at every context offset but
 * OMPI_CONTEXT_RECOVERY. One that has matched may still succeed. Never runs progress. */
void ompi_p2p_interrupt(ompi_comm *comm);

/* Whether this is a receive from MPI_ANY_SOURCE that an unacknowledged failure holds up. */
bool ompi_p2p_is_held_up(ompi_request *request);

/* Records the reason for the error with which a send or a receive ended. */
void ompi_p2p_explain(const ompi_request *request, int error);

/* Called when the runtime opens and closes; they open and close the peers (opal/peer/peer.h) too.
 * Closing first waits until all that was sent has left. */
opal_verdict ompi_p2p_open(void);
void ompi_p2p_close(void);

/* Waits for the buffered sends in a communicator's or a session's buffer, and detaches it. */
void ompi_buffer_close(struct ompi_buffer **buffer);
void ompi_buffer_close_process(void); /* MPI_Buffer_attach's */

#endif

/* The calls that threads make in parallel; see "Parallel entries" in ompi/bindings/README.md.
 * Callers hold the lock in shared mode (opal/progress/shared.h).
 *
 * They serve eager messages in host memory, at the user's context offset. A communicator's queues
 * and a peer's channel each have a lock of their own, taken in that order. */
#ifndef OMPI_P2P_PARALLEL_H
#define OMPI_P2P_PARALLEL_H

#include "ompi/core/completion.h"
#include "ompi/p2p/protocol.h"
#include "opal/progress/shared.h"

/* What is left of a call that began in parallel. The entry point calls `resume`, unless that is
 * NULL, under the exclusive lock. */
typedef struct ompi_unfinished {
    int (*resume)(const struct ompi_unfinished *rest);
    ompi_request *send, *receive;
    MPI_Status *status;
    int count;
    MPI_Request *handles;
} ompi_unfinished;

/* parallel.c */

bool ompi_parallel_send(opal_thread *self, const void *buf, int64_t count, ompi_datatype *datatype,
                        int dest, int tag, ompi_comm *comm);
bool ompi_parallel_irecv(opal_thread *self, void *buf, int64_t count, ompi_datatype *datatype,
                         int source, int tag, ompi_comm *comm, ompi_request **request);
bool ompi_parallel_sendrecv(opal_thread *self, ompi_unfinished *rest, const void *sendbuf,
                            int64_t sendcount, ompi_datatype *sendtype, int dest, int sendtag,
                            void *recvbuf, int64_t recvcount, ompi_datatype *recvtype, int source,
                            int recvtag, ompi_comm *comm, MPI_Status *status);
bool ompi_parallel_start(opal_thread *self, ompi_request *request);
bool ompi_parallel_startall(opal_thread *self, ompi_unfinished *rest, int count,
                            MPI_Request handles[]);
bool ompi_parallel_probe(opal_thread *self, int source, int tag, ompi_comm *comm,
                         MPI_Status *status);
bool ompi_parallel_iprobe(opal_thread *self, int source, int tag, ompi_comm *comm, int *flag,
                          MPI_Status *status);

static inline bool ompi_parallel_isend(opal_thread *self, const void *buf, int64_t count,
                                       ompi_datatype *datatype, int dest, int tag, ompi_comm *comm,
                                       ompi_request **request)
{
    *request = &ompi_request_done;
    return ompi_parallel_send(self, buf, count, datatype, dest, tag, comm);
}

static inline bool ompi_parallel_recv(opal_thread *self, ompi_unfinished *rest, void *buf,
                                      int64_t count, ompi_datatype *datatype, int source, int tag,
                                      ompi_comm *comm, MPI_Status *status)
{
    return ompi_parallel_sendrecv(self, rest, NULL, 0, datatype, MPI_PROC_NULL, 0, buf, count,
                                  datatype, source, tag, comm, status);
}

/* For opal_peer_events.deliver_shared. */
bool ompi_parallel_deliver(opal_peer *from, const void *packet, size_t bytes);

/* parallel_requests.c */

bool ompi_parallel_complete_any(opal_thread *self, int count, const MPI_Request handles[],
                                int *index, int *flag, MPI_Status *status, ompi_manner manner);
bool ompi_parallel_complete_all(opal_thread *self, int count, const MPI_Request handles[],
                                int *flag, MPI_Status statuses[], ompi_manner manner);

static inline bool ompi_parallel_complete_one(opal_thread *self, const MPI_Request *handle,
                                              int *flag, MPI_Status *status, ompi_manner manner)
{
    int index;
    return ompi_parallel_complete_any(self, 1, handle, &index, flag, status, manner);
}

/* Whether the thread has this many spare requests of its own, after taking some from the pool. */
bool ompi_parallel_restock(opal_thread *self, int count);

/* As ompi_request_recycle(), for a transfer whose handle keeps its slot or was never handed out. */
void ompi_parallel_recycle(opal_thread *self, ompi_request *request);

/* Waits for a request, and retires it. Returns false if either needs the exclusive lock. */
bool ompi_parallel_await(opal_thread *self, ompi_request *request, MPI_Status *status);

/* One thread may complete a request while another looks at it. The release publishes its status and
 * its data to the acquire. Under the exclusive lock the flag needs neither, so it is not _Atomic.
 */
static inline void ompi_parallel_set_complete(ompi_request *request)
{
    __atomic_store_n(&request->complete, true, __ATOMIC_RELEASE);
}

static inline bool ompi_parallel_is_complete(const ompi_request *request)
{
    return __atomic_load_n(&request->complete, __ATOMIC_ACQUIRE);
}

#endif

/* Maps one segment of shared memory into all members of a communicator. */
#include <unistd.h>

#include "ompi/coll/coll.h"
#include "ompi/core/failure.h"
#include "ompi/datatype/datatype.h"
#include "ompi/op/op.h"

/* What rank 0 tells the others. */
typedef struct offer {
    uint64_t key;
    int64_t reached; /* the ranks below this one have been sent the descriptor */
} offer;

static int all_agree(ompi_comm *comm, bool *yes)
{
    int all = *yes;
    int error = ompi_allreduce(MPI_IN_PLACE, &all, 1, ompi_type(MPI_INT), ompi_operator(MPI_MIN),
                               comm, OMPI_BLOCKING);
    *yes = !error && all;
    return error;
}

static bool each_member(const ompi_comm *comm, bool (*qualifies)(opal_peer *peer))
{
    for (int rank = 0; rank < comm->size; rank++) {
        opal_peer *peer = ompi_comm_peer(comm, rank);
        if (!opal_peer_await_endpoint(peer) || !qualifies(peer))
            return false;
    }
    return true;
}

static offer create(const ompi_comm *comm, size_t bytes, opal_segment *segment)
{
    offer made = {opal_random(), 0};
    if (!opal_registry_acquire(OPAL_SHMEM).ok)
        return made;
    int fd = opal_segment_create(segment, OPAL_MAX(bytes, 1));
    opal_registry_release(OPAL_SHMEM);
    if (fd < 0)
        return made;
    for (made.reached = 1; made.reached < comm->size; made.reached++) {
        const opal_address *to = &opal_peer_endpoint(ompi_comm_peer(comm, made.reached))->oob;
        if (opal_oob_send(to, made.key, &bytes, sizeof bytes, fd))
            break;
    }
    close(fd);
    return made;
}

static int attach(ompi_comm *comm, uint64_t key, opal_segment *segment)
{
    opal_oob_message *oob_message;
    opal_waiter waiter = {0};
    while (!(oob_message = opal_oob_take(key))) {
        int error = ompi_ft_check(comm);
        if (error)
            return error;
        opal_wait(&waiter);
    }
    if (oob_message->fd >= 0 && opal_segment_attach(segment, oob_message->fd))
        *segment = (opal_segment){0};
    opal_oob_message_free(oob_message);
    return MPI_SUCCESS;
}

static int share_if(ompi_comm *comm, bool willing, size_t bytes, opal_segment *segment)
{
    *segment = (opal_segment){0};
    bool good = willing;
    int error = all_agree(comm, &good);
    if (!good)
        return error;

    offer made = comm->rank == 0 ? create(comm, bytes, segment) : (offer){0};
    error = ompi_bcast(&made, sizeof made, ompi_type(MPI_BYTE), 0, comm, OMPI_BLOCKING);
    if (!error && comm->rank > 0 && comm->rank < made.reached)
        error = attach(comm, made.key, segment);
    good = !error && segment->start && segment->bytes >= bytes;
    if (!error)
        error = all_agree(comm, &good);
    if (!good) {
        opal_segment_detach(segment);
        *segment = (opal_segment){0};
    }
    return error;
}

int ompi_coll_share_segment(ompi_comm *comm, size_t bytes, opal_segment *segment)
{
    return share_if(comm, each_member(comm, opal_peer_shares_memory), bytes, segment);
}

int ompi_coll_share_on_host(ompi_comm *comm, size_t bytes, opal_segment *segment)
{
    return share_if(comm, each_member(comm, opal_peer_on_host), bytes, segment);
}

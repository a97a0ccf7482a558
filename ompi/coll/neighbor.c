/* Neighbourhood collectives. */
#include "ompi/coll/coll.h"
#include "ompi/coll/decision.h"
#include "ompi/coll/input.h"
#include "ompi/core/topology.h"

static int launch(const coll_blocks *send, const coll_blocks *recv, ompi_comm *comm, ompi_form form)
{
    const ompi_topology *topology = comm->topology;
    if (!topology)
        return ompi_error(MPI_ERR_TOPOLOGY, "the communicator has no topology");
    int error = MPI_SUCCESS;
    if (topology->destination_count)
        error = coll_check_blocks(send, topology->destination_count, &coll_send_names);
    if (!error && topology->source_count)
        error = coll_check_blocks(recv, topology->source_count, &coll_recv_names);
    if (error)
        return error;

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_NEIGHBOR, NULL, form);
    /* In a grid we receive from each rank that we send to, and so wait for it anyway. */
    if (topology->kind == MPI_CART)
        coll_allow_mailboxes(schedule, COLL_NEIGHBOR);
    coll_blocks copies;
    coll_targets targets = {topology->destination_count, topology->destinations, COLL_NO_BLOCK};
    send = coll_input_blocks(schedule, send, targets, &copies);
    for (int i = 0; i < topology->destination_count; i++)
        if (topology->destinations[i] != MPI_PROC_NULL)
            coll_send(schedule, coll_block(send, i), topology->destinations[i]);

    /* In a grid, what is sent downwards arrives from above. Where one process is the neighbour on
     * both sides, only the order tells its two messages apart, so receive from above first. */
    int flip = topology->kind == MPI_CART;
    for (int i = 0; i < topology->source_count; i++)
        if (topology->sources[i ^ flip] != MPI_PROC_NULL)
            coll_recv(schedule, coll_block(recv, i ^ flip), topology->sources[i ^ flip]);
    return coll_launch(schedule);
}

int ompi_neighbor_allgather(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype,
                            void *recvbuf, int64_t recvcount, ompi_datatype *recvtype,
                            ompi_comm *comm, ompi_form form)
{
    return launch(COLL_SAME_BLOCKS(sendbuf, sendcount, sendtype),
                  COLL_EQUAL_BLOCKS(recvbuf, recvcount, recvtype), comm, form);
}

int ompi_neighbor_allgatherv(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype,
                             void *recvbuf, ompi_numbers recvcounts, ompi_numbers displs,
                             ompi_datatype *recvtype, ompi_comm *comm, ompi_form form)
{
    return launch(COLL_SAME_BLOCKS(sendbuf, sendcount, sendtype),
                  COLL_VARIED_BLOCKS(recvbuf, recvcounts, displs, recvtype), comm, form);
}

int ompi_neighbor_alltoall(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype,
                           void *recvbuf, int64_t recvcount, ompi_datatype *recvtype,
                           ompi_comm *comm, ompi_form form)
{
    return launch(COLL_EQUAL_BLOCKS(sendbuf, sendcount, sendtype),
                  COLL_EQUAL_BLOCKS(recvbuf, recvcount, recvtype), comm, form);
}

int ompi_neighbor_alltoallv(const void *sendbuf, ompi_numbers sendcounts, ompi_numbers sdispls,
                            ompi_datatype *sendtype, void *recvbuf, ompi_numbers recvcounts,
                            ompi_numbers rdispls, ompi_datatype *recvtype, ompi_comm *comm,
                            ompi_form form)
{
    return launch(COLL_VARIED_BLOCKS(sendbuf, sendcounts, sdispls, sendtype),
                  COLL_VARIED_BLOCKS(recvbuf, recvcounts, rdispls, recvtype), comm, form);
}

int ompi_neighbor_alltoallw(const void *sendbuf, ompi_numbers sendcounts, const MPI_Aint sdispls[],
                            const MPI_Datatype sendtypes[], void *recvbuf, ompi_numbers recvcounts,
                            const MPI_Aint rdispls[], const MPI_Datatype recvtypes[],
                            ompi_comm *comm, ompi_form form)
{
    ompi_numbers send_displs = {sdispls, true}, recv_displs = {rdispls, true};
    return launch(COLL_TYPED_BLOCKS(sendbuf, sendcounts, send_displs, sendtypes),
                  COLL_TYPED_BLOCKS(recvbuf, recvcounts, recv_displs, recvtypes), comm, form);
}

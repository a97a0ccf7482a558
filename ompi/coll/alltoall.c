/* All-to-all. */
#include "ompi/coll/coll.h"
#include "ompi/coll/exchange.h"
#include "ompi/coll/input.h"
#include "ompi/coll/offload.h"

static void plan_alltoall(coll_schedule *schedule, const coll_blocks *send, const coll_blocks *recv,
                          bool in_place)
{
    bool equal = recv->layout == COLL_EQUAL;
    coll_exchange exchange = {.send = {*send, COLL_EVERYBODY},
                              .recv = {*recv, COLL_EVERYBODY},
                              .in_place = in_place,
                              .sends_empty = equal};
    if (coll_is_inter(schedule)) {
        coll_exchange_directly(schedule, &exchange);
        return;
    }
    coll_facts facts = {
        .kind = COLL_ALLTOALL, .bytes = equal ? coll_bytes(recv->base) : 0, .varies = !equal};
    coll_choice choice = coll_choose(schedule, facts);
    if (choice.algorithm == COLL_BRUCK)
        coll_exchange_by_bruck(schedule, &exchange, choice.limit);
    else
        coll_exchange_directly(schedule, &exchange);
    coll_copy(schedule, coll_block(recv, schedule->rank), coll_block(send, schedule->rank));
}

static int check_send(const coll_blocks *send, const coll_blocks *recv, const ompi_comm *comm)
{
    int error = coll_check_blocks(send, comm->peer_count, &coll_send_names);
    if (error || comm->remote)
        return error;
    /* With separate count arrays, the two buffers may be one, and our block may stay in place. */
    if (send->counts.items != recv->counts.items)
        return MPI_SUCCESS;
    return coll_check_apart(coll_block(send, comm->rank), coll_block(recv, comm->rank));
}

static int launch(const coll_blocks *send, const coll_blocks *recv, ompi_comm *comm, ompi_form form)
{
    bool in_place = coll_in_place(comm, send->base.buffer);
    int error = coll_check_blocks(recv, comm->peer_count, &coll_recv_names);
    if (!error && !in_place)
        error = check_send(send, recv, comm);
    if (error)
        return error;
    if (in_place)
        send = recv;
    if (recv->layout == COLL_EQUAL && !comm->remote && !coll_bytes(send->base) &&
        !coll_bytes(recv->base))
        return coll_launch_empty(comm, form);
    if (coll_is_offered(comm, form) && recv->layout == COLL_EQUAL &&
        coll_bytes(send->base) == coll_bytes(recv->base)) {
        coll_offer offer = {OPAL_COLL_ALLTOALL, coll_row_of(send->base, comm->size).whole,
                            coll_row_of(recv->base, comm->size).whole,
                            .bytes = coll_bytes(recv->base)};
        if (coll_offload(comm, &offer, &error))
            return error;
    }

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_ALLTOALL, NULL, form);
    coll_blocks copies;
    coll_targets targets = {comm->peer_count, NULL, COLL_NO_BLOCK};
    if (!in_place)
        send = coll_input_blocks(schedule, send, targets, &copies);
    plan_alltoall(schedule, send, recv, in_place);
    return coll_launch(schedule);
}

int ompi_alltoall(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, void *recvbuf,
                  int64_t recvcount, ompi_datatype *recvtype, ompi_comm *comm, ompi_form form)
{
    return launch(COLL_EQUAL_BLOCKS(sendbuf, sendcount, sendtype),
                  COLL_EQUAL_BLOCKS(recvbuf, recvcount, recvtype), comm, form);
}

int ompi_alltoallv(const void *sendbuf, ompi_numbers sendcounts, ompi_numbers sdispls,
                   ompi_datatype *sendtype, void *recvbuf, ompi_numbers recvcounts,
                   ompi_numbers rdispls, ompi_datatype *recvtype, ompi_comm *comm, ompi_form form)
{
    return launch(COLL_VARIED_BLOCKS(sendbuf, sendcounts, sdispls, sendtype),
                  COLL_VARIED_BLOCKS(recvbuf, recvcounts, rdispls, recvtype), comm, form);
}

int ompi_alltoallw(const void *sendbuf, ompi_numbers sendcounts, ompi_numbers sdispls,
                   const MPI_Datatype sendtypes[], void *recvbuf, ompi_numbers recvcounts,
                   ompi_numbers rdispls, const MPI_Datatype recvtypes[], ompi_comm *comm,
                   ompi_form form)
{
    return launch(COLL_TYPED_BLOCKS(sendbuf, sendcounts, sdispls, sendtypes),
                  COLL_TYPED_BLOCKS(recvbuf, recvcounts, rdispls, recvtypes), comm, form);
}

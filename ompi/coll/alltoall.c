/* All-to-all. */
#include "ompi/coll/algorithms.h"
#include "ompi/coll/coll.h"
#include "ompi/coll/input.h"
#include "ompi/coll/shm.h"

/* Larger blocks are not worth sending several times over. */
enum { BRUCK_BYTES = 256 };

/* Whether a block is sent. Where sizes vary, most are often empty, and both ends know which. */
static bool travels(const coll_blocks *blocks, coll_data block)
{
    return blocks->layout == COLL_EQUAL || coll_bytes(block);
}

/* In turn k every rank sends to the one k places ahead, so no rank is flooded. */
static void plan_pairwise(coll_schedule *schedule, const coll_blocks *send, const coll_blocks *recv)
{
    bool inter = coll_is_inter(schedule);
    int rank = schedule->rank, peers = schedule->across.comm->peer_count;
    int turns = OPAL_MAX(schedule->size, peers);
    for (int turn = inter ? 0 : 1; turn < turns; turn++) {
        int to = (rank + turn) % turns, from = (rank + turns - turn) % turns;
        if (to < peers && travels(send, coll_block(send, to)))
            coll_send_across(schedule, coll_block(send, to), to);
        if (from < peers && travels(recv, coll_block(recv, from)))
            coll_recv_across(schedule, coll_block(recv, from), from);
        coll_pace(schedule, turn);
    }
    if (!inter)
        coll_copy(schedule, coll_block(recv, rank), coll_block(send, rank));
}

/* Pairs swap their blocks in turn, which takes room for only one. */
static void plan_swaps(coll_schedule *schedule, const coll_blocks *blocks)
{
    int64_t largest = 0;
    for (int rank = 0; rank < schedule->size; rank++)
        if (rank != schedule->rank)
            largest = OPAL_MAX(largest, coll_bytes(coll_block(blocks, rank)));
    coll_data spare = coll_scratch_bytes(schedule, largest);

    for (int turn = 0; turn < schedule->size; turn++) {
        int partner = (turn + schedule->size - schedule->rank) % schedule->size;
        coll_data block = coll_block(blocks, partner);
        if (partner == schedule->rank || !travels(blocks, block))
            continue;
        coll_data leaving = coll_slice(spare, 0, coll_bytes(block));
        coll_copy(schedule, leaving, block);
        coll_send(schedule, leaving, partner);
        coll_recv(schedule, block, partner);
        coll_wait(schedule);
    }
}

/* Copies the blocks whose index has this bit to a parcel, or back. Returns how many there are. */
static int sift(coll_schedule *schedule, const coll_row *blocks, const coll_row *parcel, int bit,
                bool packing)
{
    int moved = 0;
    for (int first = bit; first < schedule->size; first += 2 * bit) {
        int count = OPAL_MIN(bit, schedule->size - first);
        coll_data spread = coll_span(blocks, first, count);
        coll_data together = coll_span(parcel, moved, count);
        coll_copy(schedule, packing ? together : spread, packing ? spread : together);
        moved += count;
    }
    return moved;
}

static coll_row scratch_row(coll_schedule *schedule, int64_t bytes, int count)
{
    return (coll_row){coll_scratch_bytes(schedule, bytes * count), bytes, NULL};
}

/* Bruck's all-to-all: a block makes one hop for each bit in the distance that it has to go. */
static void plan_bruck(coll_schedule *schedule, const coll_blocks *send, const coll_blocks *recv)
{
    int rank = schedule->rank, size = schedule->size;
    int64_t bytes = coll_bytes(recv->base);
    coll_row given = coll_row_of(send->base, size);
    coll_row by_distance = scratch_row(schedule, bytes, size);
    coll_row leaving = scratch_row(schedule, bytes, size / 2);
    coll_row arriving = scratch_row(schedule, bytes, size / 2);

    coll_copy(schedule, coll_span(&by_distance, 0, size - rank),
              coll_span(&given, rank, size - rank));
    coll_copy(schedule, coll_span(&by_distance, size - rank, rank), coll_span(&given, 0, rank));
    for (int bit = 1; bit < size; bit *= 2) {
        int count = sift(schedule, &by_distance, &leaving, bit, true);
        coll_send(schedule, coll_span(&leaving, 0, count), coll_ahead(schedule, bit));
        coll_recv(schedule, coll_span(&arriving, 0, count), coll_ahead(schedule, -bit));
        coll_wait(schedule);
        sift(schedule, &by_distance, &arriving, bit, false);
    }
    for (int distance = 0; distance < size; distance++)
        coll_copy(schedule, coll_block(recv, coll_ahead(schedule, -distance)),
                  coll_span(&by_distance, distance, 1));
}

static bool suits_bruck(const coll_blocks *recv, const ompi_comm *comm)
{
    return recv->layout == COLL_EQUAL && !comm->remote && comm->size > COLL_FEW_RANKS &&
           coll_bytes(recv->base) <= BRUCK_BYTES;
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
    coll_shm *shm = coll_shm_for(comm, form);
    if (shm && coll_shm_exchanges(shm, recv))
        return coll_shm_exchange(shm, send, recv);

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_ALLTOALL, NULL, form);
    coll_blocks copies;
    coll_targets targets = {comm->peer_count, NULL, COLL_NO_BLOCK};
    if (!in_place)
        send = coll_input_blocks(schedule, send, targets, &copies);
    if (suits_bruck(recv, comm))
        plan_bruck(schedule, send, recv);
    else if (in_place)
        plan_swaps(schedule, recv);
    else
        plan_pairwise(schedule, send, recv);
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

/* Allgather. */
#include "ompi/coll/algorithms.h"
#include "ompi/coll/coll.h"
#include "ompi/coll/hierarchy.h"
#include "ompi/coll/input.h"
#include "ompi/coll/shm.h"

/* From this mean size of a block on, the number of rounds no longer matters. */
enum { RING_BYTES = 32 * OPAL_KIB };

/* A run of parts that wraps round the end of the row takes two messages. */
static void move_run(coll_schedule *schedule, void (*move)(coll_schedule *, coll_data, int),
                     const coll_row *row, int first, int count, int peer)
{
    int before_end = OPAL_MIN(count, schedule->size - first);
    move(schedule, coll_span(row, first, before_end), peer);
    if (before_end < count)
        move(schedule, coll_span(row, 0, count - before_end), peer);
}

/* Bruck's allgather, with each part in its final place throughout. */
void coll_plan_disseminate(coll_schedule *schedule, const coll_row *row, int full)
{
    for (int held = 1; held < schedule->size; held *= 2) {
        int count = OPAL_MIN(held, schedule->size - held);
        int to = coll_ahead(schedule, -held), from = coll_ahead(schedule, held);
        if (to != full)
            move_run(schedule, coll_send, row, schedule->rank, count, to);
        if (schedule->rank != full)
            move_run(schedule, coll_recv, row, from, count, from);
        coll_wait(schedule);
    }
}

static void plan_ring(coll_schedule *schedule, coll_data own, const coll_blocks *all)
{
    coll_data passing = own;
    for (int round = 1; round < schedule->size; round++) {
        if (round > 1)
            coll_wait(schedule);
        coll_send(schedule, passing, coll_ahead(schedule, 1));
        passing = coll_block(all, coll_ahead(schedule, -round));
        coll_recv(schedule, passing, coll_ahead(schedule, -1));
    }
    coll_copy(schedule, coll_block(all, schedule->rank), own);
}

/* A row with a part for each block: the blocks themselves if they are equal, otherwise room for
 * their packed forms. Returns false if there is no memory. */
static bool make_row(coll_schedule *schedule, const coll_blocks *all, int count, coll_row *row)
{
    if (all->layout == COLL_EQUAL) {
        *row = coll_row_of(all->base, count);
        return true;
    }
    int64_t *starts = (void *)coll_scratch_bytes(schedule, (count + 1) * sizeof *starts).buffer;
    if (!starts)
        return false;
    starts[0] = 0;
    for (int i = 0; i < count; i++)
        starts[i + 1] = starts[i] + coll_bytes(coll_block(all, i));
    *row = (coll_row){coll_scratch_bytes(schedule, starts[count]), 0, starts};
    return true;
}

/* Rank 0 of each group collects the other group's blocks for its own. */
static void relay(coll_schedule *schedule, coll_data own, const coll_row *row, int count)
{
    coll_send_across(schedule, own, 0);
    /* All in one round, or each leader could wait for a send in a later round of the other. */
    for (int rank = 0; schedule->rank == 0 && rank < count; rank++)
        coll_recv_across(schedule, coll_span(row, rank, 1), rank);
    coll_wait(schedule);
    coll_plan_bcast(schedule, row->whole, 0);
}

static void plan_through_row(coll_schedule *schedule, coll_data own, const coll_blocks *all)
{
    int count = schedule->across.comm->peer_count;
    coll_row row;
    if (!make_row(schedule, all, count, &row))
        return;
    if (coll_is_inter(schedule)) {
        relay(schedule, own, &row, count);
    } else {
        coll_copy(schedule, coll_span(&row, schedule->rank, 1), own);
        if (schedule->hosts && schedule->hosts->consecutive)
            coll_plan_disseminate_by_host(schedule, &row);
        else
            coll_plan_disseminate(schedule, &row, -1);
    }
    for (int rank = 0; row.starts && rank < count; rank++)
        coll_copy(schedule, coll_block(all, rank), coll_span(&row, rank, 1));
}

static int64_t total_bytes(const coll_blocks *all, int size)
{
    if (all->layout == COLL_EQUAL)
        return coll_bytes(all->base) * size;
    int64_t total = 0;
    for (int rank = 0; rank < size; rank++)
        total += coll_bytes(coll_block(all, rank));
    return total;
}

static bool suits_ring(const coll_blocks *all, int size)
{
    if (size <= 3) /* it then takes no more rounds */
        return true;
    return total_bytes(all, size) / size >= RING_BYTES;
}

/* Checks, and turns MPI_IN_PLACE into our block. */
static int check(coll_data *own, const coll_blocks *all, const ompi_comm *comm)
{
    int error = coll_check_blocks(all, comm->peer_count, &coll_recv_names);
    if (error)
        return error;
    if (coll_in_place(comm, own->buffer)) {
        *own = coll_block(all, comm->rank);
        return MPI_SUCCESS;
    }
    error = coll_check_data(*own, &coll_send_names);
    return error || comm->remote ? error : coll_check_apart(*own, coll_block(all, comm->rank));
}

static int launch(coll_data own, const coll_blocks *all, ompi_comm *comm, ompi_form form)
{
    bool in_place = coll_in_place(comm, own.buffer);
    int error = check(&own, all, comm);
    if (error)
        return error;
    if (!coll_bytes(own) && !comm->remote && !total_bytes(all, comm->size))
        return coll_launch_empty(comm, form);
    coll_shm *shm = coll_shm_for(comm, form);
    if (shm && coll_shm_exchanges(shm, all))
        return coll_shm_exchange(shm, COLL_SAME_BLOCKS(own.buffer, own.count, own.type), all);

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_ALLGATHER, NULL, form);
    if (!in_place)
        own = coll_input(schedule, own);
    if (!comm->remote && suits_ring(all, comm->size))
        plan_ring(schedule, own, all);
    else
        plan_through_row(schedule, own, all);
    return coll_launch(schedule);
}

int ompi_allgather(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, void *recvbuf,
                   int64_t recvcount, ompi_datatype *recvtype, ompi_comm *comm, ompi_form form)
{
    return launch((coll_data){sendbuf, sendcount, sendtype},
                  COLL_EQUAL_BLOCKS(recvbuf, recvcount, recvtype), comm, form);
}

int ompi_allgatherv(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, void *recvbuf,
                    ompi_numbers recvcounts, ompi_numbers displs, ompi_datatype *recvtype,
                    ompi_comm *comm, ompi_form form)
{
    return launch((coll_data){sendbuf, sendcount, sendtype},
                  COLL_VARIED_BLOCKS(recvbuf, recvcounts, displs, recvtype), comm, form);
}

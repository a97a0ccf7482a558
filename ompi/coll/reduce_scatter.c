/* Reduce-scatter. */
#include "ompi/coll/coll.h"
#include "ompi/coll/reduction.h"

/* From this mean size of a block on, the number of rounds no longer matters. */
enum { PAIRWISE_BYTES = 4 * OPAL_KIB };

typedef struct shares {
    ompi_numbers counts; /* if there is no array, */
    int64_t each;        /* all have this many items */
    int64_t total, before_ours;
} shares;

static int64_t share_of(const shares *all, int rank)
{
    return all->counts.items ? ompi_number(all->counts, rank) : all->each;
}

static int add_up(shares *all, const ompi_comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++) {
        int64_t count = share_of(all, rank);
        if (count < 0)
            return ompi_bad_count("recvcount", count);
        if (rank == comm->rank)
            all->before_ours = all->total;
        if (__builtin_add_overflow(all->total, count, &all->total))
            return ompi_error(MPI_ERR_COUNT, "the sum of the counts overflows 64 bits");
    }
    return MPI_SUCCESS;
}

/* Some of the user's items, in a stand-in for all of them. */
static coll_data items_in(coll_data stand_in, const shares *all, int64_t first, int64_t count)
{
    int64_t scale = all->total ? stand_in.count / all->total : 0;
    return coll_slice(stand_in, first * scale, count * scale);
}

static void plan_through_allreduce(coll_schedule *schedule, coll_data send, coll_data recv,
                                   const shares *all)
{
    coll_data in = coll_operand_in_blocks(schedule, send, schedule->size);
    coll_data out = coll_scratch(schedule, in.count, in.type);
    coll_plan_reduce(schedule, in, out, COLL_EVERY_RANK);
    coll_copy(schedule, recv, items_in(out, all, all->before_ours, recv.count));
}

/* Each rank collects its block from the others in falling order: first those below it, and then,
 * apart from them to keep the order, those above it. */
static void plan_pairwise(coll_schedule *schedule, coll_data send, coll_data recv,
                          const shares *all)
{
    int rank = schedule->rank, last = schedule->size - 1;
    coll_data in = coll_operand_in_blocks(schedule, send, schedule->size);
    coll_data lower = items_in(in, all, all->before_ours, recv.count);
    coll_data out = send.buffer == recv.buffer ? coll_scratch(schedule, lower.count, lower.type)
                                               : coll_result(schedule, recv);
    coll_data upper = coll_scratch(schedule, rank < last ? lower.count : 0, lower.type);
    coll_data arriving = coll_scratch(schedule, lower.count, lower.type);

    int64_t first = all->before_ours + recv.count;
    for (int turn = 1; turn <= last; turn++) {
        int to = coll_ahead(schedule, turn), from = coll_ahead(schedule, -turn);
        if (to == 0)
            first = 0;
        coll_send(schedule, items_in(in, all, first, share_of(all, to)), to);
        first += share_of(all, to);
        coll_recv(schedule, from == last ? upper : arriving, from);
        coll_wait(schedule);
        if (from < rank) {
            coll_combine(schedule, out, arriving, lower);
            lower = out;
        } else if (from < last) {
            coll_combine(schedule, upper, arriving, upper);
        }
    }
    if (rank < last)
        coll_combine(schedule, out, lower, upper);
    coll_copy(schedule, recv, out);
}

/* The leaders swap their groups' results and hand them out. */
static void plan_across(coll_schedule *schedule, coll_data send, coll_data recv, const shares *all)
{
    coll_plan_reduce_across(schedule, coll_operand_in_blocks(schedule, send, schedule->size), 0);
    if (schedule->rank != 0) {
        coll_recv(schedule, recv, 0);
        return;
    }
    coll_data result = coll_scratch_bytes(schedule, coll_bytes(send));
    coll_recv_across(schedule, result, 0);
    coll_wait(schedule);
    int64_t first = recv.count;
    for (int rank = 1; rank < schedule->size; rank++) {
        coll_send(schedule, items_in(result, all, first, share_of(all, rank)), rank);
        first += share_of(all, rank);
        coll_pace(schedule, rank);
    }
    coll_copy(schedule, recv, items_in(result, all, 0, recv.count));
}

static int launch(const void *sendbuf, void *recvbuf, shares all, ompi_datatype *datatype,
                  ompi_op *op, ompi_comm *comm, ompi_form form)
{
    int error = add_up(&all, comm);
    coll_data send = {sendbuf, all.total, datatype};
    coll_data recv = {recvbuf, share_of(&all, comm->rank), datatype};
    if (!error)
        error = coll_check_reduction(&send, recv, op, comm, "recvcount");
    if (error)
        return error;
    if (!coll_bytes(send))
        return coll_launch_empty(comm, form);

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_REDUCE_SCATTER, op, form);
    if (comm->remote)
        plan_across(schedule, send, recv, &all);
    else if (comm->size == 1)
        coll_copy(schedule, recv, send);
    else if (coll_bytes(send) / comm->size >= PAIRWISE_BYTES)
        plan_pairwise(schedule, send, recv, &all);
    else
        plan_through_allreduce(schedule, send, recv, &all);
    return coll_launch(schedule);
}

int ompi_reduce_scatter(const void *sendbuf, void *recvbuf, ompi_numbers recvcounts,
                        ompi_datatype *datatype, ompi_op *op, ompi_comm *comm, ompi_form form)
{
    if (!recvcounts.items)
        return ompi_bad_pointer("recvcounts");
    return launch(sendbuf, recvbuf, (shares){.counts = recvcounts}, datatype, op, comm, form);
}

int ompi_reduce_scatter_block(const void *sendbuf, void *recvbuf, int64_t recvcount,
                              ompi_datatype *datatype, ompi_op *op, ompi_comm *comm, ompi_form form)
{
    return launch(sendbuf, recvbuf, (shares){.each = recvcount}, datatype, op, comm, form);
}

/* Reduce-scatter. */
#include "ompi/coll/coll.h"
#include "ompi/coll/device.h"
#include "ompi/coll/reduction.h"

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

/* Each piece of a block is a reduction to the block's rank, so a host sends it only once. */
typedef struct scattering {
    coll_data in, out;
    const int64_t *starts; /* of the blocks in `in` */
    coll_pieces pieces;
    coll_algorithm algorithm;
    coll_order order;
} scattering;

static bool plan_segment(coll_schedule *segment, void *state, int64_t index)
{
    scattering *call = state;
    coll_piece piece;
    if (!coll_next_piece(&call->pieces, index, &piece))
        return false;
    coll_data in = coll_slice(call->in, call->starts[piece.rank] + piece.first, piece.count);
    coll_data out = COLL_NO_DATA;
    if (piece.rank == segment->rank)
        out = coll_slice(call->out, piece.first, piece.count);
    if (call->algorithm == COLL_ORDERED) {
        coll_reduce_in_order(segment, in, out, piece.rank, piece.rank, call->order);
    } else {
        coll_path path = coll_path_of(call->algorithm, piece.lane, 1, piece.number);
        coll_reduce_segment(segment, in, out, piece.rank, piece.lane, path);
    }
    return true;
}

static void plan_pipeline(coll_schedule *schedule, scattering call, const shares *all,
                          coll_choice choice)
{
    int size = schedule->size;
    int64_t *starts = coll_allocate(schedule, 2 * sizeof *starts * size);
    if (!starts)
        return;
    int64_t *lengths = starts + size;
    for (int rank = 0; rank < size; rank++) {
        starts[rank] = rank ? starts[rank - 1] + lengths[rank - 1] : 0;
        lengths[rank] = items_in(call.in, all, 0, share_of(all, rank)).count;
    }
    coll_cut cut = coll_cut_for(schedule, choice, coll_bytes(call.in));
    call.starts = starts;
    call.pieces = coll_cut_pieces(schedule, lengths, OPAL_MAX(cut.bytes / call.in.type->size, 1));
    coll_hold(schedule, call.in.type);
    coll_segments(schedule, plan_segment, cut.window, &call, sizeof call);
    coll_wait(schedule);
}

static void plan_within(coll_schedule *schedule, coll_data send, coll_data recv, const shares *all,
                        coll_order order)
{
    coll_data in = coll_operand_in_blocks(schedule, send, schedule->size), out;
    int64_t mean = coll_bytes(in) / schedule->size;
    coll_facts facts = {.kind = COLL_REDUCE_SCATTER, .bytes = mean, .order = order};
    coll_choice choice = coll_choose(schedule, facts);
    if (choice.algorithm == COLL_BY_ALLREDUCE) {
        coll_data whole = coll_scratch(schedule, in.count, in.type);
        coll_plan_allreduce(schedule, in, whole, order);
        out = items_in(whole, all, all->before_ours, recv.count);
    } else {
        out = items_in(in, all, 0, recv.count);
        out = send.buffer == recv.buffer ? coll_scratch(schedule, out.count, out.type)
                                         : coll_result(schedule, recv);
        scattering call = {in, out, .algorithm = choice.algorithm, .order = order};
        plan_pipeline(schedule, call, all, choice);
    }
    coll_copy(schedule, recv, out);
}

/* The leaders swap their groups' results and hand them out. */
static void plan_across(coll_schedule *schedule, coll_data send, coll_data recv, const shares *all,
                        coll_order order)
{
    coll_data in = coll_operand_in_blocks(schedule, send, schedule->size);
    coll_plan_reduce_across(schedule, in, 0, order);
    schedule->shared = false;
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
        coll_pace(schedule);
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
    coll_order order = coll_order_for(op, datatype, coll_bytes(send) / comm->size);

    coll_residence residence = {0};
    if (coll_may_reside(comm, coll_bytes(send)))
        error = coll_find_residence(comm, &(coll_offer){.send = send, .recv = recv, .op = op}, form,
                                    &residence);
    if (error)
        return error;

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_REDUCE_SCATTER, op, form);
    schedule->residence = residence;
    if (comm->remote)
        plan_across(schedule, send, recv, &all, order);
    else if (comm->size == 1)
        coll_copy(schedule, recv, send);
    else
        plan_within(schedule, send, recv, &all, order);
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

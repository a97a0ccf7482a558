/* Reduce. */
#include "ompi/coll/coll.h"
#include "ompi/coll/device.h"
#include "ompi/coll/reduction.h"
#include "ompi/coll/reuse.h"

static void reduce_by_tree(coll_schedule *schedule, coll_data in, coll_data out, int root,
                           coll_order order)
{
    coll_place place = coll_place_of(schedule->hierarchy, root);
    coll_team host = coll_on_host(schedule), hosts = coll_among_hosts(schedule, place.lane);
    coll_branch local = coll_trunk(&host, coll_lane_position(schedule->hierarchy, place.lane));
    coll_reduction reduction;
    coll_reduction_begin(&reduction, schedule, in, out, coll_needs_lists(schedule, order));
    coll_tree_reduce(&reduction, &host, &local);
    if (hosts.size > 1 && host.self == local.head) {
        coll_branch all = coll_trunk(&hosts, place.host);
        coll_tree_reduce(&reduction, &hosts, &all);
    }
    coll_reduction_end(&reduction, out);
}

void coll_reduce_segment(coll_schedule *segment, coll_data in, coll_data out, int root,
                         int64_t reducer, coll_path path)
{
    const coll_hierarchy *hierarchy = segment->hierarchy;
    int root_host = coll_place_of(hierarchy, root).host;
    coll_team host = coll_on_host(segment), hosts = coll_among_hosts(segment, path.lane);
    coll_branch local = coll_trunk(&host, coll_lane_position(hierarchy, reducer));
    int holder = coll_member_rank(&host, local.head);
    coll_reduction reduction;
    coll_reduction_begin(&reduction, segment, in, out, false);
    coll_tree_reduce(&reduction, &host, &local);
    if (hosts.size > 1) {
        int carrier = coll_member_rank(&hosts, hosts.self);
        coll_reduction_move(&reduction, holder, carrier);
        if (segment->rank == carrier)
            coll_links_reduce(&reduction, &hosts, coll_find_links(&hosts, root_host, path.shape));
        holder = carrier;
    }
    if (hosts.self == root_host)
        coll_reduction_move(&reduction, holder, root);
    coll_reduction_end(&reduction, out);
}

/* The subtrees that lie within a host are reduced there, whichever rank collects. */
void coll_reduce_in_order(coll_schedule *segment, coll_data in, coll_data out, int root,
                          int collector, coll_order order)
{
    coll_team team = coll_ordered_team(segment, order);
    coll_branch all = coll_trunk(&team, collector);
    coll_reduction reduction;
    coll_reduction_begin(&reduction, segment, in, out, false);
    coll_tree_reduce(&reduction, &team, &all);
    coll_reduction_move(&reduction, collector, root);
    coll_reduction_end(&reduction, out);
}

static bool plan_segment(coll_schedule *segment, void *state, int64_t index)
{
    const coll_vector *vector = state;
    coll_data in, out;
    if (!coll_vector_segment(vector, index, &in, &out))
        return false;
    /* Among a few ranks, passing a result on costs more than combining at the root. */
    enum { FEW_RANKS = 4 };
    if (vector->algorithm == COLL_ORDERED) {
        int64_t turn = segment->size < FEW_RANKS ? 0 : index;
        int collector = (int)((vector->root + turn * COLL_LANE_STRIDE) % segment->size);
        coll_reduce_in_order(segment, in, out, vector->root, collector, vector->order);
    } else {
        int lane = coll_place_of(segment->hierarchy, vector->root).lane;
        int64_t lanes = segment->hierarchy->hosts->count > 1 ? vector->lanes : 1;
        coll_path path = coll_path_of(vector->algorithm, lane, lanes, index);
        int64_t reducer = segment->hierarchy->local_size < FEW_RANKS
                              ? path.lane
                              : lane + index * COLL_LANE_STRIDE;
        coll_reduce_segment(segment, in, out, vector->root, reducer, path);
    }
    return true;
}

/* `out` is COLL_NO_DATA except at the root. */
static void plan_reduce(coll_schedule *schedule, coll_data in, coll_data out, int root,
                        coll_order order)
{
    coll_facts facts = {.kind = COLL_REDUCE, .bytes = coll_bytes(in), .order = order};
    coll_choice choice = coll_choose(schedule, facts);
    if (choice.algorithm == COLL_TREE) {
        reduce_by_tree(schedule, in, out, root, order);
    } else {
        coll_vector vector = {in, out, .algorithm = choice.algorithm, .order = order, .root = root};
        coll_vector_pipeline(schedule, plan_segment, vector, choice);
    }
    coll_wait(schedule);
}

void coll_plan_reduce_across(coll_schedule *schedule, coll_data in, int to, coll_order order)
{
    coll_data out = schedule->rank == 0 ? in : COLL_NO_DATA;
    if (schedule->size > 1) {
        if (schedule->rank == 0)
            out = coll_scratch(schedule, in.count, in.type);
        plan_reduce(schedule, in, out, 0, order);
    }
    if (schedule->rank == 0)
        coll_send_across(schedule, out, to);
}

static void plan_within(coll_schedule *schedule, coll_data send, coll_data recv, int root,
                        coll_order order)
{
    coll_data in = coll_operand(schedule, send), out = COLL_NO_DATA;
    if (schedule->rank == root)
        out = send.buffer == recv.buffer ? in : coll_result(schedule, recv);
    plan_reduce(schedule, in, out, root, order);
    if (schedule->rank == root)
        coll_copy(schedule, recv, out);
}

static int check_reduce(coll_data *send, coll_data recv, const ompi_op *op, int root,
                        const ompi_comm *comm)
{
    int error = coll_check_root(comm, root);
    if (error || root == MPI_PROC_NULL)
        return error;
    if (root == MPI_ROOT)
        return coll_check_side(recv, "recvbuf", "count", op);
    if (!coll_is_root(comm, root))
        return coll_check_side(*send, "sendbuf", "count", op);
    return coll_check_reduction(send, recv, op, comm, "count");
}

int ompi_reduce(const void *sendbuf, void *recvbuf, int64_t count, ompi_datatype *datatype,
                ompi_op *op, int root, ompi_comm *comm, ompi_form form)
{
    coll_data send = {sendbuf, count, datatype}, recv = {recvbuf, count, datatype};
    int error = check_reduce(&send, recv, op, root, comm);
    if (error)
        return error;
    if (root == MPI_PROC_NULL || !coll_bytes(send))
        return coll_launch_empty(comm, form);
    coll_residence residence = {0};
    if (coll_may_reside(comm, coll_bytes(send)) || coll_is_offered(comm, form)) {
        coll_offer offer = {
            OPAL_COLL_REDUCE,          send,     comm->rank == root ? recv : COLL_NO_DATA,
            .bytes = coll_bytes(send), .op = op, .root = root};
        if (coll_offer_call(comm, &offer, form, &residence, &error))
            return error;
    }

    coll_room room;
    coll_schedule *schedule;
    coll_arguments call = {comm, COLL_REDUCE, root, send, recvbuf, op};
    if (coll_begin_again(&room, &call, form, &schedule))
        return coll_launch(schedule);
    schedule->residence = residence;
    coll_order order = coll_order_for(op, datatype, coll_bytes(send));
    if (!comm->remote)
        plan_within(schedule, send, recv, root, order);
    else if (root == MPI_ROOT)
        coll_recv_across(schedule, recv, 0);
    else
        coll_plan_reduce_across(schedule, coll_operand(schedule, send), root, order);
    return coll_launch(schedule);
}

/* Allreduce. */
#include "ompi/coll/coll.h"
#include "ompi/coll/device.h"
#include "ompi/coll/reduction.h"
#include "ompi/coll/reuse.h"

/* Results go up the tree of each host, across the top, and down again. The top is the hosts, or
 * with only one, its highest tier. */
static void allreduce_by_tree(coll_schedule *schedule, coll_data in, coll_data out, bool lists)
{
    coll_team host = coll_on_host(schedule), hosts = coll_among_hosts(schedule, 0);
    coll_branch below = coll_trunk(&host, coll_lane_position(schedule->hierarchy, 0));
    coll_tier top;
    bool top_is_tier = hosts.size == 1 && host.size > 1;
    if (top_is_tier) {
        coll_divide(&host, &below, &top);
        below = top.branches[top.own];
    }
    bool is_on_top = host.self == below.head;

    coll_reduction reduction;
    coll_reduction_begin(&reduction, schedule, in, out, lists);
    coll_tree_reduce(&reduction, &host, &below);
    if (is_on_top && top_is_tier)
        coll_tier_allreduce(&reduction, &host, &top);
    else if (is_on_top)
        coll_doubling_allreduce(&reduction, &hosts);
    coll_reduction_end(&reduction, is_on_top ? out : COLL_NO_DATA);
    coll_tree_bcast(schedule, &host, below, out);
}

void coll_short_allreduce(coll_schedule *schedule, coll_data in, coll_data out,
                          coll_algorithm algorithm, coll_order order)
{
    if (algorithm == COLL_TREE) {
        allreduce_by_tree(schedule, in, out, coll_needs_lists(schedule, order));
    } else {
        coll_team all = coll_ranks(schedule, 0, schedule->size);
        coll_reduction reduction;
        coll_reduction_begin(&reduction, schedule, in, out, false);
        coll_doubling_allreduce(&reduction, &all);
        coll_reduction_end(&reduction, out);
    }
    coll_wait(schedule);
}

/* The rank that has the lane reduces the segment for its host, and then with the other hosts. */
static void allreduce_on_lane(coll_schedule *segment, coll_data in, coll_data out, int64_t lane)
{
    coll_team host = coll_on_host(segment), hosts = coll_among_hosts(segment, lane);
    coll_branch local = coll_trunk(&host, coll_lane_position(segment->hierarchy, lane));
    coll_reduction reduction;
    coll_reduction_begin(&reduction, segment, in, out, false);
    coll_tree_reduce(&reduction, &host, &local);
    coll_reduction_end(&reduction, host.self == local.head ? out : COLL_NO_DATA);
    if (host.self == local.head && hosts.size > 1) {
        coll_row row = {.whole = out, .each = (out.count - 1) / hosts.size + 1};
        coll_circulant_reduce_scatter(segment, &hosts, &row);
        coll_circulant_allgather(segment, &hosts, &row);
    }
    coll_tree_bcast(segment, &host, local, out);
}

static void allreduce_in_order(coll_schedule *segment, coll_data in, coll_data out, int collector,
                               coll_order order)
{
    bool collects = segment->rank == collector;
    coll_reduce_in_order(segment, in, collects ? out : COLL_NO_DATA, collector, collector, order);
    coll_wait(segment);
    coll_bcast_by_tree(segment, out, collector);
}

static bool plan_segment(coll_schedule *segment, void *state, int64_t index)
{
    const coll_vector *vector = state;
    coll_data in, out;
    if (!coll_vector_segment(vector, index, &in, &out))
        return false;
    int64_t lane = index * COLL_LANE_STRIDE;
    if (vector->algorithm == COLL_ORDERED)
        allreduce_in_order(segment, in, out, (int)(lane % segment->size), vector->order);
    else
        allreduce_on_lane(segment, in, out, lane);
    return true;
}

void coll_plan_allreduce(coll_schedule *schedule, coll_data in, coll_data out, coll_order order)
{
    coll_facts facts = {.kind = COLL_ALLREDUCE, .bytes = coll_bytes(in), .order = order};
    coll_choice choice = coll_choose(schedule, facts);
    if (choice.algorithm == COLL_TREE || choice.algorithm == COLL_DOUBLING) {
        coll_short_allreduce(schedule, in, out, choice.algorithm, order);
    } else {
        coll_vector vector = {in, out, .algorithm = choice.algorithm, .order = order};
        coll_vector_pipeline(schedule, plan_segment, vector, choice);
        coll_wait(schedule);
    }
}

int ompi_allreduce(const void *sendbuf, void *recvbuf, int64_t count, ompi_datatype *datatype,
                   ompi_op *op, ompi_comm *comm, ompi_form form)
{
    coll_data send = {sendbuf, count, datatype}, recv = {recvbuf, count, datatype};
    int error = coll_check_reduction(&send, recv, op, comm, "count");
    if (error)
        return error;
    if (!coll_bytes(send))
        return coll_launch_empty(comm, form);
    coll_residence residence = {0};
    if (coll_may_reside(comm, coll_bytes(send)) || coll_is_offered(comm, form)) {
        coll_offer offer = {OPAL_COLL_ALLREDUCE, send, recv, .bytes = coll_bytes(send), .op = op};
        if (coll_offer_call(comm, &offer, form, &residence, &error))
            return error;
    }

    coll_room room;
    coll_schedule *schedule;
    coll_arguments call = {comm, COLL_ALLREDUCE, .data = send, .recvbuf = recvbuf, .op = op};
    if (coll_begin_again(&room, &call, form, &schedule))
        return coll_launch(schedule);
    schedule->residence = residence;
    coll_order order = coll_order_for(op, datatype, coll_bytes(send));
    coll_data in = coll_operand(schedule, send);
    if (!comm->remote) {
        coll_data out = send.buffer == recv.buffer ? in : coll_result(schedule, recv);
        coll_plan_allreduce(schedule, in, out, order);
        coll_copy(schedule, recv, out);
    } else {
        coll_plan_reduce_across(schedule, in, 0, order);
        if (comm->rank == 0)
            coll_recv_across(schedule, recv, 0);
        coll_wait(schedule);
        coll_plan_bcast(schedule, recv, 0);
    }
    return coll_launch(schedule);
}

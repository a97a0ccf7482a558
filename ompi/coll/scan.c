/* Prefix reductions. */
#include "ompi/coll/coll.h"
#include "ompi/coll/device.h"
#include "ompi/coll/partials.h"
#include "ompi/coll/reduction.h"
#include "ompi/coll/reuse.h"

/* A member's results, of which those that it has no use for are not computed. */
typedef struct prefix {
    bool wants_before, wants_through;
    coll_data before;  /* of the members before it; COLL_NO_DATA for the first */
    coll_data through; /* with its own operand too; at first that alone */
} prefix;

static coll_data scratch_like(coll_schedule *schedule, coll_data data)
{
    return coll_scratch(schedule, data.count, data.type);
}

/* Each member sends once, which suits a pipeline that has more segments than there are members. */
static void scan_by_chain(coll_schedule *schedule, const coll_team *team, prefix *result)
{
    bool is_last = team->self == team->size - 1;
    if (team->self > 0) {
        result->before = scratch_like(schedule, result->through);
        coll_recv(schedule, result->before, coll_member_rank(team, team->self - 1));
        coll_wait(schedule);
    }
    if (team->self > 0 && (!is_last || result->wants_through)) {
        coll_data own = result->through;
        result->through = scratch_like(schedule, own);
        coll_combine(schedule, result->through, result->before, own);
    }
    if (!is_last)
        coll_send(schedule, result->through, coll_member_rank(team, team->self + 1));
}

/* The doubling of Hillis and Steele. */
static void scan_by_doubling(coll_schedule *schedule, const coll_team *team, prefix *result)
{
    coll_data through = COLL_NO_DATA, spare = COLL_NO_DATA;
    for (int64_t distance = 1; distance < team->size; distance *= 2) {
        if (team->self + distance < team->size)
            coll_send(schedule, result->through, coll_member_rank(team, team->self + distance));
        if (team->self < distance)
            continue;
        if (distance <= 2 && (distance == 1 || result->wants_before))
            spare = scratch_like(schedule, result->through);
        coll_recv(schedule, spare, coll_member_rank(team, team->self - distance));
        coll_wait(schedule);
        if (result->wants_through || team->self + 2 * distance < team->size) {
            if (!through.type)
                through = scratch_like(schedule, spare);
            coll_combine(schedule, through, spare, result->through);
            result->through = through;
        }
        if (distance == 1)
            result->before = spare;
        else if (result->wants_before)
            coll_combine(schedule, result->before, spare, result->before);
    }
}

typedef struct scan {
    bool exclusive;
    bool by_host;
    int64_t longest_chain; /* in members */
} scan;

static void scan_team(coll_schedule *schedule, const coll_team *team, const scan *how,
                      prefix *result)
{
    if (team->size <= how->longest_chain)
        scan_by_chain(schedule, team, result);
    else
        scan_by_doubling(schedule, team, result);
}

/* The last rank of each host has the host's total. Those find the prefix of the hosts before, and
 * pass it to their own hosts. Returns our result, or COLL_NO_DATA. */
static coll_data scan_by_host(coll_schedule *schedule, coll_data in, const scan *how)
{
    const coll_hierarchy *hierarchy = schedule->hierarchy;
    coll_team hosts = coll_among_hosts(schedule, COLL_LAST_LANE), host = coll_on_host(schedule);
    coll_team ranks = coll_ranks(schedule, schedule->rank - hierarchy->local_rank, host.size);
    bool has_total = ranks.self == ranks.size - 1, sends_total = hosts.self < hosts.size - 1;
    prefix local = {how->exclusive, !how->exclusive || (has_total && sends_total), .through = in};
    if (hierarchy->is_oversubscribed) /* the number of messages then counts, and not their depth */
        scan_by_chain(schedule, &ranks, &local);
    else
        scan_team(schedule, &ranks, how, &local);
    prefix remote = {.wants_before = true, .through = local.through};
    if (has_total)
        scan_team(schedule, &hosts, how, &remote);

    coll_data own = how->exclusive ? local.before : local.through;
    if (hosts.self == 0)
        return own;
    if (!has_total)
        remote.before = scratch_like(schedule, in);
    coll_tree_bcast(schedule, &host,
                    coll_trunk(&host, coll_lane_position(hierarchy, COLL_LAST_LANE)),
                    remote.before);
    if (!own.type)
        return remote.before;
    coll_data result = scratch_like(schedule, in);
    coll_combine(schedule, result, remote.before, own);
    return result;
}

/* `out` is COLL_NO_DATA in the first rank of an exclusive scan. */
static void scan_into(coll_schedule *schedule, coll_data in, coll_data out, const scan *how)
{
    coll_data result;
    if (how->by_host && schedule->hierarchy->hosts->consecutive) {
        result = scan_by_host(schedule, in, how);
    } else {
        coll_team all = coll_ranks(schedule, 0, schedule->size);
        prefix flat = {how->exclusive, !how->exclusive, .through = in};
        scan_team(schedule, &all, how, &flat);
        result = how->exclusive ? flat.before : flat.through;
    }
    coll_wait(schedule);
    if (schedule->partials)
        coll_partials_end(schedule, out, result);
    else if (out.type)
        coll_copy(schedule, out, result);
}

static bool plan_segment(coll_schedule *segment, const coll_vector *vector, int64_t index,
                         bool exclusive)
{
    coll_data in, out;
    if (!coll_vector_segment(vector, index, &in, &out))
        return false;
    bool is_free = vector->algorithm != COLL_ORDERED;
    int64_t segments = OPAL_MIN(vector->in.count / vector->items, COLL_MOST_WINDOW);
    scan how = {exclusive, .by_host = is_free, .longest_chain = is_free ? segments : 0};
    scan_into(segment, in, out, &how);
    return true;
}

static bool plan_inclusive_segment(coll_schedule *segment, void *state, int64_t index)
{
    return plan_segment(segment, state, index, false);
}

static bool plan_exclusive_segment(coll_schedule *segment, void *state, int64_t index)
{
    return plan_segment(segment, state, index, true);
}

static void plan_scan(coll_schedule *schedule, coll_data send, coll_data recv, bool exclusive)
{
    int64_t bytes = coll_bytes(send);
    coll_order order = coll_order_for(schedule->op, send.type, bytes);
    coll_choice choice =
        coll_choose(schedule, (coll_facts){.kind = COLL_SCAN, .bytes = bytes, .order = order});
    coll_data out = coll_bytes(recv) ? coll_result(schedule, recv) : COLL_NO_DATA;
    /* The last input of an exclusive scan is in no result, and need not exist. */
    bool is_read = !exclusive || schedule->rank < schedule->size - 1;
    if (!is_read && !out.type)
        return;
    coll_data in = is_read ? coll_operand(schedule, send) : out;

    if (choice.algorithm == COLL_TREE || choice.algorithm == COLL_DOUBLING) {
        if (order == COLL_CANONICAL_ORDER && bytes <= COLL_LONGEST_LISTED)
            in = coll_partials_begin(schedule, in, coll_partials_in_range(schedule->size));
        scan_into(schedule, in, out, &(scan){exclusive, .by_host = choice.algorithm == COLL_TREE});
    } else {
        coll_vector vector = {in, out, .algorithm = choice.algorithm};
        coll_vector_pipeline(schedule, exclusive ? plan_exclusive_segment : plan_inclusive_segment,
                             vector, choice);
        coll_wait(schedule);
    }
    if (out.type)
        coll_copy(schedule, recv, out);
}

static int launch(coll_data send, void *recvbuf, ompi_op *op, bool exclusive, ompi_comm *comm,
                  ompi_form form)
{
    if (comm->remote)
        return ompi_error(MPI_ERR_COMM, "a scan needs an intracommunicator");
    bool no_result = exclusive && comm->rank == 0;
    coll_data recv = {recvbuf, no_result ? 0 : send.count, send.type};
    bool in_place = send.buffer == MPI_IN_PLACE;
    int error = coll_check_reduction(&send, recv, op, comm, "count");
    if (!error && no_result && !in_place) /* or it would go on while the others fail */
        error = coll_check_apart(send, (coll_data){recvbuf, send.count, send.type});
    if (error)
        return error;
    if (!coll_bytes(send))
        return coll_launch_empty(comm, form);
    coll_residence residence = {0};
    if (coll_may_reside(comm, coll_bytes(send)))
        error = coll_find_residence(
            comm, &(coll_offer){.kind = OPAL_COLL_REDUCE, .send = send, .recv = recv, .op = op},
            form, &residence);
    if (error)
        return error;

    coll_room room;
    coll_schedule *schedule;
    coll_arguments call = {comm, COLL_SCAN, .root = exclusive, send, recvbuf, op};
    if (coll_begin_again(&room, &call, form, &schedule))
        return coll_launch(schedule);
    schedule->residence = residence;
    plan_scan(schedule, send, recv, exclusive);
    return coll_launch(schedule);
}

int ompi_scan(const void *sendbuf, void *recvbuf, int64_t count, ompi_datatype *datatype,
              ompi_op *op, ompi_comm *comm, ompi_form form)
{
    return launch((coll_data){sendbuf, count, datatype}, recvbuf, op, false, comm, form);
}

int ompi_exscan(const void *sendbuf, void *recvbuf, int64_t count, ompi_datatype *datatype,
                ompi_op *op, ompi_comm *comm, ompi_form form)
{
    return launch((coll_data){sendbuf, count, datatype}, recvbuf, op, true, comm, form);
}

/* Reduce and allreduce. The flat algorithms keep rank order, so none needs a commutative operator.
 */
#include "ompi/coll/coll.h"
#include "ompi/coll/hierarchy.h"
#include "ompi/coll/input.h"
#include "ompi/coll/reduction.h"
#include "ompi/coll/shm.h"

/* From this size on, each rank reduces only a part of the vector. */
enum { HALVING_BYTES = 32 * OPAL_KIB };

typedef enum role { RESULT, OPERAND, SHORT_OPERAND } role;

static coll_data stand_in(coll_schedule *schedule, coll_data data, role use)
{
    ompi_datatype *type = data.type;
    if (!coll_bytes(data))
        return coll_raw(NULL, 0);
    ompi_datatype *unit = schedule->op->function ? type : type->basic;
    int64_t count = unit == type ? data.count : coll_bytes(data) / unit->size;
    void *start = ompi_displace(data.buffer, type->true_lb);
    if (use != SHORT_OPERAND && !opal_on_device(start)) {
        if (unit == type)
            return data;
        if (type->dense && unit->dense)
            return (coll_data){start, count, unit};
    }
    coll_data scratch = coll_scratch(schedule, count, unit);
    if (use != RESULT)
        coll_copy(schedule, scratch, data);
    return scratch;
}

coll_data coll_operand_in_blocks(coll_schedule *schedule, coll_data data, int blocks)
{
    bool copied = coll_copies_input(schedule, (coll_bytes(data) + blocks - 1) / blocks);
    return stand_in(schedule, data, copied ? SHORT_OPERAND : OPERAND);
}

coll_data coll_operand(coll_schedule *schedule, coll_data data)
{
    bool copied = coll_copies_input(schedule, coll_bytes(data));
    return stand_in(schedule, data, copied ? SHORT_OPERAND : OPERAND);
}

coll_data coll_result(coll_schedule *schedule, coll_data data)
{
    return stand_in(schedule, data, RESULT);
}

/* One rank's state while it plans a reduction. */
typedef struct reduction {
    coll_schedule *schedule;
    coll_leaves leaves;
    int root;
    int leaf;          /* ours */
    int from_root;     /* the bits in which our leaf differs from the root's */
    coll_data partial; /* our result so far: at first the operand, and then `out` */
    coll_data out;     /* these two have no type until they are needed */
    coll_data spare;
} reduction;

/* The rank that acts for a leaf: its first, unless the root is the other. */
static int actor(const reduction *r, int leaf)
{
    if (r->root != COLL_EVERY_RANK && coll_leaf_of(r->leaves, r->root) == leaf)
        return r->root;
    return coll_first_rank(r->leaves, leaf);
}

/* Receives a range of a peer's partial result, ends the round and combines it with ours. Ranges
 * never grow from one call to the next. */
static void absorb(reduction *r, int peer, int64_t first, int64_t count)
{
    coll_schedule *schedule = r->schedule;
    if (!r->out.type)
        r->out = coll_scratch(schedule, r->partial.count, r->partial.type);
    coll_data ours = coll_slice(r->partial, first, count);
    coll_data out = coll_slice(r->out, first, count);
    coll_data theirs = out;
    if (r->partial.buffer == r->out.buffer) {
        if (!r->spare.type)
            r->spare = coll_scratch(schedule, count, out.type);
        theirs = coll_slice(r->spare, 0, count);
    }
    coll_recv(schedule, theirs, peer);
    coll_wait(schedule);
    if (peer < schedule->rank)
        coll_combine(schedule, out, theirs, ours);
    else
        coll_combine(schedule, out, ours, theirs);
    r->partial = r->out;
}

/* Recursive doubling, or with a root only the binomial tree that is part of it. */
static void double_up(reduction *r)
{
    for (int bit = 1; bit < r->leaves.count; bit *= 2) {
        int peer = actor(r, r->leaf ^ bit);
        if (r->root == COLL_EVERY_RANK || r->from_root & bit)
            coll_send(r->schedule, r->partial, peer);
        if (r->from_root & bit)
            return;
        absorb(r, peer, 0, r->partial.count);
    }
}

/* Rabenseifner's algorithm: each round halves the range that we reduce, and on the way back the
 * results are gathered. Near ranks combine first, which keeps rank order. */
static void halve(reduction *r, int bit, int64_t first, int64_t count)
{
    if (bit == r->leaves.count)
        return;
    int peer = actor(r, r->leaf ^ bit);
    bool upper = r->leaf & bit;
    int64_t kept = upper ? count - count / 2 : count / 2, given = count - kept;
    int64_t first_kept = upper ? first + given : first, first_given = upper ? first : first + kept;

    coll_send(r->schedule, coll_slice(r->partial, first_given, given), peer);
    absorb(r, peer, first_kept, kept);
    halve(r, 2 * bit, first_kept, kept);

    if (r->from_root >= 2 * bit) /* we have sent all our results towards the root */
        return;
    if (r->root == COLL_EVERY_RANK || r->from_root & bit)
        coll_send(r->schedule, coll_slice(r->out, first_kept, kept), peer);
    if (!(r->from_root & bit))
        coll_recv(r->schedule, coll_slice(r->out, first_given, given), peer);
    coll_wait(r->schedule);
}

static bool suits_halving(const reduction *r)
{
    if (r->root != COLL_EVERY_RANK && r->leaves.count <= 2) /* the root would receive as much */
        return false;
    return coll_bytes(r->partial) >= HALVING_BYTES && r->partial.count >= r->leaves.count;
}

void coll_plan_reduce(coll_schedule *schedule, coll_data in, coll_data out, int root)
{
    if (schedule->hosts && (schedule->hosts->consecutive || schedule->op->commutative)) {
        coll_plan_reduce_by_host(schedule, in, out, root);
        return;
    }
    int rank = schedule->rank;
    bool everyone = root == COLL_EVERY_RANK;
    reduction r = {schedule, coll_leaves_of(schedule->size), root, .partial = in};
    r.leaf = coll_leaf_of(r.leaves, rank);
    r.from_root = everyone ? 0 : r.leaf ^ coll_leaf_of(r.leaves, root);
    if (everyone || rank == root)
        r.out = out;

    if (actor(&r, r.leaf) != rank) {
        coll_send(schedule, in, rank ^ 1);
        coll_wait(schedule);
        if (everyone)
            coll_recv(schedule, out, rank ^ 1);
    } else {
        bool paired = r.leaf < r.leaves.pairs;
        if (paired)
            absorb(&r, rank ^ 1, 0, in.count);
        if (schedule->size == 1)
            coll_copy(schedule, out, in);
        else if (suits_halving(&r))
            halve(&r, 1, 0, in.count);
        else
            double_up(&r);
        if (paired && everyone)
            coll_send(schedule, out, rank ^ 1);
    }
    coll_wait(schedule);
}

void coll_plan_reduce_across(coll_schedule *schedule, coll_data in, int to)
{
    coll_data out = in;
    if (schedule->rank == 0 && schedule->size > 1)
        out = coll_scratch(schedule, in.count, in.type);
    coll_plan_reduce(schedule, in, out, 0);
    if (schedule->rank == 0)
        coll_send_across(schedule, out, to);
}

static void plan_within(coll_schedule *schedule, coll_data send, coll_data recv, int root)
{
    bool has_result = root == COLL_EVERY_RANK || root == schedule->rank;
    coll_data in = coll_operand(schedule, send);
    coll_data out = has_result && send.buffer != recv.buffer ? coll_result(schedule, recv) : in;
    coll_plan_reduce(schedule, in, out, root);
    if (has_result)
        coll_copy(schedule, recv, out);
}

static int check_side(coll_data data, const char *buffer, const char *count, const ompi_op *op)
{
    int error = coll_check_data(data, &(coll_names){buffer, count, "datatype"});
    return error ? error : coll_check_op(op, data.type);
}

int coll_check_reduction(coll_data *send, coll_data recv, const ompi_op *op, const ompi_comm *comm,
                         const char *count)
{
    int error = check_side(recv, "recvbuf", count, op);
    if (error)
        return error;
    bool in_place = coll_in_place(comm, send->buffer);
    if (in_place)
        send->buffer = recv.buffer;
    error =
        coll_check_data(*send, &(coll_names){in_place ? "recvbuf" : "sendbuf", count, "datatype"});
    return error || in_place ? error : coll_check_apart(*send, recv);
}

static int check_reduce(coll_data *send, coll_data recv, const ompi_op *op, int root,
                        const ompi_comm *comm)
{
    int error = coll_check_root(comm, root);
    if (error || root == MPI_PROC_NULL)
        return error;
    if (root == MPI_ROOT)
        return check_side(recv, "recvbuf", "count", op);
    if (!coll_is_root(comm, root))
        return check_side(*send, "sendbuf", "count", op);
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
    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_REDUCE, op, form);
    if (!comm->remote)
        plan_within(schedule, send, recv, root);
    else if (root == MPI_ROOT)
        coll_recv_across(schedule, recv, 0);
    else
        coll_plan_reduce_across(schedule, coll_operand(schedule, send), root);
    return coll_launch(schedule);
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
    coll_shm *shm = coll_shm_for(comm, form);
    if (shm && coll_shm_reduces(send, op))
        return coll_shm_allreduce(shm, send, recv, op);

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_ALLREDUCE, op, form);
    if (!comm->remote) {
        plan_within(schedule, send, recv, COLL_EVERY_RANK);
    } else {
        coll_plan_reduce_across(schedule, coll_operand(schedule, send), 0);
        if (comm->rank == 0)
            coll_recv_across(schedule, recv, 0);
        coll_wait(schedule);
        coll_plan_bcast(schedule, recv, 0);
    }
    return coll_launch(schedule);
}

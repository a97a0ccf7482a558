/* Gather and scatter, which are the same steps in opposite directions. */
#include "ompi/coll/algorithms.h"
#include "ompi/coll/coll.h"
#include "ompi/coll/input.h"

/* Larger blocks are not worth copying on their way through a tree. */
enum { FORWARDED_BYTES = 2 * OPAL_KIB };

/* The arguments of either. */
typedef struct rooted {
    bool gathering;
    coll_data own;          /* this rank's block */
    const coll_blocks *all; /* the root's buffer */
    int root;
} rooted;

/* Checks, and turns MPI_IN_PLACE into the root's block. */
static int check(rooted *call, const ompi_comm *comm)
{
    const coll_names *own_names = call->gathering ? &coll_send_names : &coll_recv_names;
    const coll_names *all_names = call->gathering ? &coll_recv_names : &coll_send_names;
    int error = coll_check_root(comm, call->root);
    bool at_root = coll_is_root(comm, call->root);
    if (!error && at_root)
        error = coll_check_blocks(call->all, comm->peer_count, all_names);
    if (error || !coll_is_served(call->root))
        return error;
    if (at_root && call->own.buffer == MPI_IN_PLACE) {
        call->own = coll_block(call->all, comm->rank);
        return MPI_SUCCESS;
    }
    error = coll_check_data(call->own, own_names);
    if (!error && at_root)
        error = coll_check_apart(call->own, coll_block(call->all, comm->rank));
    return error;
}

/* Moves our own block to or from its place among the others. */
static void move_own(coll_schedule *schedule, const rooted *call, coll_data place)
{
    if (call->gathering)
        coll_copy(schedule, place, call->own);
    else
        coll_copy(schedule, call->own, place);
}

/* Both ends know an empty block, so nobody waits for one. */
static void plan_direct(coll_schedule *schedule, const rooted *call)
{
    const ompi_comm *comm = schedule->across.comm;
    if (!coll_is_root(comm, call->root)) {
        if (coll_is_served(call->root) && coll_bytes(call->own))
            (call->gathering ? coll_send_across : coll_recv_across)(schedule, call->own,
                                                                    call->root);
        return;
    }
    for (int rank = 0; rank < comm->peer_count; rank++) {
        coll_data block = coll_block(call->all, rank);
        if (rank != call->root && coll_bytes(block))
            (call->gathering ? coll_recv_across : coll_send_across)(schedule, block, rank);
        coll_pace(schedule, rank);
    }
    if (!comm->remote)
        move_own(schedule, call, coll_block(call->all, call->root));
}

static void plan_binomial(coll_schedule *schedule, const rooted *call)
{
    coll_tree tree;
    coll_find_tree(schedule, call->root, &tree);
    coll_row row; /* the blocks of our subtree */
    int64_t bytes = coll_bytes(call->own);
    if (tree.parent < 0)
        row = coll_row_of(call->all->base, schedule->size);
    else if (!tree.child_count)
        row = coll_row_of(call->own, 1);
    else
        row = (coll_row){coll_scratch_bytes(schedule, bytes * tree.own.count), bytes, NULL};

    if (!call->gathering && tree.parent >= 0) {
        coll_recv(schedule, row.whole, tree.parent);
        coll_wait(schedule);
    }
    for (const coll_branch *child = tree.children; child < tree.children + tree.child_count;
         child++) {
        coll_data part = coll_span(&row, child->first - tree.own.first, child->count);
        (call->gathering ? coll_recv : coll_send)(schedule, part, child->rank);
    }
    move_own(schedule, call, coll_span(&row, schedule->rank - tree.own.first, 1));
    if (call->gathering && tree.parent >= 0) {
        coll_wait(schedule);
        coll_send(schedule, row.whole, tree.parent);
    }
}

static bool suits_tree(const rooted *call, const ompi_comm *comm)
{
    if (comm->remote || comm->size <= COLL_FEW_RANKS || call->all->layout != COLL_EQUAL)
        return false;
    int64_t bytes = coll_bytes(comm->rank == call->root ? call->all->base : call->own);
    return bytes > 0 && bytes <= FORWARDED_BYTES;
}

static void copy_input(coll_schedule *schedule, rooted *call, bool in_place, coll_blocks *copies)
{
    const ompi_comm *comm = schedule->across.comm;
    if (call->gathering) {
        if (coll_is_served(call->root) && !in_place)
            call->own = coll_input(schedule, call->own);
    } else if (coll_is_root(comm, call->root)) {
        coll_targets targets = {comm->peer_count, NULL, in_place ? comm->rank : COLL_NO_BLOCK};
        call->all = coll_input_blocks(schedule, call->all, targets, copies);
        if (in_place) /* our block moves with the others, so that sendbuf is never written */
            call->own = coll_block(call->all, comm->rank);
    }
}

static int launch(rooted call, ompi_comm *comm, ompi_form form)
{
    bool in_place = coll_in_place(comm, call.own.buffer);
    int error = check(&call, comm);
    if (error)
        return error;
    coll_room room;
    coll_kind kind = call.gathering ? COLL_GATHER : COLL_SCATTER;
    coll_schedule *schedule = coll_begin(&room, comm, kind, NULL, form);
    coll_blocks copies;
    copy_input(schedule, &call, in_place, &copies);
    if (suits_tree(&call, comm))
        plan_binomial(schedule, &call);
    else
        plan_direct(schedule, &call);
    return coll_launch(schedule);
}

int ompi_gather(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, void *recvbuf,
                int64_t recvcount, ompi_datatype *recvtype, int root, ompi_comm *comm,
                ompi_form form)
{
    const coll_blocks *all = COLL_EQUAL_BLOCKS(recvbuf, recvcount, recvtype);
    return launch((rooted){true, {sendbuf, sendcount, sendtype}, all, root}, comm, form);
}

int ompi_gatherv(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, void *recvbuf,
                 ompi_numbers recvcounts, ompi_numbers displs, ompi_datatype *recvtype, int root,
                 ompi_comm *comm, ompi_form form)
{
    const coll_blocks *all = COLL_VARIED_BLOCKS(recvbuf, recvcounts, displs, recvtype);
    return launch((rooted){true, {sendbuf, sendcount, sendtype}, all, root}, comm, form);
}

int ompi_scatter(const void *sendbuf, int64_t sendcount, ompi_datatype *sendtype, void *recvbuf,
                 int64_t recvcount, ompi_datatype *recvtype, int root, ompi_comm *comm,
                 ompi_form form)
{
    const coll_blocks *all = COLL_EQUAL_BLOCKS(sendbuf, sendcount, sendtype);
    return launch((rooted){false, {recvbuf, recvcount, recvtype}, all, root}, comm, form);
}

int ompi_scatterv(const void *sendbuf, ompi_numbers sendcounts, ompi_numbers displs,
                  ompi_datatype *sendtype, void *recvbuf, int64_t recvcount,
                  ompi_datatype *recvtype, int root, ompi_comm *comm, ompi_form form)
{
    const coll_blocks *all = COLL_VARIED_BLOCKS(sendbuf, sendcounts, displs, sendtype);
    return launch((rooted){false, {recvbuf, recvcount, recvtype}, all, root}, comm, form);
}

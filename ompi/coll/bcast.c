/* Broadcast. */
#include "ompi/coll/algorithms.h"
#include "ompi/coll/coll.h"
#include "ompi/coll/hierarchy.h"
#include "ompi/coll/input.h"

/* From this size on, a broadcast is scattered and gathered again. */
enum { SCATTERED_BYTES = 128 * OPAL_KIB };

void coll_find_tree(const coll_schedule *schedule, int root, coll_tree *tree)
{
    coll_branch branch = {root, 0, schedule->size};
    tree->parent = -1;
    tree->own = branch;
    tree->child_count = 0;
    while (branch.count > 1) {
        /* The subtree's root keeps the half that it is in, and gives the other to a child. */
        int middle = branch.first + branch.count / 2;
        coll_branch low = {branch.first, branch.first, branch.count / 2};
        coll_branch high = {middle, middle, branch.count - low.count};
        coll_branch given = branch.rank < middle ? high : low;
        coll_branch kept = branch.rank < middle ? low : high;
        kept.rank = branch.rank;
        if (schedule->rank == kept.rank) {
            tree->children[tree->child_count++] = given;
        } else if (schedule->rank == given.rank) {
            tree->parent = kept.rank;
            tree->own = given;
        }
        branch = (schedule->rank < middle) == (kept.rank < middle) ? kept : given;
    }
}

/* Sends down the tree all of `data`, or if there is a row, each subtree's parts of it. */
static void descend(coll_schedule *schedule, coll_data data, const coll_row *row, int root)
{
    coll_tree tree;
    coll_find_tree(schedule, root, &tree);
    if (tree.parent >= 0) {
        coll_recv(schedule, row ? coll_span(row, tree.own.first, tree.own.count) : data,
                  tree.parent);
        coll_wait(schedule);
    }
    for (const coll_branch *child = tree.children; child < tree.children + tree.child_count;
         child++)
        coll_send(schedule, row ? coll_span(row, child->first, child->count) : data, child->rank);
    coll_wait(schedule);
}

/* Van de Geijn's broadcast, in which no rank sends more than twice the data. It cuts the packed
 * form, since types may differ between ranks. */
static void scatter_and_gather(coll_schedule *schedule, coll_data data, int root)
{
    int64_t bytes = coll_bytes(data);
    void *plain = coll_plain(data);
    coll_data packed = plain ? coll_raw(plain, bytes) : coll_scratch_bytes(schedule, bytes);
    coll_row row = {packed, bytes / schedule->size + 1, NULL};
    if (!plain && schedule->rank == root)
        coll_copy(schedule, packed, data);
    descend(schedule, packed, &row, root);
    coll_plan_disseminate(schedule, &row, root);
    if (!plain && schedule->rank != root)
        coll_copy(schedule, data, packed);
}

void coll_plan_bcast(coll_schedule *schedule, coll_data data, int root)
{
    if (schedule->hosts)
        coll_plan_bcast_by_host(schedule, data, root);
    else if (schedule->size > COLL_FEW_RANKS && coll_bytes(data) >= SCATTERED_BYTES)
        scatter_and_gather(schedule, data, root);
    else
        descend(schedule, data, NULL, root);
}

int ompi_bcast(void *buffer, int64_t count, ompi_datatype *datatype, int root, ompi_comm *comm,
               ompi_form form)
{
    static const coll_names names = {"buffer", "count", "datatype"};
    coll_data data = {buffer, count, datatype};
    int error = coll_check_root(comm, root);
    if (!error && root != MPI_PROC_NULL)
        error = coll_check_data(data, &names);
    if (error)
        return error;
    if (root == MPI_PROC_NULL || !coll_bytes(data))
        return coll_launch_empty(comm, form);

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, COLL_BCAST, NULL, form);
    if (coll_is_root(comm, root))
        data = coll_input(schedule, data);
    if (!comm->remote) {
        coll_plan_bcast(schedule, data, root);
    } else if (root == MPI_ROOT) {
        coll_send_across(schedule, data, 0);
    } else {
        if (comm->rank == 0)
            coll_recv_across(schedule, data, root);
        coll_wait(schedule);
        coll_plan_bcast(schedule, data, 0);
    }
    return coll_launch(schedule);
}

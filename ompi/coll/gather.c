/* Gather and scatter, which are the same steps in opposite directions. */
#include "ompi/coll/coll.h"
#include "ompi/coll/exchange.h"
#include "ompi/coll/input.h"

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

/* Our place in the trees that bundles take: that of the hosts, and then that of each host. */
typedef struct tree {
    const coll_hierarchy *hierarchy;
    bool gathering;
    int parent;                    /* a rank, or COLL_NOBODY */
    int child_count, remote_count; /* those on other hosts come first */
    int *children;
    coll_branch *branches; /* of hosts, or of positions */
} tree;

static void descend(const coll_team *team, int root, tree *found)
{
    for (coll_branch subtree = coll_trunk(team, root); !coll_is_leaf(&subtree);) {
        coll_tier tier;
        coll_divide(team, &subtree, &tier);
        for (int i = 0; team->self == subtree.head && i < tier.count; i++) {
            if (i == tier.own)
                continue;
            found->children[found->child_count] = coll_member_rank(team, tier.branches[i].head);
            found->branches[found->child_count++] = tier.branches[i];
        }
        if (team->self != subtree.head && team->self == tier.branches[tier.own].head)
            found->parent = coll_member_rank(team, subtree.head);
        subtree = tier.branches[tier.own];
    }
}

/* Bundles come in, in the first stage, and go out in the second. */
static bool describe(coll_schedule *schedule, void *state, int index, coll_stage *stage)
{
    tree *found = state;
    bool with_children = found->gathering == (index == 0);
    int count = with_children ? found->child_count : found->parent != COLL_NOBODY;
    int *ranks = with_children ? found->children : &found->parent;
    *stage = index == 0 ? (coll_stage){.in_count = count, .in = ranks}
                        : (coll_stage){.out_count = count, .out = ranks};
    return index < 2;
}

static int route(const void *state, coll_place destination)
{
    const tree *found = state;
    if (found->gathering)
        return found->parent == COLL_NOBODY ? COLL_STAYS : 0;
    bool is_local = destination.host == found->hierarchy->host;
    int member =
        is_local ? coll_lane_position(found->hierarchy, destination.lane) : destination.host;
    int end = is_local ? found->child_count : found->remote_count;
    for (int i = is_local ? found->remote_count : 0; i < end; i++)
        if (member >= found->branches[i].first && member < found->branches[i].end)
            return i;
    return COLL_STAYS;
}

static void plan_tree(coll_schedule *schedule, const rooted *call, const coll_exchange *exchange,
                      int64_t limit)
{
    static const coll_router router = {describe, route};
    coll_place place = coll_place_of(schedule->hierarchy, call->root);
    coll_team host = coll_on_host(schedule), hosts = coll_among_hosts(schedule, place.lane);
    size_t most = host.size + 32; /* a binomial tree has a child for each bit */
    tree found = {.hierarchy = schedule->hierarchy,
                  .gathering = call->gathering,
                  .parent = COLL_NOBODY,
                  .children = coll_allocate(schedule, most * sizeof *found.children),
                  .branches = coll_allocate(schedule, most * sizeof *found.branches)};
    if (!found.children || !found.branches)
        return;
    int head = coll_lane_position(schedule->hierarchy, place.lane);
    if (host.self == head)
        descend(&hosts, place.host, &found);
    found.remote_count = found.child_count;
    descend(&host, head, &found);
    coll_exchange_in_bundles(schedule, exchange, limit, &router, &found, sizeof found);
}

static void plan_rooted(coll_schedule *schedule, const rooted *call, coll_facts facts)
{
    const ompi_comm *comm = schedule->across.comm;
    bool at_root = coll_is_root(comm, call->root);
    coll_side ours = {.blocks = {.layout = COLL_SAME, .base = call->own}, .peer = call->root};
    coll_side none = {.peer = COLL_NOBODY};
    if (at_root)
        ours = (coll_side){*call->all, COLL_EVERYBODY};
    else if (!coll_is_served(call->root))
        return;
    bool sends = call->gathering != at_root;
    coll_exchange exchange = {.send = sends ? ours : none, .recv = sends ? none : ours};

    coll_choice choice = {COLL_DIRECT};
    if (!comm->remote && (facts.varies || facts.bytes))
        choice = coll_choose(schedule, facts);
    if (choice.algorithm == COLL_TREE)
        plan_tree(schedule, call, &exchange, choice.limit);
    else
        coll_exchange_directly(schedule, &exchange);
    if (!at_root || comm->remote)
        return;
    if (call->gathering)
        coll_copy(schedule, coll_block(call->all, call->root), call->own);
    else
        coll_copy(schedule, call->own, coll_block(call->all, call->root));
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
    coll_facts facts = {.kind = call.gathering ? COLL_GATHER : COLL_SCATTER,
                        .varies = call.all->layout != COLL_EQUAL};
    if (!facts.varies && !comm->remote)
        facts.bytes = coll_bytes(comm->rank == call.root ? call.all->base : call.own);

    coll_room room;
    coll_schedule *schedule = coll_begin(&room, comm, facts.kind, NULL, form);
    coll_blocks copies;
    copy_input(schedule, &call, in_place, &copies);
    plan_rooted(schedule, &call, facts);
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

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

/* Our place in the trees that blocks take: that of the hosts, and then that of each host. */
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

/* Copies a block to its place in a gather, and from there in a scatter. */
static void move(coll_schedule *schedule, const rooted *call, coll_data block, coll_data place)
{
    coll_copy(schedule, call->gathering ? place : block, call->gathering ? block : place);
}

/* Receives or sends our children's parts of a row that starts at the position `first`. */
static void pass_row(coll_schedule *schedule, const tree *found, const coll_row *row, int first)
{
    for (int i = 0; i < found->child_count; i++) {
        const coll_branch *branch = &found->branches[i];
        coll_data span = coll_span(row, branch->first - first, branch->end - branch->first);
        (found->gathering ? coll_recv : coll_send)(schedule, span, found->children[i]);
    }
}

static void plan_rows_at_root(coll_schedule *schedule, const rooted *call, const tree *found)
{
    const coll_hierarchy *hierarchy = schedule->hierarchy;
    if (hierarchy->in_rank_order) {
        coll_row all = coll_row_of(call->all->base, schedule->size);
        pass_row(schedule, found, &all, 0);
        return;
    }
    int64_t bytes = coll_bytes(call->all->base);
    coll_row row = {coll_scratch_bytes(schedule, bytes * schedule->size), bytes, NULL};
    if (call->gathering) {
        pass_row(schedule, found, &row, 0);
        coll_wait(schedule);
    }
    for (int rank = 0; rank < schedule->size; rank++)
        if (rank != call->root)
            move(schedule, call, coll_span(&row, hierarchy->locals[rank].position, 1),
                 coll_block(call->all, rank));
    if (!call->gathering)
        pass_row(schedule, found, &row, 0);
}

static void plan_rows_below_root(coll_schedule *schedule, const rooted *call, const tree *found)
{
    int self = coll_on_host(schedule).self, first = self, end = self + 1;
    for (int i = 0; i < found->child_count; i++) {
        first = OPAL_MIN(first, found->branches[i].first);
        end = OPAL_MAX(end, found->branches[i].end);
    }
    int64_t bytes = coll_bytes(call->own);
    coll_row row = coll_row_of(call->own, 1);
    if (found->child_count)
        row = (coll_row){coll_scratch_bytes(schedule, bytes * (end - first)), bytes, NULL};
    if (!call->gathering) {
        coll_recv(schedule, row.whole, found->parent);
        coll_wait(schedule);
    }
    pass_row(schedule, found, &row, first);
    move(schedule, call, call->own, coll_span(&row, self - first, 1));
    if (call->gathering) {
        coll_wait(schedule);
        coll_send(schedule, row.whole, found->parent);
    }
}

/* On one host every rank knows all positions, so equal blocks travel as rows in that order.
 * Otherwise they need the addresses of bundles, which are several times as slow to handle. */
static void plan_tree(coll_schedule *schedule, const rooted *call, const coll_exchange *exchange,
                      int64_t limit, bool varies)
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
    if (varies || hosts.size > 1)
        coll_exchange_in_bundles(schedule, exchange, limit, &router, &found, sizeof found);
    else if (schedule->rank == call->root)
        plan_rows_at_root(schedule, call, &found);
    else
        plan_rows_below_root(schedule, call, &found);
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
        plan_tree(schedule, call, &exchange, choice.limit, facts.varies);
    else
        coll_exchange_directly(schedule, &exchange);
    if (at_root && !comm->remote)
        move(schedule, call, call->own, coll_block(call->all, call->root));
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

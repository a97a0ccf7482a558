/* The stages of which reductions are composed. */
#include "ompi/coll/reduction.h"

#include "ompi/coll/partials.h"

enum { OURSELVES = -1 };

/* An operand of a fold: the rank that has it, and its depth in the tree of the combines. */
typedef struct term {
    int rank, depth;
} term;

void coll_reduction_begin(coll_reduction *reduction, coll_schedule *schedule, coll_data in,
                          coll_data out, bool lists)
{
    reduction->schedule = schedule;
    reduction->partial = in;
    reduction->out = out;
    reduction->spare_count = 0;
    if (lists) {
        int values = coll_partials_in_hierarchy(schedule->hierarchy->hosts);
        reduction->partial = reduction->out = coll_partials_begin(schedule, in, values);
    }
}

void coll_reduction_end(coll_reduction *reduction, coll_data out)
{
    coll_wait(reduction->schedule);
    if (reduction->schedule->partials)
        coll_partials_end(reduction->schedule, out, reduction->partial);
    else if (out.type && out.buffer != reduction->partial.buffer)
        coll_copy(reduction->schedule, out, reduction->partial);
}

static inline coll_data like_partial(const coll_reduction *reduction)
{
    return coll_scratch(reduction->schedule, reduction->partial.count, reduction->partial.type);
}

static inline coll_data spare(coll_reduction *reduction, int index)
{
    if (index == reduction->spare_count)
        reduction->spares[reduction->spare_count++] = like_partial(reduction);
    return reduction->spares[index];
}

void coll_reduction_move(coll_reduction *reduction, int from, int to)
{
    coll_schedule *schedule = reduction->schedule;
    if (from != to && schedule->rank == from) {
        coll_send(schedule, reduction->partial, to);
    } else if (from != to && schedule->rank == to) {
        if (!reduction->out.type)
            reduction->out = like_partial(reduction);
        reduction->partial = reduction->out;
        coll_wait(schedule);
        coll_recv(schedule, reduction->out, from);
    }
}

/* Receives the other terms, waits, and makes the result of all our partial result. */
static void fold(coll_reduction *reduction, const term *terms, int count)
{
    coll_schedule *schedule = reduction->schedule;
    if (!reduction->out.type)
        reduction->out = like_partial(reduction);
    coll_data operands[COLL_FAN];
    int next_spare = reduction->partial.buffer == reduction->out.buffer ? 0 : -1;
    for (int i = 0; i < count; i++) {
        operands[i] = reduction->partial;
        if (terms[i].rank == OURSELVES)
            continue;
        operands[i] = next_spare < 0 ? reduction->out : spare(reduction, next_spare);
        next_spare++;
        coll_recv_operand(schedule, operands[i], terms[i].rank);
    }
    coll_wait(schedule);

    /* A stack, in the same array. Our partial result may be the user's input, so it is only read.
     */
    int depths[COLL_FAN], top = -1;
    for (int i = 0; i < count && coll_bytes(reduction->partial); i++) {
        operands[++top] = operands[i];
        depths[top] = terms[i].depth;
        for (; top > 0 && depths[top - 1] == depths[top]; top--) {
            coll_data left = operands[top - 1], right = operands[top];
            coll_data into = right.buffer == reduction->partial.buffer ? left : right;
            if (--depths[top - 1] == 0)
                into = reduction->out;
            coll_combine(schedule, into, left, right);
            operands[top - 1] = into;
        }
    }
    reduction->partial = reduction->out;
}

static void absorb(coll_reduction *reduction, int rank, bool is_left)
{
    term terms[] = {{is_left ? rank : OURSELVES, 1}, {is_left ? OURSELVES : rank, 1}};
    fold(reduction, terms, 2);
}

static void fold_tier(coll_reduction *reduction, const coll_team *team, const coll_tier *tier,
                      bool sending)
{
    term terms[COLL_FAN];
    for (int i = 0; i < tier->count; i++) {
        const coll_branch *branch = &tier->branches[i];
        terms[i] = (term){i == tier->own ? OURSELVES : coll_member_rank(team, branch->head),
                          branch->depth};
        if (sending && i != tier->own)
            coll_send(reduction->schedule, reduction->partial, terms[i].rank);
    }
    fold(reduction, terms, tier->count);
}

void coll_tree_reduce(coll_reduction *reduction, const coll_team *team, const coll_branch *subtree)
{
    if (coll_is_leaf(subtree))
        return;
    coll_tier tier;
    coll_divide(team, subtree, &tier);
    coll_tree_reduce(reduction, team, &tier.branches[tier.own]);
    if (team->self == subtree->head)
        fold_tier(reduction, team, &tier, false);
    else if (team->self == tier.branches[tier.own].head)
        coll_send(reduction->schedule, reduction->partial, coll_member_rank(team, subtree->head));
}

void coll_tier_allreduce(coll_reduction *reduction, const coll_team *team, const coll_tier *tier)
{
    fold_tier(reduction, team, tier, true);
}

/* The first of a pair acts for both. Each message has an answer on the same connection, which
 * carries its acknowledgement. */
void coll_doubling_allreduce(coll_reduction *reduction, const coll_team *team)
{
    coll_schedule *schedule = reduction->schedule;
    coll_leaves leaves = coll_leaves_of(team->size);
    int leaf = coll_leaf_of(leaves, team->self);
    int partner = leaf < leaves.pairs ? coll_member_rank(team, team->self ^ 1) : OURSELVES;
    if (team->self != coll_first_rank(leaves, leaf)) {
        coll_send(schedule, reduction->partial, partner);
        coll_wait(schedule);
        coll_recv(schedule, reduction->out, partner);
        reduction->partial = reduction->out;
        return;
    }
    if (partner != OURSELVES)
        absorb(reduction, partner, false);
    for (int bit = 1; bit < leaves.count; bit *= 2) {
        int rank = coll_member_rank(team, coll_first_rank(leaves, leaf ^ bit));
        coll_send(schedule, reduction->partial, rank);
        absorb(reduction, rank, leaf & bit);
    }
    if (partner != OURSELVES)
        coll_send(schedule, reduction->partial, partner);
}

void coll_links_reduce(coll_reduction *reduction, const coll_team *team, coll_links links)
{
    term terms[3] = {{OURSELVES, links.child_count}};
    for (int i = 0; i < links.child_count; i++)
        terms[i + 1] = (term){coll_member_rank(team, links.children[i]), links.child_count - i};
    if (links.child_count)
        fold(reduction, terms, links.child_count + 1);
    coll_wait(reduction->schedule);
    if (links.parent >= 0)
        coll_send(reduction->schedule, reduction->partial, coll_member_rank(team, links.parent));
}

coll_team coll_ordered_team(const coll_schedule *schedule, coll_order order)
{
    coll_team team = coll_ranks(schedule, 0, schedule->size);
    if (order != COLL_CANONICAL_ORDER && schedule->hierarchy->hosts->consecutive)
        team.kind = COLL_RANKS_BY_HOST;
    return team;
}

void coll_vector_pipeline(coll_schedule *schedule, coll_planner *plan, coll_vector vector,
                          coll_choice choice)
{
    coll_cut cut = coll_cut_for(schedule, choice, coll_bytes(vector.in));
    vector.items = OPAL_MAX(cut.bytes / vector.in.type->size, 1);
    vector.lanes = cut.lanes;
    coll_hold(schedule, vector.in.type);
    coll_segments(schedule, plan, cut.window, &vector, sizeof vector);
}

bool coll_vector_segment(const coll_vector *vector, int64_t index, coll_data *in, coll_data *out)
{
    int64_t first = index * vector->items;
    int64_t count = OPAL_MIN(vector->items, vector->in.count - first);
    if (count <= 0)
        return false;
    *in = coll_slice(vector->in, first, count);
    *out = vector->out.type ? coll_slice(vector->out, first, count) : COLL_NO_DATA;
    return true;
}

/* The trees over teams. */
#include "ompi/coll/team.h"

int coll_lane_rank(const coll_hierarchy *hierarchy, int host, int64_t lane)
{
    int size = lane ? opal_hostmap_local_size(hierarchy->hosts, host) : 1;
    return opal_hostmap_rank(hierarchy->hosts, host, lane < 0 ? size - 1 : (int)(lane % size));
}

/* The boundary between hosts that is nearest to the centre, or the centre if there is none. */
static int middle_by_host(const opal_hostmap *hosts, int first, int end)
{
    int centre = first + (end - first) / 2, host = opal_hostmap_host(hosts, centre);
    int below = opal_hostmap_rank(hosts, host, 0);
    int above = below + opal_hostmap_local_size(hosts, host);
    if (below > first && (above >= end || centre - below <= above - centre))
        return below;
    return above < end ? above : centre;
}

static int computed_middle(const coll_team *team, int first, int end)
{
    if (team->kind == COLL_RANKS_BY_HOST)
        return middle_by_host(team->hierarchy->hosts, first, end);
    return coll_canonical_middle(team->size, first, end);
}

coll_branch coll_trunk(const coll_team *team, int root)
{
    int middle =
        team->kind == COLL_ON_HOST ? team->hierarchy->middle : computed_middle(team, 0, team->size);
    return (coll_branch){.first = 0, .middle = middle, .end = team->size, .head = root};
}

static inline coll_branch half_of(const coll_team *team, const coll_branch *whole, bool upper)
{
    coll_branch half = {.first = upper ? whole->middle : whole->first,
                        .end = upper ? whole->end : whole->middle,
                        .depth = whole->depth + 1};
    half.middle = team->kind == COLL_ON_HOST
                      ? team->hierarchy->positions[whole->middle].middles[upper]
                      : computed_middle(team, half.first, half.end);
    return half;
}

/* Only trees within a host are wide. A tier there stays on one level of the hierarchy, so that the
 * fewest messages cross it, unless it can reach every member at once. */
static inline bool goes_deeper(const coll_team *team, const coll_branch *subtree,
                               const coll_branch *branch)
{
    if (coll_is_leaf(branch) || team->kind != COLL_ON_HOST || 2 << branch->depth > COLL_FAN)
        return false;
    const coll_position *positions = team->hierarchy->positions;
    return subtree->end - subtree->first <= COLL_FAN ||
           positions[branch->middle].level == positions[subtree->middle].level;
}

static void add_halves(const coll_team *team, const coll_branch *subtree, const coll_branch *whole,
                       coll_tier *tier)
{
    for (int upper = 0; upper < 2; upper++) {
        coll_branch half = half_of(team, whole, upper);
        if (goes_deeper(team, subtree, &half)) {
            add_halves(team, subtree, &half, tier);
            continue;
        }
        if (team->self >= half.first)
            tier->own = tier->count;
        if (subtree->head >= half.first)
            tier->top = tier->count;
        tier->branches[tier->count++] = half;
    }
}

/* Each branch's head has the same place in it as the subtree's has in its own. So as the root moves
 * from segment to segment, the work spreads evenly and the pairs that talk stay the same. */
void coll_divide(const coll_team *team, const coll_branch *subtree, coll_tier *tier)
{
    coll_branch whole = *subtree;
    whole.depth = tier->count = tier->own = tier->top = 0;
    add_halves(team, subtree, &whole, tier);
    int offset = subtree->head - tier->branches[tier->top].first;
    for (coll_branch *branch = tier->branches; branch < tier->branches + tier->count; branch++) {
        int size = branch->end - branch->first;
        branch->head = branch->first + (offset < size ? offset : offset % size);
    }
}

void coll_tree_bcast(coll_schedule *schedule, const coll_team *team, coll_branch subtree,
                     coll_data data)
{
    while (!coll_is_leaf(&subtree)) {
        coll_tier tier;
        coll_divide(team, &subtree, &tier);
        if (team->self == subtree.head) {
            for (int i = 0; i < tier.count; i++)
                if (i != tier.own)
                    coll_send(schedule, data, coll_member_rank(team, tier.branches[i].head));
        } else if (team->self == tier.branches[tier.own].head) {
            coll_recv(schedule, data, coll_member_rank(team, subtree.head));
            coll_wait(schedule);
        }
        subtree = tier.branches[tier.own];
    }
}

static coll_data span_of(const coll_row *row, const coll_branch *branch)
{
    return coll_span(row, branch->first, branch->end - branch->first);
}

void coll_tree_gather(coll_schedule *schedule, const coll_team *team, const coll_branch *subtree,
                      const coll_row *row)
{
    if (coll_is_leaf(subtree))
        return;
    coll_tier tier;
    coll_divide(team, subtree, &tier);
    const coll_branch *own = &tier.branches[tier.own];
    coll_tree_gather(schedule, team, own, row);
    if (team->self == subtree->head) {
        for (const coll_branch *other = tier.branches; other < tier.branches + tier.count; other++)
            if (other != own)
                coll_recv(schedule, span_of(row, other), coll_member_rank(team, other->head));
    } else if (team->self == own->head) {
        coll_wait(schedule);
        coll_send(schedule, span_of(row, own), coll_member_rank(team, subtree->head));
    }
}

/* The two trees of Sanders, Speck and Träff. The members other than the root are the nodes 1 to
 * `last` of a binary search tree whose leaves are the odd ones. The second tree is the first with
 * each member moved on by one, so no member has children in both. Node 0 is the root. */
static int parent_node(int node, int last)
{
    if (node == 1 << (31 - __builtin_clz(last)))
        return 0;
    do {
        int bit = node & -node;
        node += node & 2 * bit ? -bit : bit;
    } while (node > last);
    return node;
}

static coll_links links_of_node(int node, int last, coll_shape shape)
{
    if (shape == COLL_CHAIN)
        return (coll_links){.parent = node - 1, .child_count = node < last, .children = {node + 1}};
    if (node == 0)
        return (coll_links){.parent = -1,
                            .child_count = last > 0,
                            .children = {1 << (31 - __builtin_clz(last | 1))}};
    coll_links links = {.parent = parent_node(node, last)};
    int step = (node & -node) / 2;
    if (step)
        links.children[links.child_count++] = node - step;
    while (node + step > last)
        step /= 2;
    if (step)
        links.children[links.child_count++] = node + step;
    return links;
}

static int member_at(const coll_team *team, int root, int node, coll_shape shape)
{
    if (shape == COLL_SECOND_TREE && node > 0)
        node = node == 1 ? team->size - 1 : node - 1;
    return (int)(((int64_t)root + node) % team->size);
}

coll_links coll_find_links(const coll_team *team, int root, coll_shape shape)
{
    int last = team->size - 1, node = coll_ahead(team, -root);
    if (shape == COLL_SECOND_TREE && node > 0)
        node = node % last + 1;
    coll_links links = links_of_node(node, last, shape);
    if (links.parent >= 0)
        links.parent = member_at(team, root, links.parent, shape);
    for (int i = 0; i < links.child_count; i++)
        links.children[i] = member_at(team, root, links.children[i], shape);
    return links;
}

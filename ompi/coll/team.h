/* Teams, and the trees over them. Private to ompi/coll.
 *
 * A team is the ranks that take part in one stage of a collective. Its members are numbered from 0,
 * and a binary tree halves their range again and again. A tree of messages takes several halvings
 * as one tier, but reductions always associate as the binary tree does. */
#ifndef OMPI_COLL_TEAM_H
#define OMPI_COLL_TEAM_H

#include "ompi/coll/schedule.h"

typedef enum coll_team_kind {
    COLL_ON_HOST,      /* our host's ranks, by position */
    COLL_AMONG_HOSTS,  /* one rank of each host */
    COLL_RANKS,        /* consecutive ranks, in the canonical tree */
    COLL_RANKS_BY_HOST /* all ranks, split between hosts first; each host's are consecutive */
} coll_team_kind;

/* A lane picks one rank of each host: the one whose local rank is the lane modulo the host's size.
 * Segments take different lanes, so that no one core or connection carries all of a host's data. */
enum { COLL_LAST_LANE = -1 };

/* Multiples of this prime visit all the ranks of a host, and spread over its caches as they go. */
enum { COLL_LANE_STRIDE = 7919 };

typedef struct coll_team {
    const coll_hierarchy *hierarchy;
    coll_team_kind kind;
    int size, self;
    int64_t lane; /* among hosts */
    int first;    /* the rank of member 0, of consecutive ranks */
} coll_team;

static inline coll_team coll_on_host(const coll_schedule *schedule)
{
    const coll_hierarchy *hierarchy = schedule->hierarchy;
    return (coll_team){hierarchy, COLL_ON_HOST, hierarchy->local_size,
                       hierarchy->locals[hierarchy->local_rank].position};
}

static inline coll_team coll_among_hosts(const coll_schedule *schedule, int64_t lane)
{
    const coll_hierarchy *hierarchy = schedule->hierarchy;
    return (coll_team){hierarchy, COLL_AMONG_HOSTS, hierarchy->hosts->count, hierarchy->host, lane};
}

static inline coll_team coll_ranks(const coll_schedule *schedule, int first, int size)
{
    return (coll_team){schedule->hierarchy, COLL_RANKS, size, schedule->rank - first,
                       .first = first};
}

/* The position of the rank that has a lane on our host. */
static inline int coll_lane_position(const coll_hierarchy *hierarchy, int64_t lane)
{
    int size = hierarchy->local_size;
    return hierarchy->locals[lane < 0 ? size - 1 : lane < size ? lane : lane % size].position;
}

/* Where a rank is, as a host and a lane. */
typedef struct coll_place {
    int host, lane;
} coll_place;

static inline coll_place coll_place_of(const coll_hierarchy *hierarchy, int rank)
{
    const opal_hostmap *hosts = hierarchy->hosts;
    if (hosts->count == 1)
        return (coll_place){0, rank};
    return (coll_place){opal_hostmap_host(hosts, rank), opal_hostmap_local_rank(hosts, rank)};
}

int coll_lane_rank(const coll_hierarchy *hierarchy, int host, int64_t lane);

static inline int coll_member_rank(const coll_team *team, int member)
{
    if (team->kind == COLL_ON_HOST)
        return team->hierarchy->positions[member].rank;
    if (team->kind == COLL_AMONG_HOSTS)
        return coll_lane_rank(team->hierarchy, member, team->lane);
    return team->first + member;
}

/* The member `distance` places on round the team, for a distance of at most the size either way. */
static inline int coll_ahead(const coll_team *team, int distance)
{
    int64_t member = (int64_t)team->self + distance;
    return (int)(member < 0 ? member + team->size : member % team->size);
}

/* A subtree: its members, where it is split, and the member that acts for it. */
typedef struct coll_branch {
    int first, middle, end;
    int head;
    int depth; /* in its tier's binary tree */
} coll_branch;

/* Within a host, a rank exchanges with up to this many less one in each tier. */
enum { COLL_FAN = 8 };

/* The branches into which a subtree divides in one step. Their heads report to the subtree's. */
typedef struct coll_tier {
    int count;
    int own, top; /* the branches that hold us, and the subtree's head */
    coll_branch branches[COLL_FAN];
} coll_tier;

/* The whole team as a subtree. */
coll_branch coll_trunk(const coll_team *team, int root);

/* For a subtree that holds us and has more members than one. */
void coll_divide(const coll_team *team, const coll_branch *subtree, coll_tier *tier);

static inline bool coll_is_leaf(const coll_branch *branch)
{
    return branch->end - branch->first == 1;
}

/* Sends data down a subtree. It waits for what it receives, and not for what it sends. */
void coll_tree_bcast(coll_schedule *schedule, const coll_team *team, coll_branch subtree,
                     coll_data data);

/* Collects the parts of a row, one for each member, at the head of a subtree. */
void coll_tree_gather(coll_schedule *schedule, const coll_team *team, const coll_branch *subtree,
                      const coll_row *row);

/* Our neighbours in a tree for pipelines, in which a member sends each byte once on average. */
typedef struct coll_links {
    int parent; /* a member, or -1 at the root */
    int child_count, children[2];
} coll_links;

typedef enum coll_shape { COLL_FIRST_TREE, COLL_SECOND_TREE, COLL_CHAIN } coll_shape;

coll_links coll_find_links(const coll_team *team, int root, coll_shape shape);

#endif

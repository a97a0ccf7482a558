/* The hierarchy of a group: its hosts, and the packages, NUMA nodes and caches of our own host.
 * Private to ompi/coll. All members find the same one, with no message. */
#ifndef OMPI_COLL_HIERARCHY_H
#define OMPI_COLL_HIERARCHY_H

#include "ompi/core/group.h"

/* What lies between two ranks of a host. */
typedef enum coll_level { COLL_CORE, COLL_CACHE, COLL_NUMA, COLL_PACKAGE, COLL_LEVELS } coll_level;

/* The numbers of a rank's package, NUMA node and last cache, with the first in the highest bits. */
typedef uint64_t coll_locality;
enum { COLL_LOCALITY_BITS = 16 };

/* The ranks of our host have positions, in the order of their localities. A binary tree halves the
 * range of positions again and again, at the highest level that it spans. */
typedef struct coll_position {
    int rank;
    coll_level level; /* between the position before and this one */
    int middles[2];   /* where the halves are split of the range that is split here */
} coll_position;

typedef struct coll_local {
    int position;
    bool has_asked; /* for the mailbox */
    struct coll_mailbox *mailbox;
} coll_local;

typedef struct coll_hierarchy {
    const opal_hostmap *hosts;
    int host, local_rank, local_size; /* ours */
    int middle;                       /* where the whole host is split */
    bool in_rank_order;               /* positions are local ranks */
    bool is_canonical;                /* its trees are the canonical one, below */
    bool is_oversubscribed;
    coll_position *positions;
    coll_local *locals; /* by local rank */
    opal_hostmap *own_map;
} coll_hierarchy;

/* `localities` is by local rank, or NULL if none is known. The map must outlast the result. */
coll_hierarchy *coll_hierarchy_new(const opal_hostmap *hosts, int rank,
                                   const coll_locality *localities);

OPAL_COLD coll_hierarchy *coll_survey(ompi_group *group);

/* It lasts as long as the group. */
static inline coll_hierarchy *coll_hierarchy_of(ompi_group *group)
{
    return OPAL_LIKELY(group->hierarchy) ? group->hierarchy : coll_survey(group);
}

/* The parameter coll_hierarchical. */
extern bool coll_hierarchical;

/* A rank's entry if it is on our host, or NULL. */
static inline coll_local *coll_local_of(const coll_hierarchy *hierarchy, int rank)
{
    if (hierarchy->hosts->count == 1)
        return &hierarchy->locals[rank];
    if (opal_hostmap_host(hierarchy->hosts, rank) != hierarchy->host)
        return NULL;
    return &hierarchy->locals[opal_hostmap_local_rank(hierarchy->hosts, rank)];
}

/* The canonical tree of a number of ranks, which knows nothing of their places. The first ranks
 * pair up until the number of leaves is a power of two, and those form a balanced tree in rank
 * order. Reductions that must round alike everywhere associate their operands so. */
typedef struct coll_leaves {
    int count;
    int pairs; /* the leaves below this one are two ranks each */
} coll_leaves;

static inline coll_leaves coll_leaves_of(int size)
{
    int count = 1 << (31 - __builtin_clz(size));
    return (coll_leaves){count, size - count};
}

static inline int coll_leaf_of(coll_leaves leaves, int rank)
{
    return rank < 2 * leaves.pairs ? rank / 2 : rank - leaves.pairs;
}

static inline int coll_first_rank(coll_leaves leaves, int leaf)
{
    return leaf + OPAL_MIN(leaf, leaves.pairs);
}

/* Where that tree splits its subtree of the ranks from `first` up to `end`. */
static inline int coll_canonical_middle(int size, int first, int end)
{
    coll_leaves leaves = coll_leaves_of(size);
    int low = coll_leaf_of(leaves, first), high = coll_leaf_of(leaves, end - 1) + 1;
    return high - low == 1 ? first + 1 : coll_first_rank(leaves, low + (high - low) / 2);
}

#endif

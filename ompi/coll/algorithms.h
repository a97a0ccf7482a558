/* The algorithms that more than one collective uses. Private to ompi/coll.
 *
 * Each adds steps within our own group and ends its last round. The choice between algorithms
 * depends only on what is the same in all ranks: the size of the group and of the type
 * signature. */
#ifndef OMPI_COLL_ALGORITHMS_H
#define OMPI_COLL_ALGORITHMS_H

#include "ompi/coll/schedule.h"

/* Up to this many ranks, sending to each directly beats saving messages by forwarding. */
enum { COLL_FEW_RANKS = 7 };

/* A subtree: the rank at its root, and the consecutive ranks in it. */
typedef struct coll_branch {
    int rank, first, count;
} coll_branch;

/* Our place in a binomial tree whose subtrees never wrap round the group. */
typedef struct coll_tree {
    int parent; /* -1 at the root */
    coll_branch own;
    int child_count;
    coll_branch children[31]; /* the largest first */
} coll_tree;

void coll_find_tree(const coll_schedule *schedule, int root, coll_tree *tree);

void coll_plan_barrier(coll_schedule *schedule);
void coll_plan_full_barrier(coll_schedule *schedule); /* with the remote group, if there is one */
void coll_plan_bcast(coll_schedule *schedule, coll_data data, int root);

/* An allgather of a row's parts, of which each rank starts with its own. `full` is a rank that has
 * them all already and receives nothing, or -1. */
void coll_plan_disseminate(coll_schedule *schedule, const coll_row *row, int full);

#endif

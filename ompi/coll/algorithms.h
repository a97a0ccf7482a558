/* The algorithms that more than one collective uses. Private to ompi/coll. Those named coll_plan_*
 * choose for themselves, work within our own group, and wait for all their steps. */
#ifndef OMPI_COLL_ALGORITHMS_H
#define OMPI_COLL_ALGORITHMS_H

#include "ompi/coll/decision.h"
#include "ompi/coll/team.h"

/* barrier.c. It includes the remote group, if there is one. */
void coll_plan_barrier(coll_schedule *schedule);

/* bcast.c */
void coll_plan_bcast(coll_schedule *schedule, coll_data data, int root);

/* Sends data down a binomial tree of the hosts, and then down each host's tree. */
void coll_bcast_by_tree(coll_schedule *schedule, coll_data data, int root);

/* The way that one segment takes between the hosts. */
typedef struct coll_path {
    int64_t lane;
    coll_shape shape;
} coll_path;

/* For a segment of a root that has so many lanes, from `first_lane` on. */
static inline coll_path coll_path_of(coll_algorithm algorithm, int first_lane, int64_t lanes,
                                     int64_t index)
{
    coll_shape tree = (first_lane + index) % 2 ? COLL_SECOND_TREE : COLL_FIRST_TREE;
    return (coll_path){.lane = first_lane + index % lanes * COLL_LANE_STRIDE,
                       .shape = algorithm == COLL_CHAINED ? COLL_CHAIN : tree};
}

/* Broadcasts a range of the packed bytes of `data`, as one segment of a pipeline. */
void coll_bcast_segment(coll_schedule *segment, coll_data data, int64_t offset, int64_t bytes,
                        int root, coll_path path);

/* circulant.c. Träff's reduce-scatter and allgather, in which a member sends and receives each of
 * the other members' parts once, in the fewest rounds for any number of members. The first needs a
 * commutative operator, and leaves each member's result in its own part. */
void coll_circulant_reduce_scatter(coll_schedule *schedule, const coll_team *team,
                                   const coll_row *row);
void coll_circulant_allgather(coll_schedule *schedule, const coll_team *team, const coll_row *row);

/* pieces.c. The pieces of one block for each rank, in an order in which consecutive ones belong to
 * different hosts. */
typedef struct coll_pieces {
    struct coll_owner *owners;
    int count;
    int64_t units;  /* in a piece */
    int64_t number; /* of the next piece in its block, */
    int next;       /* and its owner */
} coll_pieces;

typedef struct coll_piece {
    int rank, lane;
    int64_t number;
    int64_t first, count; /* in the units of the block */
} coll_piece;

/* `lengths` has each rank's, in any unit. */
coll_pieces coll_cut_pieces(coll_schedule *schedule, const int64_t *lengths, int64_t units);

/* Starts again if `index` is 0. Returns false after the last piece. */
bool coll_next_piece(coll_pieces *pieces, int64_t index, coll_piece *piece);

#endif

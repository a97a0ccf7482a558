/* What the reductions have in common. Private to ompi/coll. */
#ifndef OMPI_COLL_REDUCTION_H
#define OMPI_COLL_REDUCTION_H

#include "ompi/coll/algorithms.h"
#include "ompi/op/op.h"

/* operand.c */

/* Checks the buffer, the count and the operator of one side. `buffer` and `count` name them. */
int coll_check_side(coll_data data, const char *buffer, const char *count, const ompi_op *op);

/* Checks the arguments of a rank that gives an operand and takes a result, and turns MPI_IN_PLACE
 * into the result's buffer. */
int coll_check_reduction(coll_data *send, coll_data recv, const ompi_op *op, const ompi_comm *comm,
                         const char *count);

/* Operators work where the schedule resides, and predefined ones on basic elements, so that all
 * ranks split a vector at the same places. These return a stand-in that meets those needs: usually
 * the buffer itself, otherwise scratch memory. The caller copies a result's stand-in to the user's
 * buffer. An operand is an input as in input.h, and counts as short if its mean block is. */
coll_data coll_operand(coll_schedule *schedule, coll_data data);
coll_data coll_operand_in_blocks(coll_schedule *schedule, coll_data data, int blocks);
coll_data coll_result(coll_schedule *schedule, coll_data data);

/* reduction.c, which works on stand-ins */

/* One rank's state while it plans a reduction. Buffers have no type until they are needed. */
typedef struct coll_reduction {
    coll_schedule *schedule;
    coll_data partial; /* our result so far: at first the operand, and then `out` */
    coll_data out;
    int spare_count;
    coll_data spares[COLL_FAN - 1];
} coll_reduction;

#define COLL_NO_DATA ((coll_data){0})

/* `out` may be `in`, or COLL_NO_DATA in a rank that has no buffer for a result. With `lists`, the
 * steps until the end work on lists of partial results, and `out` is not used. */
void coll_reduction_begin(coll_reduction *reduction, coll_schedule *schedule, coll_data in,
                          coll_data out, bool lists);

/* Waits for the steps so far, and puts our partial result in `out` unless that is COLL_NO_DATA. */
void coll_reduction_end(coll_reduction *reduction, coll_data out);

/* Passes a partial result to another rank, which has no more use for its own. */
void coll_reduction_move(coll_reduction *reduction, int from, int to);

/* Reduces to the head of a subtree. It does not wait for the last send. */
void coll_tree_reduce(coll_reduction *reduction, const coll_team *team, const coll_branch *subtree);

/* The heads of a tier's branches, of which we are one, each get the result of all. */
void coll_tier_allreduce(coll_reduction *reduction, const coll_team *team, const coll_tier *tier);

/* Recursive doubling, which associates as the canonical tree of the team does. */
void coll_doubling_allreduce(coll_reduction *reduction, const coll_team *team);

/* Reduces to the root of a tree for pipelines, in any order. */
void coll_links_reduce(coll_reduction *reduction, const coll_team *team, coll_links links);

/* The team of all ranks whose tree keeps an order. */
coll_team coll_ordered_team(const coll_schedule *schedule, coll_order order);

/* A pipelined reduction of a vector. */
typedef struct coll_vector {
    coll_data in, out;
    int64_t items; /* in a segment */
    int64_t lanes;
    coll_algorithm algorithm;
    coll_order order;
    int root;
} coll_vector;

/* Fills in `items` and `lanes`, and runs the segments with the vector as their state. */
void coll_vector_pipeline(coll_schedule *schedule, coll_planner *plan, coll_vector vector,
                          coll_choice choice);

/* Cuts a segment's operand and result out of the vector, or returns false after the last. */
bool coll_vector_segment(const coll_vector *vector, int64_t index, coll_data *in, coll_data *out);

/* reduce.c. Reduces one segment of a pipeline to `root`. On each host, that is done by the rank
 * that has the lane `reducer`. */
void coll_reduce_segment(coll_schedule *segment, coll_data in, coll_data out, int root,
                         int64_t reducer, coll_path path);
void coll_reduce_in_order(coll_schedule *segment, coll_data in, coll_data out, int root,
                          int collector, coll_order order);

/* In an intercommunicator, reduces our group's operands and sends the result to a remote rank,
 * without waiting for that. */
void coll_plan_reduce_across(coll_schedule *schedule, coll_data in, int to, coll_order order);

/* allreduce.c */
void coll_plan_allreduce(coll_schedule *schedule, coll_data in, coll_data out, coll_order order);

/* The algorithms COLL_TREE and COLL_DOUBLING, which with no data are barriers. */
void coll_short_allreduce(coll_schedule *schedule, coll_data in, coll_data out,
                          coll_algorithm algorithm, coll_order order);

#endif

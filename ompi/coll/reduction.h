/* What the reductions have in common. Private to ompi/coll. */
#ifndef OMPI_COLL_REDUCTION_H
#define OMPI_COLL_REDUCTION_H

#include "ompi/coll/algorithms.h"
#include "ompi/op/op.h"

/* Every reduce and allreduce, of any size, with any root and on any path, associates its operands
 * in the same way, so all give the same rounding. The first ranks pair up until the number of
 * "leaves" is a power of two, and those combine as a balanced tree in rank order. Across hosts,
 * that holds for the ranks of each host, and then for the hosts. */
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

/* Checks an operator against a type that has been checked. */
static inline int coll_check_op(const ompi_op *op, const ompi_datatype *type)
{
    return op ? ompi_op_check(op, type) : ompi_no_object("op", OMPI_OP);
}

/* Checks the arguments of a rank that gives an operand and takes a result, and turns MPI_IN_PLACE
 * into the result's buffer. `count` names the argument. */
int coll_check_reduction(coll_data *send, coll_data recv, const ompi_op *op, const ompi_comm *comm,
                         const char *count);

/* Operators work on host memory, and predefined ones on basic elements, so that all ranks split a
 * vector at the same places. These return a stand-in that meets those needs: usually the buffer
 * itself, otherwise scratch memory. The caller copies a result's stand-in to the user's buffer. An
 * operand is an input as in input.h, and counts as short if its mean block is. */
coll_data coll_operand(coll_schedule *schedule, coll_data data);
coll_data coll_operand_in_blocks(coll_schedule *schedule, coll_data data, int blocks);
coll_data coll_result(coll_schedule *schedule, coll_data data);

enum { COLL_EVERY_RANK = -1 };

/* Reduces stand-ins within our group to `root`, or to COLL_EVERY_RANK. `out` may be `in`, and is
 * significant only in ranks that get a result. */
void coll_plan_reduce(coll_schedule *schedule, coll_data in, coll_data out, int root);

/* In an intercommunicator, reduces our group's stand-ins and sends the result to a remote rank,
 * without ending the round. */
void coll_plan_reduce_across(coll_schedule *schedule, coll_data in, int to);

#endif

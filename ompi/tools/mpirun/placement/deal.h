/* Round-robin dealing, of ranks to hosts and to the units of a host. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_DEAL_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_DEAL_H

typedef struct deal_target {
    int hand; /* how many it takes in one turn, at least 1 */
    int room; /* and in all */
} deal_target;

/* Goes round the targets from the `first`, until `count` are dealt or none has room. Stores the
 * target of each in `result`, and returns how many there are. The cost is linear in both counts. */
int deal(const deal_target *targets, int target_count, int first, int count, int *result);

/* Reorders such a result, so that each target's are consecutive. */
void deal_sort(int *result, int count, int target_count);

#endif

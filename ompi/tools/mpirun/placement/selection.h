/* Which hosts each program of a job may use, from its options, the allocation and the defaults. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_SELECTION_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_SELECTION_H

#include "ompi/tools/mpirun/placement/plan.h"
#include "ompi/tools/mpirun/placement/rankfile.h"

enum { NO_SPAWNER = -1 };

typedef struct candidate {
    int host; /* in the pool */
    int slots, most;
    bool all_cores; /* `slots` is yet to be taken from its hardware */
    char *binding;  /* its own --bind-to, or NULL */
} candidate;

/* Consecutive programs that share their hosts. Under seq or a rank file there is a candidate of one
 * slot for each rank. */
typedef struct app_group {
    int first_app, app_count;
    candidate *candidates; /* at least one */
    int count;
} app_group;

typedef struct host_selection {
    app_group *groups;
    int count;
    rankfile rankfile;
} host_selection;

/* Fills a zeroed selection, which is to be freed also after a failure. `spawner` is the host of a
 * spawn's root, or NO_SPAWNER. */
opal_verdict selection_make(host_selection *selection, const job_plan *plan,
                            const placement_policy *policy, int spawner);
void selection_free(host_selection *selection);

#endif

/* PMI's barrier, as a daemon sees it. It tells its parent once, when all the job's hosts in its
 * subtree have arrived. mpirun says how many those are, and says so again, with a new epoch, when
 * the tree changes. Counting then starts over. */
#ifndef OMPI_TOOLS_MPIRUN_PMI_FENCE_H
#define OMPI_TOOLS_MPIRUN_PMI_FENCE_H

#include "ompi/tools/mpirun/pmi/connection.h"

/* The command barrier_in. */
void fence_enter(connection *client, const opal_pmi_line *line);

/* Stops waiting for a rank. Repeats do nothing. */
void fence_excuse(local_rank *rank);

/* The messages FENCE_PLAN, ARRIVE and RELEASE. */
void fence_take_plan(message *in);
void fence_take_arrival(message *in);
void fence_take_release(message *in);

#endif

/* Starts the ranks of a job. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_START_H
#define OMPI_TOOLS_MPIRUN_DAEMON_START_H

#include <hwloc.h>

#include "ompi/tools/mpirun/daemon/job.h"
#include "ompi/tools/mpirun/placement/map.h"
#include "opal/registry/registry.h"

/* Call once, before anything else opens a descriptor. */
void start_prepare(void);

/* Opens the launch framework, or exits. That also checks the parameters, once for the whole job.
 * Unless this process must start ranks itself, the user may have chosen another launcher. */
void start_open(bool by_ourselves);
bool start_works_here(void);

/* `bindings` is NULL, or has a set or NULL for each rank. On failure, the ranks that did start are
 * left to the caller, and `status` is what a shell would exit with. */
opal_verdict start_job(job_state *job, const job_plan *plan, const rank_place *places, int *status);

typedef struct start_place {
    int rank, size, local_rank, local_size;
    hwloc_bitmap_t binding; /* or NULL */
} start_place;

/* For a relay: starts one rank, which shares our output and our launcher. */
opal_verdict start_relayed(const job_plan *plan, int appnum, const start_place *place, pid_t *pid,
                           int *status);

#endif

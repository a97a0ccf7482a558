/* Maps jobs as mpirun's options say, and prints what they ask to see. map.h has the steps. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_PLACEMENT_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_PLACEMENT_H

#include "ompi/tools/mpirun/placement/map.h"

/* Step 1 for the job on the command line. Call it before any daemon is started: it exits with one
 * line if the options are wrong, and with the map under --do-not-launch. */
void placement_open_first(job_map *map);

/* Step 3 for that job. Also fills in options.universe_size. A failure is a usage error. */
opal_verdict placement_map_first(job_map *map);

/* Step 1 for a job that a rank on the host `spawner` asks for. Its ranks take the free slots, and
 * are not bound. */
opal_verdict placement_open_spawn(job_map *map, job_plan *plan, int spawner);

/* In place of step 2: takes the hosts that have not reported to be like this one. */
void placement_assume_hardware(const job_map *map);

/* In place of all steps, for an mpirun that only serves spawns: gives this host its slots. */
void placement_open_for_spawns(void);

#endif

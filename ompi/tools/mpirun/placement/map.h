/* Where each rank of a job runs. A job is mapped in two steps, since hosts may differ:
 *
 *   1. placement_open_first() or placement_open_spawn() chooses the hosts: `hosts`.
 *   2. The caller starts a daemon on each of them whose pool_at(host)->hardware is NULL. The daemon
 *      sends hardware_describe(needs_topology), and the caller stores hardware_from() of that.
 *   3. placement_map_first() or map_ranks() fills in the rest.
 *
 * Nothing here exits, and the cost is linear in the ranks and the hosts. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_MAP_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_MAP_H

#include "ompi/tools/mpirun/placement/pool.h"
#include "ompi/tools/mpirun/placement/selection.h"

typedef struct rank_place {
    int host; /* in the pool */
    int appnum;
    int local_rank, local_size; /* among the job's ranks on that host */
    char *cpus;    /* such as "0-3,8", for hardware_binding(); NULL if the rank is not bound */
    int location;  /* see rank_binding */
    bool released; /* its slot is free again */
} rank_place;

typedef struct job_map {
    int *hosts; /* that may get ranks, each once; after map_ranks(), those that have some */
    int host_count;
    bool needs_topology;

    /* These are valid after map_ranks(). */
    int size;
    rank_place *ranks;
    int slots; /* of all hosts that the job could have used */

    /* For the mapping itself. */
    job_plan *plan; /* must stay where it is until map_ranks() has returned */
    placement_policy policy;
    host_selection selection;
    bool is_spawn;
} job_map;

/* Step 1. `spawner` is a host or NO_SPAWNER. Call map_free() also after a failure. */
opal_verdict map_open(job_map *map, job_plan *plan, const placement_policy *policy, int spawner);

/* Step 3. Also fills in the counts that the plan left open. */
opal_verdict map_ranks(job_map *map);

/* Gives back the slot of a rank that has ended. A second call does nothing. */
void map_release(job_map *map, int rank);

/* Gives back the slots that are still in use, too. A zeroed map may be freed. */
void map_free(job_map *map);

#endif

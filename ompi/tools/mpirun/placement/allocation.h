/* The hosts that a batch system has given to the job in which mpirun runs. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_ALLOCATION_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_ALLOCATION_H

#include "ompi/tools/mpirun/placement/hostfile.h"

/* Kubernetes' MPI operator is none of these: it provides a default host file, and ssh. */
typedef enum allocation_kind {
    ALLOCATION_NONE,
    ALLOCATION_FLUX,
    ALLOCATION_SLURM,
    ALLOCATION_PBS,
    ALLOCATION_LSF,
    ALLOCATION_GRID_ENGINE,
    ALLOCATION_LOADLEVELER,
    ALLOCATION_COBALT,
} allocation_kind;

/* The batch system that the environment shows, whether or not the options name hosts. */
allocation_kind allocation_find(void);

/* Overrides that, by one of Hydra's names for a resource manager. */
opal_verdict allocation_choose(const char *name);

/* Whether a list with commas has one of the names that Hydra and Open MPI give the system. */
bool allocation_is_among(allocation_kind kind, const char *names);

/* Adds its hosts to the list: none if the job is to keep to the cores of this host. */
opal_verdict allocation_read(host_list *list);

#endif

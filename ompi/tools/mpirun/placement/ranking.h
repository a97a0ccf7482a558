/* The numbering of ranks that --rank-by asks for. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_RANKING_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_RANKING_H

#include "ompi/tools/mpirun/placement/map.h"

/* Reorders the places of each program, which have their hosts and locations. */
void ranking_apply(job_map *map);

#endif

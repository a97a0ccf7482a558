/* Process topologies, as the rest of ompi sees them. A topology never changes once made. */
#ifndef OMPI_CORE_TOPOLOGY_H
#define OMPI_CORE_TOPOLOGY_H

#include <stdlib.h>

#include "ompi/core/object.h"

typedef struct ompi_topology {
    int references;
    int kind; /* MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH */

    /* This process's neighbours, in the order of a neighbourhood collective's blocks. A Cartesian
     * grid has the lower and then the upper one of each dimension, or MPI_PROC_NULL. */
    int source_count, destination_count;
    int *sources, *destinations;

    union {
        struct {
            int ndims;
            int *dims, *periods;
        } grid;
        struct {
            int *index, *edges;
        } graph;
        struct {
            bool weighted;
            int *source_weights, *destination_weights;
        } distributed;
    };
    int numbers[]; /* where all the arrays above lie */
} ompi_topology;

/* Both take NULL too. */
static inline ompi_topology *ompi_topology_retain(ompi_topology *topology)
{
    if (topology)
        topology->references++;
    return topology;
}

static inline void ompi_topology_release(ompi_topology *topology)
{
    if (topology && --topology->references == 0)
        free(topology);
}

#endif

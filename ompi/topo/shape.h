/* What the three kinds of topology share. */
#ifndef OMPI_TOPO_SHAPE_H
#define OMPI_TOPO_SHAPE_H

#include "ompi/core/comm.h"
#include "ompi/core/topology.h"

/* A zeroed topology with one reference and room for this many numbers. */
ompi_topology *ompi_topology_new(int kind, size_t numbers);

/* The error for a communicator whose topology is not of this kind. */
OPAL_COLD int ompi_no_topology(int kind);

/* Collective, and waits for all: a child over the first `size` ranks, or NULL in the others. Ranks
 * keep their order, which the standard allows whatever `reorder` says. */
int ompi_topology_child(ompi_comm *parent, int size, ompi_comm **child);

/* Copies as many of `count` numbers as there is room for. */
void ompi_copy_numbers(int *to, int room, const int *from, int count);

#endif

/* What the three kinds of topology share. */
#include <string.h>

#include "ompi/comm/life.h"
#include "ompi/core/error.h"
#include "ompi/topo/shape.h"

ompi_topology *ompi_topology_new(int kind, size_t numbers)
{
    ompi_topology *topology = opal_alloc(1, sizeof *topology + numbers * sizeof(int));
    topology->references = 1;
    topology->kind = kind;
    return topology;
}

int ompi_no_topology(int kind)
{
    const char *name = kind == MPI_CART    ? "Cartesian"
                       : kind == MPI_GRAPH ? "graph"
                                           : "distributed graph";
    return ompi_error(MPI_ERR_TOPOLOGY, "comm has no %s topology", name);
}

int ompi_topology_child(ompi_comm *parent, int size, ompi_comm **child)
{
    int error = ompi_comm_synchronize_parent(parent);
    if (error)
        return error;
    opal_ranks ranks = {0};
    opal_ranks_append(&ranks, (opal_run){.first = 0, .stride = 1, .count = size});
    ompi_group *group = ompi_group_select_ranks(parent->group, &ranks);
    *child = ompi_comm_child(parent, group, NULL, 0);
    ompi_release(group);
    return MPI_SUCCESS;
}

void ompi_copy_numbers(int *to, int room, const int *from, int count)
{
    if (room > 0 && count > 0)
        memcpy(to, from, (size_t)OPAL_MIN(room, count) * sizeof *to);
}

/* Arrays of handles between Fortran and C, and the lengths that their calls do not state. */
#include "ompi/bindings/fortran/glue.h"

static void *reserve(fortran_handles *room, int64_t count)
{
    room->count = count;
    room->items = room->few;
    if (count > (int64_t)OPAL_LENGTH(room->few))
        room->items = opal_resize(NULL, count, sizeof *room->few);
    return room->items;
}

#define DEFINE_ARRAY(Kind, null)                                                                   \
    MPI_##Kind *fortran_##Kind##_array(fortran_handles *room, const int *integers, int64_t count)  \
    {                                                                                              \
        MPI_##Kind *handles = reserve(room, count);                                                \
        for (int64_t i = 0; i < count; i++)                                                        \
            handles[i] = integers ? FORTRAN_F2C(Kind, integers[i]) : (null);                       \
        return handles;                                                                            \
    }                                                                                              \
    void fortran_##Kind##_array_end(fortran_handles *room, int *integers)                          \
    {                                                                                              \
        for (int64_t i = 0; integers && i < room->count; i++)                                      \
            integers[i] = FORTRAN_C2F(Kind, ((MPI_##Kind *)room->items)[i]);                       \
        if (room->items != room->few)                                                              \
            free(room->items);                                                                     \
    }

DEFINE_ARRAY(Datatype, MPI_DATATYPE_NULL)
DEFINE_ARRAY(Info, MPI_INFO_NULL)
DEFINE_ARRAY(Request, MPI_REQUEST_NULL)

int fortran_peers(MPI_Comm comm)
{
    int inter, size = 0;
    if (comm != MPI_COMM_NULL && PMPI_Comm_test_inter(comm, &inter) == MPI_SUCCESS)
        (inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
    return size;
}

int fortran_degree(MPI_Comm comm, bool outgoing)
{
    int topology, rank, weighted, in = 0, out = 0;
    if (comm == MPI_COMM_NULL || PMPI_Topo_test(comm, &topology) != MPI_SUCCESS)
        return 0;
    if (topology == MPI_CART) {
        PMPI_Cartdim_get(comm, &in);
        return 2 * in;
    }
    if (topology == MPI_GRAPH) {
        PMPI_Comm_rank(comm, &rank);
        PMPI_Graph_neighbors_count(comm, rank, &in);
        return in;
    }
    if (topology == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
    return outgoing ? out : in;
}

bool fortran_is_root(MPI_Comm comm, int root)
{
    int rank;
    return comm != MPI_COMM_NULL && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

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

bool fortran_is_root(MPI_Comm comm, int root)
{
    int rank;
    return comm != MPI_COMM_NULL && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

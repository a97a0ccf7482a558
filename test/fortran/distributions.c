/* The C half of distributions.f90. */
#include <mpi.h>

#include "check.h"

int share_in_fortran(int distrib, int darg);

void check_in_c(int cyclic, int default_darg)
{
    int size = 100, grid = 2, bytes;
    MPI_Datatype type;
    CHECK_EQ(cyclic, MPI_DISTRIBUTE_CYCLIC);
    CHECK_EQ(default_darg, MPI_DISTRIBUTE_DFLT_DARG);
    MPI_Type_create_darray(2, 0, 1, &size, &cyclic, &default_darg, &grid, MPI_ORDER_C, MPI_BYTE,
                           &type);
    MPI_Type_size(type, &bytes);
    MPI_Type_free(&type);
    CHECK_EQ(bytes, 50);
    CHECK_EQ(share_in_fortran(MPI_DISTRIBUTE_CYCLIC, 19), 57);
    CHECK_EQ(share_in_fortran(MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG), 50);
}

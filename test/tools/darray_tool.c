/* A profiler of MPI_Type_create_darray, in C89 and C++. With PROGRAM it has a caller too, and with
 * DISGUISE it passes for another library, which takes only the standard ABI's values. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int MPI_Type_create_darray(int size, int rank, int ndims, const int gsizes[], const int distribs[],
                           const int dargs[], const int psizes[], int order, MPI_Datatype oldtype,
                           MPI_Datatype *newtype)
{
#ifdef DISGUISE
    int i;
    for (i = 0; i < ndims; i++)
        if (distribs[i] < 16 || distribs[i] > 18 || dargs[i] < 1)
            abort();
#else
    puts("seen");
#endif
    return PMPI_Type_create_darray(size, rank, ndims, gsizes, distribs, dargs, psizes, order,
                                   oldtype, newtype);
}

#ifdef DISGUISE
int PMPI_Get_library_version(char *version, int *length)
{
    *length = sprintf(version, "Another MPI");
    return MPI_SUCCESS;
}
#endif

#ifdef PROGRAM
static int share(int darg)
{
    int size = 30, distrib = MPI_DISTRIBUTE_BLOCK, grid = 2, bytes;
    MPI_Datatype type;
    MPI_Type_create_darray(2, 0, 1, &size, &distrib, &darg, &grid, MPI_ORDER_C, MPI_CHAR, &type);
    MPI_Type_size(type, &bytes);
    MPI_Type_free(&type);
    return bytes;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    printf("%d\n", share(19));
    printf("%d\n", share(MPI_DISTRIBUTE_DFLT_DARG));
    return MPI_Finalize();
}
#endif

/* Opens the library in its first argument, and passes null handles. If the second is "freed", it
 * passes a freed one too. */
#include <dlfcn.h>
#include <mpi.h>

#include "check.h"

int main(int count, char **arguments)
{
    int one = 1, result;
    MPI_Init(NULL, NULL);
    CHECK(count == 3 && dlopen(arguments[1], RTLD_NOW));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Allreduce(&one, &result, 1, MPI_INT, MPI_OP_NULL, MPI_COMM_WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Gather(&one, 1, MPI_DATATYPE_NULL, &result, 1, MPI_INT, 0, MPI_COMM_WORLD),
                MPI_ERR_TYPE);
    if (strcmp(arguments[2], "freed") == 0) {
        MPI_Datatype type;
        MPI_Type_dup(MPI_INT, &type);
        MPI_Datatype freed = type;
        MPI_Type_free(&type);
        CHECK_CLASS(MPI_Send(&one, 1, freed, 0, 0, MPI_COMM_WORLD), MPI_ERR_TYPE);
    }
    return MPI_Finalize();
}

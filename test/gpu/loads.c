/* Sends a message after each of several loads of the library that the argument names. */
#include <dlfcn.h>
#include <mpi.h>

#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    for (int i = 0, got; i < 5; i++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        CHECK(library);
        MPI_Sendrecv(&i, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        dlclose(library);
    }
    return MPI_Finalize();
}

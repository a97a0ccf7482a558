/* Calls library.c, which it links, or with LOADS defined opens by the path in its last argument.
 * Given "idle", it calls only what needs no MPI. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int library_sum(MPI_Comm comm);
int library_twice(int number);

int main(int count, char **arguments)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
#ifdef LOADS
    void *library = dlopen(arguments[count - 1], RTLD_NOW | RTLD_LOCAL);
    int (*sum)(MPI_Comm) = (int (*)(MPI_Comm))dlsym(library, "library_sum");
    int (*twice)(int) = (int (*)(int))dlsym(library, "library_twice");
#else
    int (*sum)(MPI_Comm) = library_sum;
    int (*twice)(int) = library_twice;
#endif
    if (count > 1 && strcmp(arguments[1], "idle") == 0) {
        int error = MPI_Barrier(MPI_COMM_NULL); /* an ordinary error is still returned */
        printf("%d\n", error ? twice(21) : 0);
    } else {
        printf("%d\n", sum(MPI_COMM_WORLD));
    }
    MPI_Finalize();
    return 0;
}

/* Asks a status for its count, while the error field is as undefined as MPI_Recv leaves it. */
#include <mpi.h>
#include <stddef.h>

int main(void)
{
    MPI_Status status;
    int count;
    MPI_Init(NULL, NULL);
    MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    MPI_Finalize();
    return count;
}

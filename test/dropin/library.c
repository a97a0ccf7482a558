/* A library that takes a communicator, for programs of the same ABI and of others. */
#include <mpi.h>

int library_sum(MPI_Comm comm);
int library_sum_in_fortran_comm(const MPI_Fint *comm);
int library_size_of_world(void);
int library_twice(int number);

/* The sum of 1 from each rank, or -1 if a call fails. */
int library_sum(MPI_Comm comm)
{
    int sum = 1;
    return MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS ? sum : -1;
}

int library_sum_in_fortran_comm(const MPI_Fint *comm)
{
    return library_sum(MPI_Comm_f2c(*comm));
}

int library_size_of_world(void)
{
    return library_sum(MPI_COMM_WORLD);
}

int library_twice(int number)
{
    return 2 * number;
}

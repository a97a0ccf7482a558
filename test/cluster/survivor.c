/* Ranks that print numbered lines and sum together, until hosts are lost. The argument is the
 * number of survivors at which they stop. They then spawn a rank, which must find a host that is
 * left. */
#include <mpi-ext.h>
#include <mpi.h>

#include "check.h"

static MPI_Comm shrink(MPI_Comm comm)
{
    MPI_Comm survivors;
    MPIX_Comm_revoke(comm);
    CHECK_EQ(MPIX_Comm_shrink(comm, &survivors), MPI_SUCCESS);
    MPI_Comm_free(&comm);
    return survivors;
}

int main(int count, char **words)
{
    int rank, size;
    MPI_Comm comm, other;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Comm_disconnect(&other);
        return MPI_Finalize();
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Barrier(comm);
    if (rank == 0)
        CHECK_EQ(fclose(fopen("ready", "w")), 0);

    int line = 0;
    for (int wanted = (int)strtol(words[1], NULL, 10); size > wanted; usleep(1000)) {
        printf("%d line %d\n", rank, line++);
        int sum, good = MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS;
        printf("%d line %d\n", rank, line++);
        CHECK(!good || sum == size);
        if (!good)
            comm = shrink(comm);
        MPI_Comm_size(comm, &size);
    }
    CHECK_EQ(MPI_Comm_spawn(words[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, comm, &other,
                            MPI_ERRCODES_IGNORE),
             MPI_SUCCESS);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    printf("%d total %d\n", rank, line);
    return 0;
}

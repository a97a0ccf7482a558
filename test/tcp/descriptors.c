/* A rank with more peers than its soft limit has descriptors raises that limit, whether it dials or
 * is dialled, and leaves room for the program's files. */
/* test: ranks=10 SONDE_MCA_transport=tcp */
#include <sys/resource.h>

#include "sockets.h"

static void leave_no_descriptor(void)
{
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    limit.rlim_cur = lowest_free;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

int main(void)
{
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (rank < 2)
        leave_no_descriptor();
    for (int other = 2; other < size; other++) {
        if (rank == 0)
            MPI_Ssend(NULL, 0, MPI_INT, other, 0, WORLD);
        if (rank == 1)
            MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == other) {
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Ssend(NULL, 0, MPI_INT, 1, 0, WORLD);
        }
    }
    for (int i = 0; i < 8; i++)
        CHECK(dup(STDERR_FILENO) >= 0);
    return MPI_Finalize();
}

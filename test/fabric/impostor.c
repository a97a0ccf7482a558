/* Rank 0 finds another secret in rank 1's endpoint address, so whoever listens there is not the
 * process that the address names. That listener must get none of the user's data. */
#include <fcntl.h>
#include <mpi-ext.h>

#include "mca/common/fabric/link.h"
#include "opal/peer/peer.h"
#include "tcp/endpoints.h"

#define WORLD MPI_COMM_WORLD

int main(void)
{
    int rank, found = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) {
        ((fabric_identity *)address_in_endpoint(1))->secret[0] ^= 1;
        CHECK_CLASS(MPI_Ssend(&rank, 1, MPI_INT, 1, 0, WORLD), MPIX_ERR_PROC_FAILED);
        CHECK_EQ(close(creat("over", 0600)), 0);
        pause();
    }
    while (access("over", F_OK) != 0 && !found)
        MPI_Iprobe(0, 0, WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Abort(WORLD, found ? 1 : 7);
}

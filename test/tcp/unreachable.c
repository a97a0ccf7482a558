/* Rank 1 takes rank 0 for a process of another host with no listener, and so cannot send it the
 * out-of-band message that it waits for. */
#include "endpoints.h"
#include "opal/peer/peer.h"
#include "sockets.h"

int main(void)
{
    int rank;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_group(WORLD, &group);
    if (rank == 1)
        endpoint_of(0)->oob.host++;
    MPI_Comm_create_from_group(group, "lost", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    CHECK(!"it returned");
}

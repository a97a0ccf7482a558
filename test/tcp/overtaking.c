/* A short message need not wait for all of a long one that is leaving for the same peer. */
/* test: ranks=2 SONDE_MCA_transport=tcp */
#include "sockets.h"

enum { BYTES = 128 << 20 }; /* far more than the two sockets hold */

int main(void)
{
    int rank;
    MPI_Request request;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    char *data = allocate(BYTES, 1);
    if (rank == 0) {
        data[BYTES - 1] = 1;
        MPI_Isend(data, BYTES, MPI_BYTE, 1, 0, WORLD, &request);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD,
                 MPI_STATUS_IGNORE); /* the data has been asked for */
        MPI_Send(NULL, 0, MPI_BYTE, 1, 1, WORLD);
    } else {
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, BYTES, MPI_BYTE, 0, 0, WORLD, &request);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, 1, NULL, 0, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
        int complete;
        MPI_Request_get_status(request, &complete, MPI_STATUS_IGNORE);
        CHECK(!complete);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(data[BYTES - 1], 1);
    free(data);
    return MPI_Finalize();
}

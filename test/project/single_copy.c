/* Sends one rendezvous message, and prints whether a single copy read it from the sender. */
#include <mpi.h>

#include "check.h"
#include "opal/util/counter.h"

int main(void)
{
    static char message[1 << 20];
    int rank, done = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        MPI_Request request;
        memset(message, 7, sizeof message);
        MPI_Isend(message, sizeof message, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
        while (!done) /* a sender that waits would offer to copy through shared memory */
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(message, sizeof message, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(message[0] == 7 && message[sizeof message - 1] == 7);
        const char *name = "transport_shm_single_copy_bytes";
        puts(opal_counter_named(name, OPAL_COUNTER_TOTAL, "")->value ? "single copy" : "ring");
    }
    MPI_Finalize();
    return 0;
}

/* Eager sends to a rank that computes complete, however much the others have sent to it. */
/* test: ranks=4 */
/* test: ranks=3 SONDE_MCA_transport_shm_ring_size=64K */
#include "outside.h"
#include "payload.h"

enum { MESSAGES = 24 };

static int length_of(int message)
{
    return message % 3 ? 8000 : message * 1000;
}

int main(void)
{
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm senders;
    MPI_Comm_split(WORLD, rank > 0, 0, &senders);
    if (rank == 0) {
        compute_until_sign();
        static unsigned char data[MESSAGES * 1000];
        for (int i = 0; i < MESSAGES; i++)
            for (int source = 1; source < size; source++) {
                MPI_Recv(data, sizeof data, MPI_BYTE, source, 0, WORLD, MPI_STATUS_IGNORE);
                payload_check(data, source + i, length_of(i));
            }
    } else {
        for (int i = 0; i < MESSAGES; i++) {
            unsigned char *data = payload_new(rank + i, length_of(i));
            MPI_Send(data, length_of(i), MPI_BYTE, 0, 0, WORLD);
            free(memset(data, 0, length_of(i)));
        }
        MPI_Barrier(senders);
        if (rank == 1)
            give_sign();
    }
    MPI_Comm_free(&senders);
    return MPI_Finalize();
}

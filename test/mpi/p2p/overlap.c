/* A transfer that has been started ends while its rank computes, whatever its protocol. */
/* test: ranks=2 */
/* test: ranks=2 SONDE_MCA_smsc=^cma */
#include <stdbool.h>

#include "outside.h"
#include "payload.h"

static int rank;

/* Rank 0 starts its half and computes until rank 1's blocking half is over. */
static void transfer(bool receiver_computes, bool persistent, int bytes, MPI_Datatype type)
{
    int receiver = !receiver_computes;
    unsigned char *data = rank == receiver ? allocate(bytes, 2) : payload_new(bytes, 2 * bytes);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Request request;
        if (receiver_computes)
            (persistent ? MPI_Recv_init : MPI_Irecv)(data, bytes, type, 1, 0, WORLD, &request);
        else
            (persistent ? MPI_Ssend_init : MPI_Issend)(data, bytes, type, 1, 0, WORLD, &request);
        if (persistent)
            MPI_Start(&request);
        give_sign();
        compute_until_sign();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (persistent)
            MPI_Request_free(&request);
    } else {
        compute_until_sign();
        if (receiver_computes)
            MPI_Ssend(data, bytes, type, 0, 0, WORLD);
        else
            MPI_Recv(data, bytes, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
        give_sign();
    }
    unsigned char *sent = payload_new(bytes, 2 * bytes);
    for (int i = 0, step = type == MPI_BYTE ? 1 : 2; i < bytes * step; i += step)
        CHECK_EQ(data[i], sent[i]);
    free(sent);
    free(data);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    static const int sizes[] = {0, 8, 20000, 3 << 20};
    for (int i = 0; i < LENGTH(sizes); i++)
        for (int form = 0; form < 4; form++)
            transfer(form % 2, i % 2, sizes[i], form < 2 ? MPI_BYTE : spaced);
    MPI_Type_free(&spaced);
    return MPI_Finalize();
}

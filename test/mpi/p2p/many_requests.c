/* Calls that would take minutes if their cost grew with the requests or messages that wait. */
/* test: ranks=2 */
#include "payload.h"

enum { MANY = 200000, COMMS = 20000 };

static int rank;
static MPI_Request requests[MANY];
static MPI_Status statuses[MANY];

static void sends_are_cancelled_in_any_order(void)
{
    for (int i = 0; rank == 0 && i < MANY; i++)
        MPI_Issend(NULL, 0, MPI_BYTE, 1, 0, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        for (int64_t i = 0; i < MANY; i++)
            MPI_Cancel(&requests[i * 77777 % MANY]);
        MPI_Waitall(MANY, requests, statuses);
        for (int i = 0, cancelled; i < MANY; i++) {
            MPI_Test_cancelled(&statuses[i], &cancelled);
            CHECK(cancelled);
        }
    }
    MPI_Barrier(WORLD);
}

static void freeing_a_communicator_ignores_the_others_traffic(void)
{
    int flag;
    for (int i = 0; rank == 0 && i < MANY; i++)
        MPI_Issend(NULL, 0, MPI_BYTE, 1, i, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, 0, NULL, 0, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
        if (rank == 0) {
            MPI_Testall(MANY, requests, &flag, MPI_STATUSES_IGNORE);
            CHECK(!flag);
        }
    }
    MPI_Barrier(WORLD);
    for (int i = MANY - 1; rank == 1 && i >= 0; i--) {
        MPI_Recv(NULL, 0, MPI_BYTE, i % 2 ? 0 : MPI_ANY_SOURCE, i, WORLD, statuses);
        CHECK_EQ(statuses->MPI_TAG, i);
    }
    if (rank == 0)
        MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    sends_are_cancelled_in_any_order();
    freeing_a_communicator_ignores_the_others_traffic();
    return MPI_Finalize();
}

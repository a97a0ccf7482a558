/* Wildcard receives meet the messages of a rank that is known to be dead, the last of them cut
 * short. Rank 0 gets the whole ones, waits for no other, and prints "done". */
#include <mpi-ext.h>
#include <signal.h>

#include "mpi/dpm/talk.h"

#define WORLD MPI_COMM_WORLD

enum { MESSAGES = 20, BYTES = 30000, PADDING = 200, PADDING_TAG = 1 };

static char buffers[MESSAGES][BYTES];
static MPI_Request requests[MESSAGES];

static void send_and_die(void)
{
    usleep(100 * 1000);               /* for rank 0 to leave the library */
    for (int i = 0; i < PADDING; i++) /* so that it reads the news of our death first */
        MPI_Send(&i, 1, MPI_INT, 0, PADDING_TAG, WORLD);
    for (int i = 0; i < MESSAGES; i++) {
        memset(buffers[i], i + 1, BYTES);
        MPI_Isend(buffers[i], BYTES, MPI_BYTE, 0, 0, WORLD, &requests[i]);
    }
    raise(SIGKILL);
}

int main(void)
{
    int failures = 0, whole = 0;
    MPI_Init(NULL, NULL);
    return_errors();
    MPI_Barrier(WORLD); /* which connects the two */
    if (rank_in(WORLD) == 1)
        send_and_die();
    for (int i = 0; i < MESSAGES; i++)
        MPI_Irecv(buffers[i], BYTES, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, &requests[i]);
    usleep(700 * 1000);
    for (int i = 0; i < PADDING || !failures; i++)
        MPIX_Comm_ack_failed(WORLD, 1, &failures);

    for (int i = 0; i < MESSAGES; i++) {
        MPI_Status status;
        int cancelled;
        MPI_Cancel(&requests[i]);
        if (MPI_Wait(&requests[i], &status) != MPI_SUCCESS)
            continue;
        MPI_Test_cancelled(&status, &cancelled);
        CHECK_EQ(buffers[i][BYTES - 1], cancelled ? 0 : i + 1);
        whole += !cancelled;
    }
    CHECK(whole > 0);
    puts("done");
    return MPI_Finalize();
}

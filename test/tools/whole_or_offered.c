/* A message beyond the eager limit leaves unasked only if all of it does, wherever the ring ends.
 * Otherwise its receiver would have to wait for the sender's next call. */
/* test: ranks=2 */
#include <mpi.h>

#include "check.h"
#include "opal/util/counter.h"

/* With their headers, two fillers take a quarter of the ring. */
enum { FILLER = 4096 - 32, LONG = 16 * 1024, OFFER = 64, ROUNDS = 2000, MOST_SHIFTS = 16 };

static char data[LONG];
static int rank;

static void pass(int bytes)
{
    if (rank == 0)
        MPI_Send(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void send_whole_or_offer(void)
{
    const opal_counter *sent = opal_counter_named("transport_shm_bytes", OPAL_COUNTER_TOTAL, "");
    uint64_t before = sent->value;
    MPI_Request request;
    MPI_Isend(data, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    CHECK(sent->value - before <= OFFER || sent->value - before > LONG);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(void)
{
    setenv("SONDE_MCA_transport_shm_ring_size", "32K", true);
    setenv("SONDE_MCA_transport_shm_eager_limit", "4K", true);
    setenv("SONDE_MCA_transport_shm_pools", "0", true);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    uint64_t seed = test_seed();
    for (int round = 0; round < ROUNDS; round++) {
        for (int shifts = (int)random_below(&seed, MOST_SHIFTS); shifts > 0; shifts--)
            pass((int)random_below(&seed, FILLER));
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1)
            usleep(100); /* so that the fillers stay in the ring */
        pass(FILLER);
        pass(FILLER);
        if (rank == 0)
            send_whole_or_offer();
        else
            pass(LONG);
    }
    MPI_Finalize();
    return 0;
}

/* Messages on both sides of the eager limit, and longer than a socket holds, arrive intact although
 * their senders reuse the buffers at once. */
/* test: ranks=2,4 SONDE_MCA_transport=tcp */
/* test: ranks=2 SONDE_MCA_transport=tcp SONDE_MCA_transport_tcp_eager_limit=1M */
#include <mpi.h>

#include "check.h"

enum { LONGEST = 12 << 20, MOST_RANKS = 4, ROUNDS = 9 };

static int rank, size;

static unsigned char expected(int from, int round, int at)
{
    return at * 7 + (at >> 12) + from * 31 + round;
}

/* All send to all at once. */
static void exchange(int round, unsigned char *out, unsigned char *in)
{
    int bytes = (LONGEST >> round) - 1001;
    MPI_Request sends[MOST_RANKS], receives[MOST_RANKS];
    for (int at = 0; at < bytes; at++)
        out[round + at] = expected(rank, round, at);
    for (int peer = 0; peer < size; peer++) {
        MPI_Irecv(in + (size_t)peer * LONGEST, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &receives[peer]);
        MPI_Isend(out + round, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &sends[peer]);
    }
    MPI_Waitall(size, sends, MPI_STATUSES_IGNORE);
    memset(out, 0, LONGEST);
    MPI_Waitall(size, receives, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < size; peer++)
        for (int at = 0; at < bytes; at++)
            CHECK(in[(size_t)peer * LONGEST + at] == expected(peer, round, at));
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    unsigned char *out = allocate(LONGEST, 1), *in = allocate(LONGEST, size);
    for (int round = 0; round < ROUNDS; round++)
        exchange(round, out, in);
    free(out);
    free(in);
    return MPI_Finalize();
}

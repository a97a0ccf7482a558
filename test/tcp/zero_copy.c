/* Long messages over TCP go without a copy where they can, and arrive where they cannot. The
 * argument names the obstacle. */
/* test: ranks=2,4 SONDE_MCA_transport=tcp args=none */
/* test: ranks=2 SONDE_MCA_transport=tcp args=setting SONDE_MCA_transport_tcp_zero_copy=0 */
/* test: ranks=2 SONDE_MCA_transport=tcp args=descriptors */
/* test: ranks=2 SONDE_MCA_transport=tcp args=filter */
#include <mpi.h>
#include <sys/resource.h>

#include "filter.h"
#include "opal/util/counter.h"

enum { LONGEST = 12 << 20, MOST_RANKS = 4, ROUNDS = 6 };

static int rank, size;

static unsigned char expected(int from, int round, int at)
{
    return at * 7 + (at >> 12) + from * 31 + round;
}

/* All send to all at once, more than a socket holds, and reuse the buffer as soon as they may. */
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

int main(int count, char **arguments)
{
    CHECK_EQ(count, 2);
    const char *obstacle = arguments[1];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < 2; i++) /* until calls that crossed have been settled */
        MPI_Barrier(MPI_COMM_WORLD);

    struct rlimit files;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &files), 0);
    if (strcmp(obstacle, "descriptors") == 0)
        CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, files.rlim_max}), 0);
    else if (strcmp(obstacle, "filter") == 0)
        install_filter("kill", SYS_vmsplice, SYS_splice, true);

    unsigned char *out = allocate(LONGEST, 1), *in = allocate(LONGEST, size);
    for (int round = 0; round < ROUNDS; round++)
        exchange(round, out, in);
    uint64_t spliced =
        opal_counter_named("transport_tcp_zero_copy_bytes", OPAL_COUNTER_TOTAL, "")->value;
    CHECK_EQ(spliced > 0, strcmp(obstacle, "none") == 0 && !prctl(PR_GET_SECCOMP));
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);
    free(out);
    free(in);
    return MPI_Finalize();
}

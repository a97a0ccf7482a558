/* Some ranks are killed at random moments, and the others carry on. The arguments are `collectives`
 * or `agreements`, and the ranks to kill as RANK:MICROSECONDS. Each survivor prints the sum of the
 * survivors' ranks. */
#include <fcntl.h>
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <time.h>

#include "check.h"

enum { MOST_RANKS = 30, MOST_AGREEMENTS = 1 << 20, LONG = 40000, BATCH = 30 };

static int world_rank;

/* The first outcome of each agreement on any rank, kept in a file so that the dead count too. */
static _Atomic uint64_t *outcomes;
static int agreements;

static void open_outcomes(void)
{
    int fd = open("outcomes", O_RDWR | O_CREAT, 0600);
    size_t bytes = MOST_AGREEMENTS * sizeof *outcomes;
    CHECK(fd >= 0 && ftruncate(fd, bytes) == 0);
    outcomes = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(outcomes != MAP_FAILED);
    close(fd);
}

static void check_unanimous(unsigned value, int error)
{
    uint64_t first = 0, ours = (uint64_t)(error + 1) << 32 | value;
    CHECK(agreements < MOST_AGREEMENTS);
    if (!atomic_compare_exchange_strong(&outcomes[agreements++], &first, ours))
        CHECK_EQ(ours, first);
}

static void die_after(long microseconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {
        .it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &when, NULL) == 0);
}

static int size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static void connect_all_pairs(void)
{
    int size = size_of(MPI_COMM_WORLD);
    for (int step = 1; step < 2 * size; step++) /* twice, so that each has had an answer */
        MPI_Sendrecv(NULL, 0, MPI_INT, (world_rank + step) % size, 0, NULL, 0, MPI_INT,
                     (world_rank + 2 * size - step) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int agree(MPI_Comm comm, int *flag)
{
    int error = MPIX_Comm_agree(comm, flag);
    CHECK(error == MPI_SUCCESS || error == MPIX_ERR_PROC_FAILED);
    check_unanimous(*flag, error);
    return error;
}

static void shrink(MPI_Comm *comm)
{
    MPI_Comm smaller;
    CHECK_EQ(MPIX_Comm_shrink(*comm, &smaller), MPI_SUCCESS);
    check_unanimous(size_of(smaller), MPI_SUCCESS);
    MPI_Comm_free(comm);
    *comm = smaller;
}

/* A collective may fail, but one that succeeds is right. */
static int some_collective(MPI_Comm comm, uint64_t *state)
{
    static int in[LONG], out[LONG];
    int size = size_of(comm), rank, error, value = random_below(state, 1000), expected = value;
    int count = random_below(state, 4) ? size : LONG / size * size, root = value % size;
    MPI_Request request;
    MPI_Comm copy;
    MPI_Comm_rank(comm, &rank);
    for (int i = 0; i < count; i++) {
        in[i] = value;
        out[i] = -1;
    }
    switch (random_below(state, 11)) {
    case 0:
        return MPI_Barrier(comm);
    case 1:
        error = MPI_Bcast(rank == root ? in : out, count, MPI_INT, root, comm);
        count = rank == root ? 0 : count;
        break;
    case 2:
        error = MPI_Alltoall(in, count / size, MPI_INT, out, count / size, MPI_INT, comm);
        break;
    case 3:
        error = MPI_Gather(in, count / size, MPI_INT, out, count / size, MPI_INT, root, comm);
        count = rank == root ? count : 0;
        break;
    case 4:
        CHECK_EQ(MPI_Iallreduce(in, out, count, MPI_INT, MPI_SUM, comm, &request), MPI_SUCCESS);
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
        expected = value * size;
        break;
    case 5:
        error = MPI_Allgather(in, count / size, MPI_INT, out, count / size, MPI_INT, comm);
        break;
    case 6:
        error = MPI_Scan(in, out, count, MPI_INT, MPI_SUM, comm);
        expected = value * (rank + 1);
        break;
    case 7:
        count /= size;
        error = MPI_Reduce_scatter_block(in, out, count, MPI_INT, MPI_SUM, comm);
        expected = value * size;
        break;
    case 8:
        error = value % 2 ? MPI_Comm_dup(comm, &copy) : MPI_Comm_split(comm, 0, -rank, &copy);
        if (error)
            return error;
        error = MPI_Allreduce(in, out, count, MPI_INT, MPI_MAX, copy);
        MPI_Comm_free(&copy);
        break;
    default:
        error = MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, comm);
        expected = value * size;
    }
    for (int i = 0; i < count && !error; i++)
        CHECK_EQ(out[i], expected);
    return error;
}

/* Half the seeds never revoke, and must not hang for it. */
static void survivors_shrink_after_failed_collectives(MPI_Comm *comm, int survivors)
{
    for (uint64_t batch = 0; size_of(*comm) > survivors; batch++) {
        uint64_t state = test_seed() << 20 | batch;
        int error = MPI_SUCCESS;
        for (int i = 0; i < BATCH && !error; i++)
            error = some_collective(*comm, &state);
        CHECK(!error || error == MPIX_ERR_PROC_FAILED || error == MPIX_ERR_REVOKED);
        if (error && test_seed() % 2)
            MPIX_Comm_revoke(*comm);
        int good = !error;
        if (agree(*comm, &good) || !good)
            shrink(comm);
    }
}

/* Each rank clears its own bit, so an outcome tells who took part. */
static void survivors_agree_whoever_dies(MPI_Comm *comm, int survivors)
{
    int size = size_of(*comm);
    for (int absent = 0, error = 0; absent < size - survivors || error;) {
        int acknowledged, flag = ((1 << size) - 1) ^ 1 << world_rank;
        error = agree(*comm, &flag);
        CHECK(!(flag >> world_rank & 1));
        CHECK(error || __builtin_popcount(flag) >= absent);
        absent = __builtin_popcount(flag);
        if (error) {
            MPIX_Comm_ack_failed(*comm, size, &acknowledged);
            CHECK(acknowledged >= absent);
        }
    }
    shrink(comm);
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_EQ(MPI_Comm_dup(MPI_COMM_WORLD, &comm), MPI_SUCCESS);
    CHECK(size_of(comm) <= MOST_RANKS);
    open_outcomes();
    if (getenv("TEST_CONNECT_FIRST"))
        connect_all_pairs();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 2; i < argc; i++) {
        char *rest;
        if (strtol(argv[i], &rest, 10) == world_rank)
            die_after(strtol(rest + 1, NULL, 10));
    }

    int survivors = size_of(comm) - (argc - 2), sum;
    if (strcmp(argv[1], "collectives") == 0)
        survivors_shrink_after_failed_collectives(&comm, survivors);
    else
        survivors_agree_whoever_dies(&comm, survivors);
    CHECK_EQ(MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    printf("%d\n", sum);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}

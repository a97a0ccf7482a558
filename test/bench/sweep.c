/* Point-to-point and the main collectives at any size, on unaligned buffers, for sweep.py. The size
 * is a message's or one rank's block's. Senders rewrite each cache line first.
 *
 * Each rank sleeps on its pipe, "orders.RANK", until it reads "OPERATION BYTES". Rank 0 answers on
 * "answers" with the microseconds, and the distance between the cores before and after. */
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LONGEST = 64 << 20, LINE = 64, BATCHES = 3, HOPS = 100, SPINS = 100000 };
#define WORLD MPI_COMM_WORLD

static int rank, size;
static unsigned char *a, *b;
static atomic_long *baton; /* shared without MPI's help */

static void fill(size_t bytes, int value)
{
    for (size_t k = 0; k < bytes; k += LINE)
        a[k] = value;
}

static void check(const unsigned char *data, int bytes, int value)
{
    if (data[(bytes - 1) & -LINE] != (unsigned char)value) {
        fprintf(stderr, "wrong result at %d bytes\n", bytes);
        MPI_Abort(WORLD, 1);
    }
}

static void pingpong(int turn, int bytes)
{
    if (turn % 2 == rank) {
        fill(bytes, turn);
        MPI_Send(a, bytes, MPI_BYTE, !rank, 0, WORLD);
    } else {
        MPI_Recv(a, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        check(a, bytes, turn);
    }
}

static void exchange(int turn, int bytes)
{
    MPI_Request requests[2];
    fill(bytes, turn);
    MPI_Irecv(b, bytes, MPI_BYTE, !rank, 0, WORLD, &requests[0]);
    MPI_Isend(a, bytes, MPI_BYTE, !rank, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    check(b, bytes, turn);
}

/* The sender runs ahead of the receives. */
static void stream(int turn, int bytes)
{
    if (rank == 0) {
        fill(bytes, turn);
        MPI_Send(a, bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Recv(a, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        check(a, bytes, turn);
    }
}

static void bcast(int turn, int bytes)
{
    if (turn % size == rank)
        fill(bytes, turn);
    MPI_Bcast(a, bytes, MPI_BYTE, turn % size, WORLD);
    check(a, bytes, turn);
}

static void allreduce(int turn, int bytes)
{
    fill(bytes, turn);
    MPI_Allreduce(a, b, bytes, MPI_UNSIGNED_CHAR, MPI_MAX, WORLD);
    check(b, bytes, turn);
}

static void allgather(int turn, int bytes)
{
    fill(bytes, turn);
    MPI_Allgather(a, bytes, MPI_BYTE, b, bytes, MPI_BYTE, WORLD);
    check(b + (size_t)!rank * bytes, bytes, turn);
}

static void alltoall(int turn, int bytes)
{
    for (size_t block = 0; block < (size_t)size; block++)
        for (size_t k = 0; k < (size_t)bytes; k += LINE)
            a[block * bytes + k] = turn;
    MPI_Alltoall(a, bytes, MPI_BYTE, b, bytes, MPI_BYTE, WORLD);
    check(b + (size_t)!rank * bytes, bytes, turn);
}

typedef void operation(int turn, int bytes);

static double seconds_each(operation *run, int bytes, int turns)
{
    MPI_Barrier(WORLD);
    double began = MPI_Wtime();
    for (int turn = 0; turn < turns; turn++)
        run(turn, bytes);
    double seconds = (MPI_Wtime() - began) / turns;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

/* The best of a few batches of about 4 ms. */
static double measure(operation *run, int bytes)
{
    double best = seconds_each(run, bytes, 2);
    for (int batch = 0; batch < BATCHES; batch++) {
        double seconds = seconds_each(run, bytes, 2 + 2 * (int)(0.002 / best));
        best = seconds < best ? seconds : best;
    }
    return best;
}

/* The nanoseconds that a cache line takes to the other rank: the best of a few batches. */
static double distance(void)
{
    static long hop;
    double best = 1;
    for (int batch = 0; batch < BATCHES; batch++) {
        double began = MPI_Wtime();
        for (long end = hop + HOPS; hop < end; hop += 2) {
            for (int spins = 0; *baton != hop + rank; spins++)
                if (spins > SPINS)
                    sched_yield();
            atomic_store_explicit(baton, hop + rank + 1, memory_order_release);
        }
        double seconds = (MPI_Wtime() - began) / HOPS;
        best = seconds < best ? seconds : best;
    }
    return best * 1e9;
}

static void require(int ok, const char *what)
{
    if (!ok) {
        perror(what);
        MPI_Abort(WORLD, 2);
    }
}

static operation *operation_named(const char *name)
{
    static const struct {
        const char *name;
        operation *run;
    } operations[] = {{"pingpong", pingpong}, {"exchange", exchange},   {"stream", stream},
                      {"bcast", bcast},       {"allreduce", allreduce}, {"allgather", allgather},
                      {"alltoall", alltoall}};
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++)
        if (strcmp(name, operations[i].name) == 0)
            return operations[i].run;
    return NULL;
}

static void serve(FILE *orders, FILE *answers)
{
    for (char order[64]; fgets(order, sizeof order, orders);) {
        char *number = order;
        operation *run = operation_named(strsep(&number, " "));
        long bytes = number ? strtol(number, NULL, 10) : 0;
        require(run && bytes > 0 && bytes <= LONGEST, order);
        double before = distance(), seconds = measure(run, (int)bytes), after = distance();
        if (answers) {
            fprintf(answers, "%.4f %.0f %.0f\n", seconds * 1e6, before, after);
            fflush(answers);
        }
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    unsigned char *memory = calloc(2 * (size_t)size + 1, LONGEST);
    require(memory && size == 2, "two ranks with memory");
    a = memory + 3;
    b = memory + (size_t)size * LONGEST + 1005;

    int fd = open("baton", O_RDWR | O_CREAT, 0600);
    require(fd >= 0 && ftruncate(fd, sizeof *baton) == 0, "baton");
    baton = mmap(NULL, sizeof *baton, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    FILE *orders = fopen(rank ? "orders.1" : "orders.0", "r");
    FILE *answers = rank ? NULL : fopen("answers", "w");
    require(baton != MAP_FAILED && orders && (rank || answers), "the pipes");
    serve(orders, answers);
    free(memory);
    return MPI_Finalize();
}

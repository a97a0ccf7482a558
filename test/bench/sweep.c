/* Looks for cliffs: point-to-point and the main collectives from 1 byte to 64 MiB, at sizes that
 * are not powers of two and on unaligned buffers. Prints "sweep/OPERATION-BYTES microseconds". The
 * size is a message's or one rank's block's. Senders rewrite each cache line first. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 64 << 20, LINE = 64, BATCHES = 3, WARM_UP = 300 };
#define WORLD MPI_COMM_WORLD

static int rank, size;
static unsigned char *a, *b;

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

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        operation *run;
    } operations[] = {{"pingpong", pingpong}, {"exchange", exchange},   {"stream", stream},
                      {"bcast", bcast},       {"allreduce", allreduce}, {"allgather", allgather},
                      {"alltoall", alltoall}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    unsigned char *memory = calloc(2 * (size_t)size + 1, LONGEST);
    if (!memory || size != 2)
        MPI_Abort(WORLD, 2);
    a = memory + 3;
    b = memory + (size_t)size * LONGEST + 1005;
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
        if (argc > 2 && strcmp(argv[2], operations[i].name) != 0)
            continue;
        seconds_each(operations[i].run, 1, WARM_UP);
        for (int bytes = 1; bytes < 2 * LONGEST; bytes = bytes * 7 / 3 + 1) {
            int kept = bytes < LONGEST ? bytes : LONGEST - 1;
            double seconds = measure(operations[i].run, kept);
            if (rank == 0)
                printf("sweep/%s-%d %.4f\n", operations[i].name, kept, seconds * 1e6);
        }
    }
    free(memory);
    return MPI_Finalize();
}

/* Operations across hosts whose links are slow enough that the network, not the CPU, sets the time.
 * Usage: cluster HOSTS BYTES_PER_SECOND [ROW...], with the same number of ranks on each host.
 * Prints "row milliseconds packets floor": the packets are those of the busiest host, and the floor
 * is the milliseconds that the fewest possible bytes need on the busiest link (0 where latency
 * rules instead). */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { KiB = 1024, MiB = KiB * KiB, BATCHES = 3 };
#define WORLD MPI_COMM_WORLD
#define CHECK(ok)                                                                                  \
    do {                                                                                           \
        if (!(ok)) {                                                                               \
            fprintf(stderr, "wrong result: %s\n", #ok);                                            \
            MPI_Abort(WORLD, 1);                                                                   \
        }                                                                                          \
    } while (0)

static int rank, size, hosts, local, turn;
static double *a, *b, rate;
static MPI_Comm dealt; /* the same ranks, dealt to the hosts in turn as by --map-by node */

/* A row does one operation on `n` doubles, and returns the fewest doubles that its busiest link
 * must carry. */
typedef double row_fn(int n);

static void fill(size_t n, double value)
{
    for (size_t k = 0; k < n; k += 8)
        a[k] = value;
}

static double remote(void)
{
    return size - local;
}

static double share(int n)
{
    return (double)n * (hosts - 1) / hosts;
}

/* Stands for work that needs no core of this machine, such as a GPU kernel. It makes no MPI call.
 */
static void work_as_long_as(double doubles)
{
    double seconds = doubles * 8 / rate;
    struct timespec rest = {seconds, (seconds - (long)seconds) * 1e9};
    while (nanosleep(&rest, &rest))
        continue;
}

static double allreduce(int n)
{
    fill(n, turn);
    MPI_Allreduce(a, b, n, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(b[0] == (double)turn * size && b[(n - 1) / 8 * 8] == b[0]);
    return 2 * share(n);
}

static double reduce(int n)
{
    fill(n, turn);
    MPI_Reduce(a, b, n, MPI_DOUBLE, MPI_SUM, 0, WORLD);
    CHECK(rank || b[n - 8] == (double)turn * size);
    return n;
}

static double bcast(int n)
{
    fill(n, rank ? -1 : turn);
    MPI_Bcast(a, n, MPI_DOUBLE, 0, WORLD);
    CHECK(a[0] == turn && a[n - 8] == turn);
    return n;
}

static double allgather_in(MPI_Comm comm, int n)
{
    int me;
    MPI_Comm_rank(comm, &me);
    fill(n, turn + me);
    MPI_Allgather(a, n, MPI_DOUBLE, b, n, MPI_DOUBLE, comm);
    for (int r = 0; r < size; r++)
        CHECK(b[r * n] == turn + r);
    return n * remote();
}

static double allgather(int n)
{
    return allgather_in(WORLD, n);
}

static double allgather_dealt(int n)
{
    return allgather_in(dealt, n);
}

static double reduce_scatter(int n)
{
    fill((size_t)n * size, turn);
    MPI_Reduce_scatter_block(a, b, n, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(b[0] == (double)turn * size);
    return n * remote();
}

static double gather(int n)
{
    fill(n, turn + rank);
    MPI_Gather(a, n, MPI_DOUBLE, b, n, MPI_DOUBLE, 0, WORLD);
    for (int r = 0; !rank && r < size; r++)
        CHECK(b[r * n] == turn + r);
    return n * remote();
}

static double exchange(int n, int varied)
{
    int counts[size], places[size];
    for (int r = 0; r < size; r++) {
        counts[r] = n;
        places[r] = r * n;
        a[r * n] = turn + rank * size + r;
    }
    if (varied)
        MPI_Alltoallv(a, counts, places, MPI_DOUBLE, b, counts, places, MPI_DOUBLE, WORLD);
    else
        MPI_Alltoall(a, n, MPI_DOUBLE, b, n, MPI_DOUBLE, WORLD);
    for (int r = 0; r < size; r++)
        CHECK(b[r * n] == turn + r * size + rank);
    return n * local * remote();
}

static double alltoall(int n)
{
    return exchange(n, 0);
}

static double alltoallv(int n)
{
    return exchange(n, 1);
}

static double split(int n)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_size(half, &n);
    CHECK(n == (size + 1 - rank % 2) / 2);
    MPI_Comm_free(&half);
    return 0;
}

/* The overlap rows start a transfer, work for as long as the link needs, and then wait. */
static double overlap_halo(int n)
{
    MPI_Request requests[2];
    int from = (rank + size - local) % size;
    fill(n, turn + rank);
    MPI_Irecv(b, n, MPI_DOUBLE, from, 0, WORLD, &requests[0]);
    MPI_Isend(a, n, MPI_DOUBLE, (rank + local) % size, 0, WORLD, &requests[1]);
    work_as_long_as((double)n * local);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(b[n - 8] == turn + from);
    return (double)n * local;
}

static double overlap_allreduce(int n)
{
    MPI_Request request;
    fill(n, turn);
    MPI_Iallreduce(a, b, n, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    work_as_long_as(2 * share(n));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(b[n - 8] == (double)turn * size);
    return 2 * share(n);
}

static const struct row {
    const char *name;
    row_fn *run;
    int bytes, repeats;
} rows[] = {
    {"allreduce-8B", allreduce, 8, 20},
    {"allgather-8B", allgather, 8, 20},
    {"allgather-8B-dealt", allgather_dealt, 8, 20},
    {"alltoall-8B", alltoall, 8, 10},
    {"alltoallv-64B", alltoallv, 64, 5},
    {"comm-split", split, 0, 10},
    {"allreduce-4MiB", allreduce, 4 * MiB, 1},
    {"reduce-4MiB", reduce, 4 * MiB, 1},
    {"bcast-4MiB", bcast, 4 * MiB, 1},
    {"allgather-128KiB", allgather, 128 * KiB, 1},
    {"allgather-128KiB-dealt", allgather_dealt, 128 * KiB, 1},
    {"reduce-scatter-128KiB", reduce_scatter, 128 * KiB, 1},
    {"gather-128KiB", gather, 128 * KiB, 1},
    {"alltoall-32KiB", alltoall, 32 * KiB, 1},
    {"overlap-halo-1MiB", overlap_halo, MiB, 1},
    {"overlap-allreduce-4MiB", overlap_allreduce, 4 * MiB, 1},
};

/* Packets that this host has sent and received. */
static double packets(void)
{
    char line[512];
    double in = 0, out = 0;
    FILE *table = fopen("/proc/self/net/dev", "r");
    while (fgets(line, sizeof line, table))
        sscanf(line, " eth0: %*f %lf %*f %*f %*f %*f %*f %*f %*f %lf", &in, &out);
    fclose(table);
    return in + out;
}

/* All hosts share one kernel, and so one clock. */
static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static int ascending(const void *x, const void *y)
{
    return (*(double *)x > *(double *)y) - (*(double *)x < *(double *)y);
}

/* From a start that all ranks agree on to the last rank's end: the median of a few batches. */
static void measure(const struct row *row)
{
    double times[BATCHES], counts[BATCHES], least = row->run(row->bytes / 8);
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now() + 0.1, mine[2], most[2];
        MPI_Allreduce(MPI_IN_PLACE, &start, 1, MPI_DOUBLE, MPI_MAX, WORLD);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){start, (start - (long)start) * 1e9}, NULL);
        double before = packets();
        for (int i = 0; i < row->repeats; i++) {
            turn++;
            row->run(row->bytes / 8);
        }
        mine[0] = now() - start;
        mine[1] = packets() - before;
        MPI_Allreduce(mine, most, 2, MPI_DOUBLE, MPI_MAX, WORLD);
        times[batch] = most[0] / row->repeats;
        counts[batch] = most[1] / row->repeats;
    }
    qsort(times, BATCHES, sizeof *times, ascending);
    qsort(counts, BATCHES, sizeof *counts, ascending);
    if (!rank)
        printf("%s %.3f %.1f %.3f\n", row->name, times[BATCHES / 2] * 1e3, counts[BATCHES / 2],
               row->repeats == 1 ? least * 8 / rate * 1e3 : 0);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: cluster HOSTS BYTES_PER_SECOND [ROW...]\n");
        return 2;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    hosts = atoi(argv[1]);
    rate = atof(argv[2]);
    local = size / hosts;
    MPI_Comm_split(WORLD, 0, rank % local * hosts + rank / local, &dealt);
    a = calloc(32, MiB);
    b = calloc(32, MiB);
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        int wanted = argc == 3;
        for (int k = 3; k < argc; k++)
            wanted |= !strcmp(argv[k], rows[i].name);
        if (wanted)
            measure(&rows[i]);
    }
    MPI_Comm_free(&dealt);
    return MPI_Finalize();
}

/* The everyday card: what programs do besides ping-pong and allreduce. Standard MPI 3 only.
 * Usage and output are those of scorecard.c. The group many has 128 ranks, of which all but two
 * sleep outside MPI once every pair has talked, so it shows what a full node's peers cost the two
 * that work. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { KiB = 1024, MiB = KiB * KiB, BATCHES = 5 };
#define CHECK(ok)                                                                                  \
    do {                                                                                           \
        if (!(ok)) {                                                                               \
            fprintf(stderr, "wrong result: %s\n", #ok);                                            \
            MPI_Abort(MPI_COMM_WORLD, 1);                                                          \
        }                                                                                          \
    } while (0)

static MPI_Comm pair;
static int rank;
static double *a, *b;

/* A row does `n` operations on `count` doubles and returns the seconds that they took. */
typedef double row_fn(int n, int count);

static void fill(int count, double value)
{
    for (int k = 0; k < count; k += 8)
        a[k] = value;
}

static int last(int count)
{
    return (count - 1) / 8 * 8;
}

static double exchange(int n, int count)
{
    MPI_Request requests[2];
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(count, i + rank);
        MPI_Irecv(b, count, MPI_DOUBLE, !rank, 0, pair, &requests[0]);
        MPI_Isend(a, count, MPI_DOUBLE, !rank, 0, pair, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(b[last(count)] == i + !rank);
    }
    return MPI_Wtime() - start;
}

static double persistent(int n, int count)
{
    MPI_Request requests[2];
    MPI_Recv_init(b, count, MPI_DOUBLE, !rank, 0, pair, &requests[0]);
    MPI_Send_init(a, count, MPI_DOUBLE, !rank, 0, pair, &requests[1]);
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(count, i + rank);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(b[last(count)] == i + !rank);
    }
    double seconds = MPI_Wtime() - start;
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    return seconds;
}

/* As mpi4py and task farms do: learn the size, then receive. */
static double probed(int n, int count)
{
    MPI_Status status;
    MPI_Message message;
    int got;
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        if (i % 2 == rank) {
            fill(count, i);
            MPI_Send(a, count, MPI_DOUBLE, !rank, i % 100, pair);
            continue;
        }
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, pair, &message, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &got);
        MPI_Mrecv(b, got, MPI_DOUBLE, &message, MPI_STATUS_IGNORE);
        CHECK(b[last(count)] == i);
    }
    return MPI_Wtime() - start;
}

static double synchronous(int n, int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        if (i % 2 == rank) {
            fill(count, i);
            MPI_Ssend(a, count, MPI_DOUBLE, !rank, 0, pair);
            continue;
        }
        MPI_Recv(b, count, MPI_DOUBLE, !rank, 0, pair, MPI_STATUS_IGNORE);
        CHECK(b[0] == i);
    }
    return MPI_Wtime() - start;
}

static double idle_probe(int n, int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, 7, pair, &count, MPI_STATUS_IGNORE);
        CHECK(!count);
    }
    return MPI_Wtime() - start;
}

static double swap_type(int n, MPI_Datatype type)
{
    MPI_Type_commit(&type);
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        a[0] = i + rank;
        MPI_Sendrecv(a, 1, type, !rank, 0, b, 1, type, !rank, 0, pair, MPI_STATUS_IGNORE);
        CHECK(b[0] == i + !rank);
    }
    double seconds = MPI_Wtime() - start;
    MPI_Type_free(&type);
    return seconds;
}

/* The worst face of a cube, two cells deep. */
static double face(int n, int side)
{
    MPI_Datatype type;
    MPI_Type_create_subarray(3, (int[]){side, side, side}, (int[]){side, side, 2}, (int[]){0, 0, 0},
                             MPI_ORDER_C, MPI_DOUBLE, &type);
    return swap_type(n, type);
}

/* Scattered cells of an unstructured mesh. */
static MPI_Datatype scattered(int count)
{
    MPI_Datatype type;
    int *places = malloc(count * sizeof *places);
    for (unsigned k = 0, at = 0, seed = 1; k < (unsigned)count; k++) {
        places[k] = at;
        seed = seed * 1103515245 + 12345;
        at += 2 + seed / 65536 % 7;
    }
    MPI_Type_create_indexed_block(count, 1, places, MPI_DOUBLE, &type);
    free(places);
    return type;
}

static double mesh(int n, int count)
{
    return swap_type(n, scattered(count));
}

static double commit(int n, int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        MPI_Datatype type = scattered(count);
        MPI_Type_commit(&type);
        MPI_Type_free(&type);
    }
    return MPI_Wtime() - start;
}

static double bcast(int n, int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(count, i % 2 == rank ? i : -1);
        MPI_Bcast(a, count, MPI_DOUBLE, i % 2, pair);
        CHECK(a[last(count)] == i);
    }
    return MPI_Wtime() - start;
}

static double reduce(int n, int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(count, i);
        MPI_Reduce(a, b, count, MPI_DOUBLE, MPI_SUM, i % 2, pair);
        CHECK(i % 2 != rank || b[last(count)] == 2 * i);
    }
    return MPI_Wtime() - start;
}

static double allreduce(int n, int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(count, i);
        MPI_Allreduce(MPI_IN_PLACE, a, count, MPI_DOUBLE, MPI_SUM, pair);
        CHECK(a[last(count)] == 2 * i);
    }
    return MPI_Wtime() - start;
}

static double iallreduce(int n, int count)
{
    MPI_Request request;
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(count, i);
        MPI_Iallreduce(a, b, count, MPI_DOUBLE, MPI_SUM, pair, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(b[last(count)] == 2 * i);
    }
    return MPI_Wtime() - start;
}

static double reduce_scatter(int n, int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(2 * count, i);
        MPI_Reduce_scatter_block(a, b, count, MPI_DOUBLE, MPI_SUM, pair);
        CHECK(b[last(count)] == 2 * i);
    }
    return MPI_Wtime() - start;
}

static double allgatherv(int n, int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(count, i + rank);
        MPI_Allgatherv(a, count, MPI_DOUBLE, b, (int[]){count, count}, (int[]){0, count},
                       MPI_DOUBLE, pair);
        CHECK(b[0] == i && b[count] == i + 1);
    }
    return MPI_Wtime() - start;
}

static double alltoallv(int n, int count)
{
    int counts[] = {count, count}, places[] = {0, count};
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(2 * count, i + rank);
        MPI_Alltoallv(a, counts, places, MPI_DOUBLE, b, counts, places, MPI_DOUBLE, pair);
        CHECK(b[0] == i && b[count] == i + 1);
    }
    return MPI_Wtime() - start;
}

static double neighbors(int n, int count)
{
    MPI_Comm ring;
    MPI_Cart_create(pair, 1, (int[]){2}, (int[]){1}, 0, &ring);
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(2 * count, i + rank);
        MPI_Neighbor_alltoall(a, count, MPI_DOUBLE, b, count, MPI_DOUBLE, ring);
        CHECK(b[count] == i + !rank);
    }
    double seconds = MPI_Wtime() - start;
    MPI_Comm_free(&ring);
    return seconds;
}

/* One-sided calls on the program's own memory, as most programs make their windows. */
static MPI_Win window(void)
{
    MPI_Win win;
    memset(b, 0, MiB);
    MPI_Win_create(b, MiB, 8, MPI_INFO_NULL, pair, &win);
    return win;
}

static double passive(int n, int count, int stride, int adding)
{
    MPI_Datatype target;
    MPI_Type_vector(count, 1, stride, MPI_DOUBLE, &target);
    MPI_Type_commit(&target);
    MPI_Datatype type = stride > 1 ? target : MPI_DOUBLE;
    MPI_Win win = window();
    MPI_Win_lock_all(0, win);
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        if (rank)
            break;
        fill(count, adding ? 1 : i + 1);
        if (adding)
            MPI_Accumulate(a, count, MPI_DOUBLE, 1, 0, stride > 1 ? 1 : count, type, MPI_SUM, win);
        else
            MPI_Put(a, count, MPI_DOUBLE, 1, 0, stride > 1 ? 1 : count, type, win);
        MPI_Win_flush(1, win);
    }
    double seconds = MPI_Wtime() - start;
    MPI_Barrier(pair);
    MPI_Win_sync(win);
    CHECK(!rank || b[last(count) * stride] == n);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Type_free(&target);
    return seconds;
}

static double put(int n, int count)
{
    return passive(n, count, 1, 0);
}

static double put_strided(int n, int count)
{
    return passive(n, count, 4, 0);
}

static double accumulate(int n, int count)
{
    return passive(n, count, 1, 1);
}

static double fence(int n, int count)
{
    MPI_Win win = window();
    MPI_Win_fence(0, win);
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        fill(count, i);
        MPI_Put(a, count, MPI_DOUBLE, !rank, i % 2 * count, count, MPI_DOUBLE, win);
        MPI_Win_fence(0, win);
        CHECK(b[i % 2 * count] == i);
    }
    double seconds = MPI_Wtime() - start;
    MPI_Win_free(&win);
    return seconds;
}

static double make_window(int n, int count)
{
    MPI_Win win;
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        MPI_Win_create(b, 8 * count, 8, MPI_INFO_NULL, pair, &win);
        MPI_Win_free(&win);
    }
    return MPI_Wtime() - start;
}

static MPI_File create(void)
{
    MPI_File file;
    CHECK(MPI_File_open(pair, "everyday.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                        &file) == MPI_SUCCESS);
    return file;
}

/* A small output file, from open to close. */
static double snapshot(int n, int count)
{
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        MPI_File file = create();
        CHECK(MPI_File_write_at_all(file, 8 * count * rank, a, count, MPI_DOUBLE,
                                    MPI_STATUS_IGNORE) == MPI_SUCCESS);
        CHECK(MPI_File_sync(file) == MPI_SUCCESS); /* some MPIs' close leaves this out */
        CHECK(MPI_File_close(&file) == MPI_SUCCESS);
    }
    return MPI_Wtime() - start;
}

/* Ranks interleave 64-byte records, each writing on its own or both reading together. */
static double records(int n, int count, int writing)
{
    MPI_File file = create();
    MPI_Datatype view;
    MPI_Type_vector(count / 8, 8, 16, MPI_DOUBLE, &view);
    MPI_Type_commit(&view);
    MPI_File_set_view(file, 64 * rank, MPI_DOUBLE, view, "native", MPI_INFO_NULL);
    fill(count, n + rank);
    if (!writing) {
        MPI_File_write_at_all(file, 0, a, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
        MPI_Barrier(pair);
    }
    double start = MPI_Wtime();
    for (int i = 0; i < n; i++) {
        if (writing)
            MPI_File_write_at(file, 0, a, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
        else
            MPI_File_read_at_all(file, 0, b, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    }
    double seconds = MPI_Wtime() - start;
    MPI_Barrier(pair);
    MPI_File_read_at(file, 0, b, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    for (int k = 0; k < count; k += 8)
        CHECK(b[k] == n + rank);
    MPI_File_close(&file);
    MPI_Type_free(&view);
    return seconds;
}

static double write_records(int n, int count)
{
    return records(n, count, 1);
}

static double read_records(int n, int count)
{
    return records(n, count, 0);
}

/* Two threads of one rank, each with messages of its own on a communicator of its own. */
typedef struct lane {
    MPI_Comm comm;
    int n, count;
    double *from, *into;
} lane;

static void *run_lane(void *argument)
{
    lane *own = argument;
    for (int i = 0; i < own->n; i++) {
        own->from[0] = i;
        MPI_Sendrecv(own->from, own->count, MPI_DOUBLE, 0, 0, own->into, own->count, MPI_DOUBLE, 0,
                     0, own->comm, MPI_STATUS_IGNORE);
        CHECK(own->into[0] == i);
    }
    return NULL;
}

static double two_threads(int n, int count)
{
    pthread_t other;
    lane lanes[2] = {{.n = n, .count = count, .from = a, .into = b},
                     {.n = n, .count = count, .from = a + MiB, .into = b + MiB}};
    for (int t = 0; t < 2; t++)
        MPI_Comm_dup(pair, &lanes[t].comm);
    double start = MPI_Wtime();
    pthread_create(&other, NULL, run_lane, &lanes[1]);
    run_lane(&lanes[0]);
    pthread_join(other, NULL);
    double seconds = MPI_Wtime() - start;
    for (int t = 0; t < 2; t++)
        MPI_Comm_free(&lanes[t].comm);
    return seconds;
}

static const struct row {
    const char *group, *name;
    row_fn *run;
    int count;
} rows[] = {
    {"p2p", "exchange-8B", exchange, 1},
    {"p2p", "exchange-4KiB", exchange, KiB / 2},
    {"p2p", "exchange-64KiB", exchange, 8 * KiB},
    {"p2p", "exchange-2MiB", exchange, MiB / 4},
    {"p2p", "persistent-4KiB", persistent, KiB / 2},
    {"p2p", "probed-1KiB", probed, 128},
    {"p2p", "probed-256KiB", probed, 32 * KiB},
    {"p2p", "ssend-8B", synchronous, 1},
    {"p2p", "idle-iprobe", idle_probe, 0},
    {"p2p", "face-128", face, 128},
    {"p2p", "mesh-32K", mesh, 32 * KiB},
    {"p2p", "commit-32K", commit, 32 * KiB},
    {"coll", "bcast-8B", bcast, 1},
    {"coll", "reduce-8B", reduce, 1},
    {"coll", "reduce-1MiB", reduce, MiB / 8},
    {"coll", "allreduce-16MiB", allreduce, 2 * MiB},
    {"coll", "iallreduce-1MiB", iallreduce, MiB / 8},
    {"coll", "red-scatter-256KiB", reduce_scatter, 32 * KiB},
    {"coll", "allgatherv-64KiB", allgatherv, 8 * KiB},
    {"coll", "alltoallv-1KiB", alltoallv, 128},
    {"coll", "neighbors-16KiB", neighbors, 2 * KiB},
    {"rma", "put-8B", put, 1},
    {"rma", "put-64KiB", put, 8 * KiB},
    {"rma", "put-strided-8KiB", put_strided, KiB},
    {"rma", "accumulate-8B", accumulate, 1},
    {"rma", "accumulate-64KiB", accumulate, 8 * KiB},
    {"rma", "fence-1KiB", fence, 128},
    {"rma", "create-free", make_window, KiB},
    {"io", "snapshot-64KiB", snapshot, 8 * KiB},
    {"io", "write-strided-1MiB", write_records, MiB / 8},
    {"io", "read-all-8MiB", read_records, MiB},
    {"tcp", "exchange-4KiB", exchange, KiB / 2},
    {"tcp", "exchange-128KiB", exchange, 16 * KiB},
    {"tcp", "idle-iprobe", idle_probe, 0},
    {"many", "exchange-8B", exchange, 1},
    {"many", "exchange-64KiB", exchange, 8 * KiB},
    {"many", "idle-iprobe", idle_probe, 0},
    {"lanes", "two-threads-8B", two_threads, 1},
    {"lanes", "two-threads-256KiB", two_threads, 32 * KiB},
};

static double timed(const struct row *row, int n)
{
    MPI_Barrier(pair);
    double seconds = row->run(n, row->count);
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, pair);
    return seconds;
}

static int ascending(const void *x, const void *y)
{
    return (*(double *)x > *(double *)y) - (*(double *)x < *(double *)y);
}

/* The median of several batches, each long enough to last 20 ms. */
static double measure(const struct row *row)
{
    double batches[BATCHES];
    int n = 2;
    timed(row, n);
    while (timed(row, n) < 0.02)
        n *= 2;
    for (int i = 0; i < BATCHES; i++)
        batches[i] = timed(row, n) / n;
    qsort(batches, BATCHES, sizeof *batches, ascending);
    return batches[BATCHES / 2];
}

static int wanted(const struct row *row, int argc, char **argv)
{
    int named = argc == 2;
    for (int i = 2; i < argc; i++)
        named |= !strcmp(argv[i], row->name);
    return named && !strcmp(argv[1], row->group);
}

/* Every pair of ranks swaps enough messages to get whatever the library keeps for a busy pair. */
static void meet_everyone(int size)
{
    MPI_Request *requests = malloc(2 * size * sizeof *requests);
    for (int round = 0; round < 20; round++) {
        for (int r = 0; r < size; r++) {
            MPI_Irecv(b + r, 1, MPI_DOUBLE, r, 0, MPI_COMM_WORLD, &requests[r]);
            MPI_Isend(a + r, 1, MPI_DOUBLE, r, 0, MPI_COMM_WORLD, &requests[size + r]);
        }
        MPI_Waitall(2 * size, requests, MPI_STATUSES_IGNORE);
    }
    free(requests);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: everyday GROUP [ROW...]\n");
        return 2;
    }
    int size, provided, level = strcmp(argv[1], "lanes") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, level, &provided);
    CHECK(provided >= level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    a = calloc(64, MiB);
    b = calloc(64, MiB);
    if (!rank)
        unlink("everyday.done");
    MPI_Comm_split(MPI_COMM_WORLD, rank < 2, rank, &pair);
    if (size > 2) {
        meet_everyone(size);
        MPI_Barrier(MPI_COMM_WORLD);
        usleep(1000000);
    }
    while (rank >= 2 && access("everyday.done", F_OK))
        usleep(500000);
    for (size_t i = 0; rank < 2 && i < sizeof rows / sizeof *rows; i++) {
        if (!wanted(&rows[i], argc, argv))
            continue;
        double seconds = measure(&rows[i]);
        if (!rank)
            printf("%s/%s %.4f\n", rows[i].group, rows[i].name, seconds * 1e6);
    }
    if (!rank && size > 2)
        fclose(fopen("everyday.done", "w"));
    MPI_Comm_free(&pair);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}

/* Two threads of one rank, each with work of its own, against one thread that does half of it. Run
 * it on one rank with two cores. Each line gives both times in microseconds, and their ratio. The
 * single thread is timed before a second has called MPI, so it pays for no lock. */
#include <mpi.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KIB = 1024, MIB = KIB * KIB, BATCHES = 5, WINDOW = 16 };

typedef struct worker {
    _Alignas(256) const struct row *row;
    MPI_Comm comm;
    int tag, repeats;
    double *from, *into;
} worker;

struct row {
    const char *name;
    void (*step)(const worker *own, int count);
    int count;       /* of doubles */
    int shares_comm; /* with the other thread */
};

static MPI_Datatype spaced;

static void sendrecv(const worker *own, int count)
{
    MPI_Sendrecv(own->from, count, MPI_DOUBLE, 0, own->tag, own->into, count, MPI_DOUBLE, 0,
                 own->tag, own->comm, MPI_STATUS_IGNORE);
}

static void sendrecv_spaced(const worker *own, int count)
{
    MPI_Sendrecv(own->from, count, spaced, 0, own->tag, own->into, count, spaced, 0, own->tag,
                 own->comm, MPI_STATUS_IGNORE);
}

static void window(const worker *own, int count)
{
    MPI_Request requests[2 * WINDOW];
    for (int i = 0; i < WINDOW; i++)
        MPI_Irecv(own->into + (ptrdiff_t)i * count, count, MPI_DOUBLE, 0, own->tag, own->comm,
                  &requests[i]);
    for (int i = 0; i < WINDOW; i++)
        MPI_Isend(own->from, count, MPI_DOUBLE, 0, own->tag, own->comm, &requests[WINDOW + i]);
    MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
}

static void send_first(const worker *own, int count)
{
    MPI_Request request;
    MPI_Isend(own->from, count, MPI_DOUBLE, 0, own->tag, own->comm, &request);
    MPI_Recv(own->into, count, MPI_DOUBLE, 0, own->tag, own->comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void pack(const worker *own, int count)
{
    int position = 0;
    MPI_Pack(own->from, count, spaced, own->into, MIB, &position, own->comm);
}

static void reduce_local(const worker *own, int count)
{
    MPI_Reduce_local(own->from, own->into, count, MPI_DOUBLE, MPI_SUM);
}

static void allreduce(const worker *own, int count)
{
    MPI_Allreduce(own->from, own->into, count, MPI_DOUBLE, MPI_SUM, own->comm);
}

static const struct row rows[] = {
    {"sendrecv-8B", sendrecv, 1},
    {"sendrecv-4KiB", sendrecv, KIB / 2},
    {"sendrecv-256KiB", sendrecv, 32 * KIB},
    {"spaced-64KiB", sendrecv_spaced, 8 * KIB},
    {"window-64B", window, 8},
    {"send-first-1KiB", send_first, 128},
    {"send-first-64KiB", send_first, 8 * KIB},
    {"send-first-256KiB", send_first, 32 * KIB},
    {"pack-1KiB", pack, 128},
    {"pack-256KiB", pack, 32 * KIB},
    {"reduce-1KiB", reduce_local, 128},
    {"reduce-256KiB", reduce_local, 32 * KIB},
    {"allreduce-8B", allreduce, 1},
    {"allreduce-256KiB", allreduce, 32 * KIB},
    {"one-comm-8B", sendrecv, 1, 1},
    {"one-comm-256KiB", sendrecv, 32 * KIB, 1},
};

enum { ROWS = sizeof rows / sizeof *rows };

static void *work(void *argument)
{
    const worker *own = argument;
    for (int i = 0; i < own->repeats; i++)
        own->row->step(own, own->row->count);
    return NULL;
}

/* Seconds for each step. */
static double timed(const worker workers[2], const struct row *row, int repeats, int threads)
{
    worker first = workers[0], second = workers[1];
    first.row = second.row = row;
    first.repeats = second.repeats = repeats;
    if (row->shares_comm)
        second.comm = first.comm;
    pthread_t other;
    double start = MPI_Wtime();
    if (threads == 2)
        pthread_create(&other, NULL, work, &second);
    work(&first);
    if (threads == 2)
        pthread_join(other, NULL);
    return (MPI_Wtime() - start) / repeats;
}

/* The best of several batches, each long enough to last 10 ms. */
static double measure(const worker workers[2], const struct row *row, int threads)
{
    int repeats = 16;
    while (timed(workers, row, repeats, threads) * repeats < 0.01)
        repeats *= 2;
    double best = 1;
    for (int i = 0; i < BATCHES; i++) {
        double seconds = timed(workers, row, repeats, threads);
        best = seconds < best ? seconds : best;
    }
    return best;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &spaced);
    MPI_Type_commit(&spaced);
    worker workers[2];
    for (int t = 0; t < 2; t++) {
        workers[t] = (worker){.tag = t, .from = calloc(1, MIB), .into = calloc(1, MIB)};
        memset(workers[t].from, 0x3f, MIB);
        MPI_Comm_dup(MPI_COMM_SELF, &workers[t].comm);
    }
    double alone[ROWS];
    for (int i = 0; i < ROWS; i++)
        alone[i] = measure(workers, &rows[i], 1);
    for (int i = 0; i < ROWS; i++) {
        double together = measure(workers, &rows[i], 2);
        printf("%-20s %9.3f %9.3f %6.2f\n", rows[i].name, alone[i] * 1e6, together * 1e6,
               together / alone[i]);
    }
    for (int t = 0; t < 2; t++) {
        free(workers[t].from);
        free(workers[t].into);
    }
    return MPI_Finalize();
}

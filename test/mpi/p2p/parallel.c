/* Threads whose calls run in parallel, each through a seeded mix of calls, sizes and types, while
 * another thread keeps taking the lock exclusively. Every message arrives whole and in order. */
/* test: ranks=1,2 */
/* test: ranks=3 SONDE_MCA_wait_sleep_after=0 SONDE_MCA_smsc=^cma */
/* test: ranks=1,2,4 args=3000 timeout=600 slow */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "check.h"

enum { THREADS = 4, BATCH = 12, MOST = 20000 };

typedef struct message {
    int count, *out, *in;
    MPI_Datatype send_type, receive_type;
} message;

typedef struct stream {
    int index, to, from, serial;
    MPI_Comm comm;
    uint64_t random; /* the same in all ranks */
    message messages[BATCH];
    MPI_Request requests[2 * BATCH];
    MPI_Status statuses[2 * BATCH];
} stream;

static int rank, size, rounds = 150;
static MPI_Datatype spaced;
static atomic_int running = THREADS;

static int value(const stream *s, int source, int place, int index)
{
    return (int)((unsigned)(s->serial + place) * 40503U + source * 977U + s->index * 31U + index);
}

static void prepare(stream *s, int place, bool may_be_long)
{
    static const int limits[] = {3, 9, 9, 300, 300, 2100, 5000, MOST};
    message *m = &s->messages[place];
    m->count = (int)random_below(&s->random, limits[random_below(&s->random, may_be_long ? 8 : 5)]);
    m->send_type = random_below(&s->random, 4) ? MPI_INT : spaced;
    m->receive_type = random_below(&s->random, 4) ? MPI_INT : spaced;
    for (int i = 0; i < m->count; i++)
        m->out[m->send_type == spaced ? 2 * i : i] = value(s, rank, place, i);
}

static void verify(const stream *s, int place, const MPI_Status *status)
{
    const message *m = &s->messages[place];
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    CHECK_EQ(count, m->count);
    CHECK_EQ(status->MPI_SOURCE, s->from);
    CHECK_EQ(status->MPI_TAG, s->index);
    for (int i = 0; i < m->count; i++)
        CHECK_EQ(m->in[m->receive_type == spaced ? 2 * i : i], value(s, s->from, place, i));
}

static int source(stream *s)
{
    return random_below(&s->random, 3) ? s->from : MPI_ANY_SOURCE;
}

static void start_send(stream *s, int place, bool persistent)
{
    const message *m = &s->messages[place];
    MPI_Request *request = &s->requests[BATCH + place];
    if (persistent)
        MPI_Send_init(m->out, m->count, m->send_type, s->to, s->index, s->comm, request);
    else if (random_below(&s->random, 20))
        MPI_Isend(m->out, m->count, m->send_type, s->to, s->index, s->comm, request);
    else
        MPI_Issend(m->out, m->count, m->send_type, s->to, s->index, s->comm, request);
}

static void complete(stream *s)
{
    int index, flag = 0;
    MPI_Status status;
    switch (random_below(&s->random, 5)) {
    case 0:
        MPI_Waitall(2 * BATCH, s->requests, s->statuses);
        break;
    case 1:
        while (!flag)
            MPI_Testall(2 * BATCH, s->requests, &flag, s->statuses);
        break;
    case 2:
        for (int i = 0; i < 2 * BATCH; i++) {
            MPI_Waitany(2 * BATCH, s->requests, &index, &status);
            s->statuses[index] = status;
        }
        break;
    case 3:
        for (int done = 0; done < 2 * BATCH; done += flag) {
            MPI_Testany(2 * BATCH, s->requests, &index, &flag, &status);
            if (flag)
                s->statuses[index] = status;
        }
        break;
    default:
        for (int i = 2 * BATCH - 1; i >= 0; i--)
            MPI_Wait(&s->requests[i], &s->statuses[i]);
    }
}

static void exchange_requests(stream *s, bool persistent)
{
    bool sends_first = random_below(&s->random, 2);
    for (int i = 0; sends_first && i < BATCH; i++)
        start_send(s, i, persistent);
    for (int i = 0; i < BATCH; i++)
        (persistent ? MPI_Recv_init : MPI_Irecv)(s->messages[i].in, MOST,
                                                 s->messages[i].receive_type, source(s), s->index,
                                                 s->comm, &s->requests[i]);
    for (int i = 0; !sends_first && i < BATCH; i++)
        start_send(s, i, persistent);
    if (persistent) {
        MPI_Start(s->requests);
        MPI_Startall(2 * BATCH - 1, s->requests + 1);
    }
    complete(s);
    for (int i = 0; i < 2 * BATCH; i++)
        if (persistent)
            MPI_Request_free(&s->requests[i]);
        else
            CHECK(s->requests[i] == MPI_REQUEST_NULL);
}

static void exchange_in_pairs(stream *s)
{
    for (int i = 0; i < BATCH; i++) {
        message *m = &s->messages[i];
        MPI_Sendrecv(m->out, m->count, m->send_type, s->to, s->index, m->in, MOST, m->receive_type,
                     source(s), s->index, s->comm, &s->statuses[i]);
    }
}

static void probe_and_receive(stream *s)
{
    for (int i = 0; i < BATCH; i++)
        start_send(s, i, false);
    for (int i = 0; i < BATCH; i++) {
        int found = (int)random_below(&s->random, 2), count, from = source(s);
        MPI_Status status;
        if (found)
            MPI_Probe(from, s->index, s->comm, &status);
        while (!found)
            MPI_Iprobe(from, s->index, s->comm, &found, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        MPI_Recv(s->messages[i].in, count, s->messages[i].receive_type, from, s->index, s->comm,
                 &s->statuses[i]);
    }
    MPI_Waitall(BATCH, s->requests + BATCH, MPI_STATUSES_IGNORE);
}

static void *run_stream(void *argument)
{
    stream *s = argument;
    for (int round = 0; round < rounds; round++, s->serial += BATCH) {
        bool may_be_long = round % 32 >= 24;
        for (int i = 0; i < BATCH; i++)
            prepare(s, i, may_be_long);
        int manner = (int)random_below(&s->random, 5);
        if (manner == 0)
            exchange_in_pairs(s);
        else if (manner == 1)
            probe_and_receive(s);
        else
            exchange_requests(s, manner == 2);
        for (int i = 0; i < BATCH; i++)
            verify(s, i, &s->statuses[i]);
    }
    running--;
    return NULL;
}

static void make_and_free_objects(void)
{
    for (int turn = 0; running; turn++) {
        MPI_Comm comm;
        MPI_Datatype type;
        MPI_Request request;
        int out = turn, in = -1;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Type_contiguous(1, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Irecv(&in, 1, type, 0, 0, comm, &request);
        MPI_Send(&out, 1, type, 0, 0, comm);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(in, turn);
        usleep(turn % 8 * 100);
    }
}

/* Threads 0 and 1 share a communicator. Thread 3 talks to its own rank. */
int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1)
        rounds = (int)strtol(argv[1], NULL, 10);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);

    static stream streams[THREADS];
    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++) {
        int step = t < 3;
        streams[t] = (stream){.index = t,
                              .to = (rank + step) % size,
                              .from = (rank + size - step) % size,
                              .comm = MPI_COMM_WORLD,
                              .random = test_seed() * THREADS + t};
        if (t > 1)
            MPI_Comm_dup(MPI_COMM_WORLD, &streams[t].comm);
        for (int i = 0; i < BATCH; i++) {
            streams[t].messages[i].out = allocate(MOST, 2 * sizeof(int));
            streams[t].messages[i].in = allocate(MOST, 2 * sizeof(int));
        }
    }
    for (int t = 0; t < THREADS; t++)
        CHECK(pthread_create(&threads[t], NULL, run_stream, &streams[t]) == 0);
    make_and_free_objects();
    for (int t = 0; t < THREADS; t++) {
        pthread_join(threads[t], NULL);
        if (t > 1)
            MPI_Comm_free(&streams[t].comm);
    }
    MPI_Type_free(&spaced);
    return MPI_Finalize();
}

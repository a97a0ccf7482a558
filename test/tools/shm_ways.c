/* The ways that messages take within a host: the queue, a ring, cells and a single copy. */
/* test: ranks=2,3 */
/* test: ranks=2 SONDE_MCA_transport_shm_ring_size=32K */
/* test: ranks=2 SONDE_MCA_transport_shm_pools=0 */
#include <mpi.h>

#include "check.h"
#include "opal/registry/registry.h"
#include "opal/util/counter.h"

enum {
    KIB = 1024,
    LONGEST = 1200 * KIB,
    ROUNDS = 400,
    TINY_ROUNDS = 20000,
    SESSIONS = 3,
    LINE = 64,
    WINDOW = 64,
    BURST = 12,
    SHORT_BURST = 6
};

static MPI_Comm comm;
static int rank, size;
static unsigned char *out, *in;

static uint64_t counter(const char *name)
{
    return opal_counter_read(opal_counter_named(name, OPAL_COUNTER_TOTAL, ""));
}

static void fill(int bytes, int mark)
{
    for (int i = 0; i < bytes; i++)
        out[i] = i * 7 + (i >> 12) + mark;
}

static void check_arrival(const unsigned char *data, int bytes, int mark)
{
    for (int i = 0; i < bytes; i++)
        CHECK(data[i] == (unsigned char)(i * 7 + (i >> 12) + mark));
}

static void complete(int way, MPI_Request requests[2])
{
    int index, done = 0;
    if (way == 0) {
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (way == 1) {
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    } else if (way == 2) {
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    } else {
        while (!done)
            MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
    }
}

/* Some rounds go one way only, so that one rank comes to hold all the warm cells. */
static void any_mix_of_sizes_and_waits_delivers(uint64_t seed)
{
    uint64_t own_seed = seed + 1 + rank, before = counter("transport_shm_pooled_bytes");
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = (int)random_below(&seed, LONGEST >> random_below(&seed, 12));
        int step = round % 2 ? 1 : size - 1, to = (rank + step) % size;
        int from = (rank + size - step) % size;
        bool one_way = round / 50 % 4 == 3;
        MPI_Request requests[2];
        fill(bytes, round + rank);
        MPI_Irecv(in, LONGEST, MPI_BYTE, one_way && from ? MPI_PROC_NULL : from, 0, comm, requests);
        MPI_Isend(out, bytes, MPI_BYTE, one_way && rank ? MPI_PROC_NULL : to, 0, comm,
                  &requests[1]);
        complete((int)random_below(&own_seed, 4), requests);
        check_arrival(in, one_way && from ? 0 : bytes, round + from);
    }
    bool pooled = counter("transport_shm_pooled_bytes") > before;
    CHECK_EQ(pooled, !getenv("SONDE_MCA_transport_shm_pools"));
}

/* They start in the queue and go on in a ring. */
static void tiny_messages_keep_their_order(uint64_t seed)
{
    int sent = 0, expected = 0, got;
    for (int round = 0; round < TINY_ROUNDS && rank < 2; round++) {
        int counts[2] = {(int)random_below(&seed, 4), (int)random_below(&seed, 4)};
        for (int i = 0; i < counts[rank]; i++, sent++)
            MPI_Send(&sent, 1, MPI_INT, !rank, 1, comm);
        for (int i = 0; i < counts[!rank]; i++, expected++) {
            MPI_Recv(&got, 1, MPI_INT, !rank, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
            CHECK_EQ(got, expected);
        }
    }
    MPI_Barrier(comm);
}

/* Tiny and longer packets in a stream, which the receiver takes in batches. */
static void a_stream_laps_its_ring(uint64_t seed)
{
    MPI_Request requests[WINDOW];
    int lengths[WINDOW];
    fill(2 * KIB, 0);
    for (int round = 0; round < ROUNDS && rank < 2; round++) {
        for (size_t i = 0; i < WINDOW; i++) {
            lengths[i] = (int)random_below(&seed, random_below(&seed, 4) ? 32 : KIB);
            if (rank == 0)
                MPI_Isend(out + i, lengths[i], MPI_BYTE, 1, 0, comm, &requests[i]);
            else
                MPI_Irecv(in + i * KIB, lengths[i], MPI_BYTE, 0, 0, comm, &requests[i]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        for (size_t i = 0; i < WINDOW && rank == 1; i++)
            check_arrival(in + i * KIB, lengths[i], 7 * (int)i);
    }
    MPI_Barrier(comm);
}

static void every_alignment_delivers(int bytes)
{
    fill(bytes + LINE, 0);
    for (int offset = 0; offset < LINE && rank < 2; offset++) {
        int place = 1 + offset * 5 % LINE;
        memset(in, 0xee, bytes + 2 * LINE);
        if (rank == offset % 2) {
            MPI_Send(out + offset, bytes, MPI_BYTE, !rank, 0, comm);
            continue;
        }
        if (offset % 4 < 2) /* so that it comes before its receive */
            MPI_Probe(!rank, 0, comm, MPI_STATUS_IGNORE);
        MPI_Recv(in + place, bytes + 1, MPI_BYTE, !rank, 0, comm, MPI_STATUS_IGNORE);
        CHECK(memcmp(in + place, out + offset, bytes) == 0);
        CHECK(in[place - 1] == 0xee && in[place + bytes] == 0xee);
    }
    MPI_Barrier(comm);
}

/* Both work without MPI. */
static void announce(const char *news)
{
    CHECK(fclose(fopen(news, "w")) == 0);
}

static void await(const char *news)
{
    while (unlink(news) != 0)
        usleep(1000);
}

/* The sender makes no MPI call until the receiver has all, which is more than the ring holds. */
static void a_receiver_finishes_while_the_sender_is_away(int bytes)
{
    MPI_Request requests[BURST];
    fill(bytes, 0);
    MPI_Barrier(comm);
    if (rank == 0) {
        for (int i = 0; i < BURST; i++)
            MPI_Isend(out, bytes, MPI_BYTE, 1, 0, comm, &requests[i]);
        announce("sent");
        await("received");
        MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 1) {
        await("sent");
        for (int i = 0; i < BURST; i++) {
            MPI_Recv(in, bytes, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
            check_arrival(in, bytes, 0);
        }
        announce("received");
    }
}

static void a_wait_leaves_later_messages_in_the_ring(int bytes, bool probing)
{
    fill(bytes, 0);
    MPI_Barrier(comm);
    if (rank == 0) {
        await("away");
        for (int i = 0; i < SHORT_BURST; i++)
            MPI_Send(out, bytes, MPI_BYTE, 1, i, comm);
        announce("sent");
        await("received");
    } else if (rank == 1) {
        announce("away");
        await("sent");
        int found = true;
        if (probing) /* which takes them all */
            MPI_Iprobe(0, SHORT_BURST - 1, comm, &found, MPI_STATUS_IGNORE);
        CHECK(found);
        for (int i = 0; i < SHORT_BURST; i++) {
            MPI_Recv(in, bytes, MPI_BYTE, 0, i, comm, MPI_STATUS_IGNORE);
            check_arrival(in, bytes, 0);
            CHECK_EQ(counter("p2p_unexpected_messages"), probing ? SHORT_BURST - 1 - i : 0);
        }
        announce("received");
    }
}

int main(void)
{
    out = allocate(LONGEST, 1);
    in = allocate(LONGEST, 1);
    for (int turn = 0; turn < SESSIONS; turn++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "long", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        tiny_messages_keep_their_order(test_seed() + turn);
        any_mix_of_sizes_and_waits_delivers(test_seed() + turn);
        a_stream_laps_its_ring(test_seed() + turn);
        for (int bytes = 9 * KIB - 1; bytes < LONGEST; bytes = 3 * bytes + 1)
            every_alignment_delivers(bytes);
        for (int way = 0; way < 4 && size == 2; way++)
            a_wait_leaves_later_messages_in_the_ring(way < 2 ? 8 : KIB, way % 2);
        for (int bytes = 40 * KIB; bytes <= LONGEST && opal_registry_ops(OPAL_SMSC); bytes *= 3)
            a_receiver_finishes_while_the_sender_is_away(bytes);
        MPI_Group_free(&group);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    }
    free(out);
    free(in);
    return 0;
}

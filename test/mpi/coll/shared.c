/* The path through shared memory: its results, and when a communicator gets it. Over a transport
 * that shares no memory, the same calls must work and no segment may appear. */
/* test: ranks=2,3,8,11 SONDE_MCA_coll_shared_after=40 SONDE_MCA_coll_shared_segments=3 */
/* test: ranks=3 SONDE_MCA_coll_shared_after=40 SONDE_MCA_coll_shared_segments=3
 * SONDE_MCA_coll_shared_block_limit=1M SONDE_MCA_wait_sleep_after=0 */
/* test: ranks=17,70 SONDE_MCA_coll_shared_after=40 SONDE_MCA_coll_shared_segments=3 slow
 * timeout=600 */
#include <math.h>

#include "trial.h"

enum { AFTER = 40, POOL = 3 }; /* as set above */

static int rank, size;
static bool shares_memory;

static long long counter(const char *name, int class)
{
    int index, count;
    unsigned long long value;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    CHECK_EQ(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    CHECK_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    MPI_T_pvar_session_free(&session);
    return value;
}

static long long segments(void)
{
    return counter("coll_shared_segments", MPI_T_PVAR_CLASS_LEVEL);
}

static void make_busy(MPI_Comm comm, int calls)
{
    for (int i = 0; i < calls; i++) {
        int sum = i;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQ(sum, i * size);
    }
}

static MPI_Comm new_comm(int calls)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    make_busy(comm, calls);
    return comm;
}

static void only_busy_communicators_get_segments_from_a_bounded_pool(void)
{
    MPI_Comm quiet = new_comm(AFTER / 2), busy[POOL + 1];
    CHECK_EQ(segments(), 0);
    for (int i = 0; i < LENGTH(busy); i++) {
        busy[i] = new_comm(AFTER + 2);
        CHECK_EQ(segments(), shares_memory * (i < POOL ? i + 1 : POOL));
    }
    /* One member with no room keeps all from it, and a later try succeeds. */
    if (rank > 0)
        MPI_Comm_free(&busy[0]);
    MPI_Comm refused = new_comm(AFTER + 2);
    CHECK_EQ(segments(), shares_memory * (POOL - (rank > 0)));
    if (rank == 0)
        MPI_Comm_free(&busy[0]);
    make_busy(refused, 300);
    CHECK_EQ(segments(), shares_memory * POOL);

    for (int i = 1; i < LENGTH(busy); i++)
        MPI_Comm_free(&busy[i]);
    MPI_Comm_free(&refused);
    MPI_Comm_free(&quiet);
    CHECK_EQ(segments(), 0);
}

static void results_match_the_reference(MPI_Comm comm)
{
    static const int sizes[] = {0, 2, 4, 14, 16, 510, 514, 4096, 16384, 16386, 50002};
    static const kind kinds[] = {ALLREDUCE, ALLGATHER, ALLREDUCE, ALLTOALL, ALLREDUCE, ALLREDUCE};
    team team = team_of(comm, false);
    uint64_t state = test_seed() * 100 + size;
    for (int i = 0; i < LENGTH(sizes) * LENGTH(kinds); i++) {
        trial t = random_trial(&team, &state, 0);
        t.kind = kinds[i % LENGTH(kinds)];
        t.form = BLOCKING;
        t.words = sizes[i / LENGTH(kinds)];
        if (t.kind == ALLREDUCE || t.words * size < 200000)
            run_trial(t);
    }
}

/* Whatever the path, the size, the form and the root. */
static void sums_round_alike(MPI_Comm busy)
{
    enum { LONG = 20000 };
    static const int counts[] = {1, 100, 1000, LONG};
    static double terms[LONG], first[LONG], again[LONG];
    uint64_t state = test_seed() + rank;
    for (int i = 0; i < LONG; i++)
        terms[i] = ldexp(random_below(&state, 1LL << 53) - (1LL << 52), random_below(&state, 8));
    MPI_Comm fresh = new_comm(0);
    MPI_Allreduce(terms, first, LONG, MPI_DOUBLE, MPI_SUM, fresh);
    MPI_Bcast(first, LONG, MPI_DOUBLE, 0, fresh);
    for (int i = 0; i < 3 * LENGTH(counts); i++) {
        int count = counts[i / 3], root = i % size;
        memset(again, 0, sizeof again);
        if (i % 3 == 2)
            MPI_Reduce(terms, again, count, MPI_DOUBLE, MPI_SUM, root, fresh);
        else
            MPI_Allreduce(terms, again, count, MPI_DOUBLE, MPI_SUM, i % 3 ? busy : fresh);
        for (int k = 0; k < count && (i % 3 != 2 || rank == root); k++)
            CHECK(first[k] == again[k]);
    }
    MPI_Comm_free(&fresh);
}

static void a_barrier_waits_for_a_late_rank_and_drives_messages(MPI_Comm comm)
{
    static int message[100000];
    MPI_Request request = MPI_REQUEST_NULL;
    double entered = 0;
    if (rank == 0)
        MPI_Irecv(message, LENGTH(message), MPI_INT, size - 1, 0, comm, &request);
    if (rank == size - 1) {
        usleep(30000); /* long enough for the others to fall asleep */
        MPI_Ssend(message, LENGTH(message), MPI_INT, 0, 0, comm);
        entered = MPI_Wtime();
    }
    MPI_Barrier(comm);
    double left = MPI_Wtime();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(&entered, 1, MPI_DOUBLE, size - 1, comm);
    CHECK(left >= entered);
}

/* Rank 0 always comes last, so it never waits, and makes no other call. */
static void a_rank_that_never_waits_advances_its_other_work(MPI_Comm comm)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, comm, &request);
    MPI_Barrier(comm);
    if (rank == 1)
        MPI_Issend(NULL, 0, MPI_INT, 0, 0, comm, &request);
    for (int turn = 0, done = false; !done; turn++) {
        CHECK(turn < 50);
        done = true;
        if (rank == 0)
            usleep(20000);
        else
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_LAND, comm);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void unequal_sizes_are_an_error_and_do_no_harm(MPI_Comm comm)
{
    int in[20] = {0}, out[20];
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int error = MPI_Allreduce(in, out, rank == 1 ? 1 : 20, MPI_INT, MPI_SUM, comm);
    if (rank == 1)
        CHECK_CLASS(error, MPI_ERR_TRUNCATE);
    make_busy(comm, 3);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *transports = getenv("SONDE_MCA_transport");
    shares_memory = !transports || strncmp(transports, "shm", 3) == 0;
    open_trials();

    only_busy_communicators_get_segments_from_a_bounded_pool();
    MPI_Comm comm = new_comm(AFTER + 2);
    CHECK_EQ(segments(), shares_memory);
    results_match_the_reference(comm);
    sums_round_alike(comm);
    a_barrier_waits_for_a_late_rank_and_drives_messages(comm);
    a_rank_that_never_waits_advances_its_other_work(comm);
    unequal_sizes_are_an_error_and_do_no_harm(comm);
    MPI_Comm_free(&comm);

    close_trials();
    MPI_T_finalize();
    return MPI_Finalize();
}

/* Mailboxes in shared memory: their results, and what they cost. Over a transport that shares no
 * memory, the same calls must work and no segment may appear. */
/* test: ranks=2,3,8,11 */
/* test: ranks=3 SONDE_MCA_wait_sleep_after=0 */
/* test: ranks=5 SONDE_MCA_comm_prefetch_limit=0 SONDE_MCA_wait_sleep_after=0 */
/* test: ranks=17,70 slow timeout=600 */
#include "trial.h"

static int rank, size;
static bool shares_memory;

static MPI_T_pvar_session session;
static MPI_T_pvar_handle mapped_segments, passed_messages;

static MPI_T_pvar_handle open_counter(const char *name, int class)
{
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK_EQ(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    return handle;
}

static long long value_of(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    CHECK_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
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

static void every_communicator_uses_them_from_its_first_call_with_no_more_memory(void)
{
    MPI_Comm comms[40];
    make_busy(MPI_COMM_WORLD, 1);
    long long mapped = value_of(mapped_segments);
    CHECK(mapped <= 1 + 2 * 7 + 1); /* our own, and those of two tiers */
    for (int i = 0; i < LENGTH(comms); i++) {
        comms[i] = new_comm(0);
        long long before = value_of(passed_messages);
        make_busy(comms[i], 1);
        CHECK_EQ(value_of(passed_messages) > before, shares_memory);
    }
    CHECK_EQ(value_of(mapped_segments), mapped);
    CHECK(shares_memory || mapped == 0);
    for (int i = 0; i < LENGTH(comms); i++)
        MPI_Comm_free(&comms[i]);
}

/* Rank 0 starts them all before the others start any, which takes more than its pool. */
static void a_full_pool_holds_nothing_up(MPI_Comm comm)
{
    enum { MANY = 80, ITEMS = 9000 };
    static int data[MANY][ITEMS];
    MPI_Request requests[MANY];
    if (rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    for (int i = 0; i < MANY; i++) {
        data[i][0] = data[i][ITEMS - 1] = rank ? -1 : i;
        MPI_Ibcast(data[i], ITEMS, MPI_INT, 0, comm, &requests[i]);
    }
    for (int other = 1; rank == 0 && other < size; other++)
        MPI_Send(NULL, 0, MPI_INT, other, 0, comm);
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MANY; i++)
        CHECK(data[i][0] == i && data[i][ITEMS - 1] == i);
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
    MPI_T_pvar_session_create(&session);
    mapped_segments = open_counter("coll_shared_segments", MPI_T_PVAR_CLASS_LEVEL);
    passed_messages = open_counter("coll_shared_meetings", MPI_T_PVAR_CLASS_COUNTER);

    every_communicator_uses_them_from_its_first_call_with_no_more_memory();
    MPI_Comm comm = new_comm(0);
    a_full_pool_holds_nothing_up(comm);
    results_match_the_reference(comm);
    a_barrier_waits_for_a_late_rank_and_drives_messages(comm);
    a_rank_that_never_waits_advances_its_other_work(comm);
    unequal_sizes_are_an_error_and_do_no_harm(comm);
    MPI_Comm_free(&comm);

    close_trials();
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return MPI_Finalize();
}

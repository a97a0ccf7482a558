/* Sessions that come and go after MPI_Finalize leave nothing behind. The argument is the number of
 * rounds. */
/* test: ranks=0 args=1000 timeout=300 */
/* test: ranks=3 args=30 */
/* test: ranks=2,5 args=1000 timeout=600 slow */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>

#include "exchange.h"

enum { THREADS = 3, WARM_UP = 50 };

typedef struct usage {
    int descriptors, mappings, plugins;
    int64_t heap;
} usage;

static int rounds;

static usage measure(void)
{
    usage now = {0};
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    while (readdir(folder))
        now.descriptors++;
    closedir(folder);

    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        now.mappings += strchr(line, '/') != NULL; /* files and shared memory */
        /* libpmix cannot be initialised twice, so under its launchers that one plugin stays. */
        bool resident = getenv("PMIX_RANK") && strstr(line, "/mca_pm_pmix.");
        now.plugins += strstr(line, "/mca_") && !resident;
    }
    fclose(maps);
    struct mallinfo2 heap = mallinfo2();
    now.heap = (int64_t)(heap.uordblks + heap.hblkhd);
    return now;
}

static void plain_round(int round)
{
    MPI_Session session = open_session(MPI_INFO_NULL);
    exchange(session, "plain", round);
    CHECK(round > 0 || measure().plugins > 0);
    MPI_Session_finalize(&session);
}

static void nested_round(int round)
{
    MPI_Session sessions[2] = {open_session(MPI_INFO_NULL), open_session(MPI_INFO_NULL)};
    int first = round % 2;
    exchange(sessions[first], "both", round);
    MPI_Session_finalize(&sessions[first]);
    exchange(sessions[!first], "left", round);
    MPI_Session_finalize(&sessions[!first]);
}

static void use_window_and_file(MPI_Comm comm, int round)
{
    MPI_Win win;
    int *cell;
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, comm, &cell, &win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(&round, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_REPLACE, win);
    MPI_Win_fence(0, win);
    int rank;
    MPI_Comm_rank(comm, &rank);
    CHECK(rank > 0 || *cell == round);
    MPI_Win_free(&win);

    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQ(MPI_File_open(comm, "cycle", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    CHECK_EQ(MPI_File_write_ordered(file, &round, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_File_close(&file);
}

/* Uses more chapters, leaves the session to clear up, and frees a group after it has ended. */
static void untidy_round(int round)
{
    MPI_Session session = open_session(MPI_INFO_NULL);
    MPI_Comm comm = comm_of(session, "mpi://WORLD", "untidy", MPI_INFO_NULL), node;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    int rank, size, received;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Bsend(&round, 1, MPI_INT, (rank + 1) % size, 0, comm);
    MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQ(received, round);
    use_window_and_file(comm, round);
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    MPI_Session_finalize(&session);
    session = open_session(MPI_INFO_NULL);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void rounds_leave_nothing(void (*run)(int round))
{
    for (int round = 0; round < WARM_UP; round++)
        run(round);
    usage before = measure();
    for (int round = 0; round < rounds; round++)
        run(round);
    usage after = measure();
    CHECK_EQ(before.plugins + after.plugins, 0);
    CHECK_EQ(after.descriptors, before.descriptors);
    CHECK_EQ(after.mappings, before.mappings);
    /* The allocator's caches count as used. The smallest leak in 1,000 rounds is twice this. */
    CHECK(after.heap - before.heap < 16000);
}

static void *cycle_in_thread(void *tag)
{
    for (int round = 0; round < rounds / THREADS; round++) {
        MPI_Session session = open_session(MPI_INFO_NULL);
        if (round % 2)
            exchange(session, tag, round);
        MPI_Session_finalize(&session);
    }
    return NULL;
}

static void threads_open_and_close_at_once(void)
{
    char tags[THREADS][2] = {"a", "b", "c"};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, cycle_in_thread, tags[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK_EQ(measure().plugins, 0);
}

int main(int argc, char **argv)
{
    rounds = (int)strtol(argv[1], NULL, 10);
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    rounds_leave_nothing(plain_round);
    rounds_leave_nothing(nested_round);
    rounds_leave_nothing(untidy_round);
    threads_open_and_close_at_once();
    rounds_leave_nothing(plain_round);
}

/* The progress thread starts only for outstanding work, takes no signal, and ends with MPI. */
/* test: ranks=2 SONDE_MCA_transport=shm */
#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>

#include "mpi/p2p/outside.h"
#include "mpi/p2p/payload.h"

enum { BYTES = 1 << 20 };

static int rank;
static char data[BYTES];

/* Returns the number after a name in the status of the progress thread, or -1 if there is none. */
static long long thread_status(const char *name, int base)
{
    long long found = -1;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], text[4096] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        FILE *file = fopen(path, "r");
        if (!file)
            continue;
        if (fread(text, 1, sizeof text - 1, file) && strstr(text, "sonde-progress"))
            found = (long long)strtoull(strstr(text, name) + strlen(name), NULL, base) & INT64_MAX;
        fclose(file);
    }
    closedir(tasks);
    return found;
}

static long long sleeps(void)
{
    return thread_status("\nvoluntary_ctxt_switches:", 10);
}

/* A sender that ran far ahead of its receiver would leave buffered messages outstanding. */
static void blocking_calls_start_none(void)
{
    for (int bytes = 1; bytes <= BYTES; bytes *= 4) {
        for (int i = 0; i < 1 + 2000 / bytes; i++)
            if (rank == i % 2)
                MPI_Send(data, bytes, MPI_BYTE, !rank, 0, WORLD);
            else
                MPI_Recv(data, bytes, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Bcast(data, bytes, MPI_BYTE, 0, WORLD);
    }
    CHECK_EQ(sleeps(), -1);
}

static void it_sleeps_while_nothing_arrives(void)
{
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(data, BYTES, MPI_BYTE, 1, 0, WORLD);
    usleep(200 * 1000);
    long long before = sleeps();
    usleep(500 * 1000);
    CHECK(before >= 0 && sleeps() - before < 20);
    long long blocked = thread_status("SigBlk:", 16);
    CHECK(blocked >> (SIGINT - 1) & blocked >> (SIGUSR1 - 1) & blocked >> (SIGALRM - 1) & 1);
}

/* Once the window is gone, the thread has nothing to wake for. */
static void a_window_has_it_unless_it_is_mapped(void)
{
    MPI_Win win;
    void *base;
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, &base, &win);
    CHECK_EQ(sleeps(), -1);
    MPI_Win_free(&win);
    MPI_Win_create(data, BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    CHECK(sleeps() >= 0);
    MPI_Win_free(&win);
    usleep(200 * 1000);
    long long before = sleeps();
    usleep(300 * 1000);
    CHECK_EQ(sleeps(), before);
}

static void a_forked_child_may_finalise(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(MPI_Finalize());
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    blocking_calls_start_none();
    a_window_has_it_unless_it_is_mapped();
    if (rank == 0) {
        it_sleeps_while_nothing_arrives();
        a_forked_child_may_finalise();
        give_sign();
    } else {
        compute_until_sign();
        MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    while (sleeps() >= 0) /* the kernel lists a thread for a moment after the join */
        usleep(1000);
    return 0;
}

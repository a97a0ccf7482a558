/* Rank 2 dies, and rank 1 ends a window, a file or a communicator long before rank 0 does. It must
 * wait for rank 0. The arguments are the kind of object, and whether the death comes "before" or
 * "during" that call. Each survivor prints "done". */
#include <mpi-ext.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

#include "mpi/dpm/talk.h"

#define WORLD MPI_COMM_WORLD

enum { LATE_US = 120 * 1000 }; /* more than a collective's patience */

static int rank, dies_during;

/* Returns in rank 2 if it is to die in its next call. */
static void stagger(void)
{
    MPIX_Comm_agree(WORLD, &(int){0});
    if (rank == 2 && !dies_during)
        raise(SIGKILL);
    if (rank == 2)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10 * 1000}, NULL);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
        usleep(LATE_US);
    }
}

/* MPI_Wtime has its own origin on each host, while the tests' hosts share one kernel. */
static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void check_rank_1_left_after(double moment)
{
    double left = now();
    if (rank == 1)
        MPI_Send(&left, 1, MPI_DOUBLE, 0, 0, WORLD);
    else
        CHECK_EQ(MPI_Recv(&left, 1, MPI_DOUBLE, 1, 0, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK(left >= moment);
}

static void end_window(const char *flavour, MPI_Comm comm)
{
    static int memory;
    int *base = &memory, value = 42;
    MPI_Aint place = 0;
    MPI_Win window;
    if (strcmp(flavour, "create") == 0) {
        MPI_Win_create(base, sizeof *base, 1, MPI_INFO_NULL, comm, &window);
    } else if (strcmp(flavour, "allocate") == 0) {
        MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, comm, &base, &window);
    } else if (strcmp(flavour, "shared") == 0) {
        MPI_Win_allocate_shared(sizeof *base, 1, MPI_INFO_NULL, comm, &base, &window);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window);
        MPI_Win_attach(window, base, sizeof *base);
        MPI_Get_address(base, &place);
        MPI_Bcast(&place, 1, MPI_AINT, 1, comm);
    }
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    stagger();
    if (rank == 0) {
        MPI_Put(&value, 1, MPI_INT, 1, place, 1, MPI_INT, window);
        MPI_Win_unlock(1, window);
    }
    double entered = now();
    MPI_Win_free(&window);
    CHECK(window == MPI_WIN_NULL);
    if (rank == 1 && base == &memory)
        CHECK_EQ(memory, value);
    check_rank_1_left_after(entered);
}

/* The rank that dies is the file's first, which would have deleted it. */
static void end_file(MPI_Comm comm)
{
    MPI_File file;
    MPI_Comm reversed;
    MPI_Comm_split(comm, 0, -rank, &reversed);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQ(MPI_File_open(reversed, "file", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    stagger();
    if (rank == 0)
        CHECK_EQ(MPI_File_write_at(file, 0, "late", 4, MPI_CHAR, MPI_STATUS_IGNORE), MPI_SUCCESS);
    double entered = now();
    CHECK_CLASS(MPI_File_close(&file), MPIX_ERR_PROC_FAILED);
    CHECK(file == MPI_FILE_NULL && access("file", F_OK) != 0);
    check_rank_1_left_after(entered);
}

static void end_comm(MPI_Comm comm)
{
    stagger();
    double entered = now();
    MPI_Comm_disconnect(&comm);
    CHECK(comm == MPI_COMM_NULL);
    check_rank_1_left_after(entered);
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    return_errors();
    rank = rank_in(WORLD);
    dies_during = strcmp(argv[2], "during") == 0;
    MPI_Comm_dup(WORLD, &comm);
    if (strcmp(argv[1], "file") == 0)
        end_file(comm);
    else if (strcmp(argv[1], "comm") == 0)
        end_comm(comm);
    else
        end_window(argv[1], comm);
    puts("done");
    return MPI_Finalize();
}

/* Rank 2 dies. Rank 1 then frees windows in the middle of their epochs, and that strands nobody.
 * Each survivor prints "done". */
#include <mpi-ext.h>
#include <signal.h>

#include "mpi/dpm/talk.h"

#define WORLD MPI_COMM_WORLD

enum { LOCKED, FENCED, UNPOSTED, UNSTARTED, FORGOTTEN, WINDOWS };

static MPI_Win windows[WINDOWS];
static int memory[WINDOWS];

static void free_window(int which)
{
    CHECK_EQ(MPI_Win_free(&windows[which]), MPI_SUCCESS);
    CHECK(windows[which] == MPI_WIN_NULL);
}

static void give_up(void)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, MPI_MODE_NOCHECK, windows[LOCKED]);
    MPI_Put(&(int){5}, 1, MPI_INT, 0, 0, 1, MPI_INT, windows[LOCKED]);
    MPI_Put(&(int){6}, 1, MPI_INT, 0, 0, 1, MPI_INT, windows[FENCED]);
    for (int which = 0; which < WINDOWS; which++)
        free_window(which);
}

/* It finalises without freeing the last window. */
static void go_on(void)
{
    MPI_Group world, other;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){1}, &other);
    free_window(LOCKED);
    free_window(FENCED);
    CHECK(memory[LOCKED] == 5 && memory[FENCED] == 6);
    CHECK_CLASS(MPI_Win_start(other, 0, windows[UNPOSTED]), MPIX_ERR_PROC_FAILED);
    free_window(UNPOSTED);
    MPI_Win_post(other, 0, windows[UNSTARTED]);
    CHECK_CLASS(MPI_Win_wait(windows[UNSTARTED]), MPIX_ERR_PROC_FAILED);
    free_window(UNSTARTED);
    MPI_Group_free(&other);
    MPI_Group_free(&world);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    return_errors();
    for (int which = 0; which < WINDOWS; which++) {
        MPI_Win_create(&memory[which], sizeof(int), 1, MPI_INFO_NULL, WORLD, &windows[which]);
        MPI_Win_set_errhandler(windows[which], MPI_ERRORS_RETURN);
    }
    MPI_Win_fence(0, windows[FENCED]);
    MPIX_Comm_agree(WORLD, &(int){0});
    if (rank_in(WORLD) == 2)
        raise(SIGKILL);
    MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank_in(WORLD) == 1)
        give_up();
    else
        go_on();
    puts("done");
    return MPI_Finalize();
}

/* Rank 1 dies as soon as it has made a communicator, in the way that the argument names. The call
 * succeeds in the others all the same, although one of them is held up inside it for a long time.
 * The next one fails. Each survivor prints "done". */
#include <mpi-ext.h>
#include <mpi.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { VICTIM = 1, MILLISECOND = 1000 };

static int construct(const char *how, MPI_Comm *comm)
{
    int size;
    MPI_Request request;
    MPI_Comm_size(WORLD, &size);
    if (strcmp(how, "dup") == 0)
        return MPI_Comm_dup(WORLD, comm);
    if (strcmp(how, "split") == 0)
        return MPI_Comm_split(WORLD, 0, 0, comm);
    if (strcmp(how, "cart") == 0)
        return MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, comm);
    CHECK_EQ(MPI_Comm_idup(WORLD, comm, &request), MPI_SUCCESS);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void stall(int signal)
{
    poll(NULL, 0, 200);
}

int main(int argc, char **argv)
{
    int rank, flag = 1;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_EQ(construct(argv[1], &comm), MPI_SUCCESS); /* so that the links exist */
    MPI_Comm_free(&comm);
    MPI_Barrier(WORLD);

    /* The slow rank enters first, says that it is there, and stalls before it passes anything on.
     */
    if (rank == atoi(argv[2])) {
        signal(SIGALRM, stall);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10L * MILLISECOND}, NULL);
    } else {
        usleep(30 * MILLISECOND);
    }
    CHECK_EQ(construct(argv[1], &comm), MPI_SUCCESS);
    if (rank == VICTIM)
        raise(SIGKILL);
    MPI_Comm_free(&comm);
    CHECK_CLASS(construct(argv[1], &comm), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_agree(WORLD, &flag);
    puts("done");
    return MPI_Finalize();
}

/* Rank 1 dies after its sends have completed. Rank 0 is stopped meanwhile, and so hears of the
 * death with all of them unread. It gets each, whether its receive was posted or not, and prints
 * "done". */
#include <mpi-ext.h>
#include <signal.h>

#include "mpi/dpm/talk.h"

#define WORLD MPI_COMM_WORLD

enum { MESSAGES = 200, POSTED = 150, WORDS = 200 };

static int words[MESSAGES][WORDS];

static void send_and_die(pid_t receiver)
{
    if (fork() == 0) {
        closefrom(0);
        setsid();
        usleep(700 * 1000);
        kill(receiver, SIGCONT);
        _exit(0);
    }
    kill(receiver, SIGSTOP);
    for (int i = 0; i < MESSAGES; i++) {
        words[i][WORDS - 1] = i + 1;
        MPI_Send(words[i], WORDS, MPI_INT, 0, 0, WORLD);
    }
    raise(SIGKILL);
}

int main(void)
{
    MPI_Request requests[MESSAGES];
    int pid = getpid();
    MPI_Init(NULL, NULL);
    return_errors();
    MPI_Barrier(WORLD);
    if (rank_in(WORLD) == 1) {
        MPI_Recv(&pid, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        send_and_die(pid);
    }
    for (int i = 0; i < POSTED; i++)
        MPI_Irecv(words[i], WORDS, MPI_INT, 1, 0, WORLD, &requests[i]);
    MPI_Send(&pid, 1, MPI_INT, 1, 0, WORLD);
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    for (int i = 0; i < MESSAGES; i++) {
        if (i >= POSTED)
            MPI_Irecv(words[i], WORDS, MPI_INT, 1, 0, WORLD, &requests[i]);
        CHECK_EQ(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK_EQ(words[i][WORDS - 1], i + 1);
    }
    puts("done");
    return MPI_Finalize();
}

/* What a singleton's children and their launcher must not do to it. */
/* test: ranks=0 SONDE_MCA_p2p_window=256K */
#include <signal.h>

#include "mpi/dpm/talk.h"

enum { BYTES = 8192, MESSAGES = 256 };

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
    signals++;
}

/* A send ends before its receive only if it had credit. */
static void flood(MPI_Comm parent)
{
    static char message[BYTES];
    MPI_Request requests[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(message, BYTES, MPI_BYTE, 0, 0, parent, &requests[i]);
    MPI_Ssend(NULL, 0, MPI_BYTE, 0, 1, parent); /* so they have all arrived */
    int sent, indices[MESSAGES];
    MPI_Testsome(MESSAGES, requests, &sent, indices, MPI_STATUSES_IGNORE);
    MPI_Send((int[]){sent, getpid()}, 2, MPI_INT, 0, 2, parent);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_disconnect(&parent);
}

static void a_child_keeps_to_its_window(const char *program)
{
    static char message[BYTES];
    int report[2];
    MPI_Comm child;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, child, MPI_STATUS_IGNORE);
    MPI_Recv(report, 2, MPI_INT, 0, 2, child, MPI_STATUS_IGNORE);
    CHECK(report[0] * BYTES <= 256 * 1024);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Recv(message, BYTES, MPI_BYTE, 0, 0, child, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&child);
    while (kill(report[1], 0) == 0)
        usleep(10 * 1000);
}

static void signals_to_the_group_are_the_parents_own(const char *program)
{
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
    CHECK_EQ(getpgrp(), getpid());
    for (int i = 0; i < LENGTH(numbers); i++) {
        signal(numbers[i], count_signal);
        kill(0, numbers[i]);
        while (signals == i)
            usleep(1000);
    }
    a_child_keeps_to_its_window(program); /* the launcher still serves */
    CHECK_EQ(signals, LENGTH(numbers));
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        flood(parent);
    } else {
        a_child_keeps_to_its_window(argv[0]);
        signals_to_the_group_are_the_parents_own(argv[0]);
    }
    return MPI_Finalize();
}

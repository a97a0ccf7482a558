/* Rank 3 dies. For each kind of call, rank 1 does nothing but repeat it until it hears of rank 0's
 * revocation. Then rank 2 dies, and it hears of that too. Each survivor prints "done". */
#include <mpi-ext.h>
#include <signal.h>

#include "mpi/dpm/talk.h"

#define WORLD MPI_COMM_WORLD

enum { DEAD = 3 };
enum { SEND, RECEIVE, WILDCARD, PROBE, IPROBE, TEST, BARRIER, REDUCE, DUP, WINDOW, OPEN, CALLS };

static int attempt(int call, MPI_Comm comm)
{
    int value = 0, flag, error;
    MPI_Request request;
    switch (call) {
    case SEND:
        return MPI_Send(&value, 1, MPI_INT, DEAD, 0, comm);
    case RECEIVE:
        return MPI_Recv(&value, 1, MPI_INT, DEAD, 0, comm, MPI_STATUS_IGNORE);
    case WILDCARD:
        return MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    case PROBE:
        return MPI_Probe(DEAD, 0, comm, MPI_STATUS_IGNORE);
    case IPROBE:
        return MPI_Iprobe(DEAD, 0, comm, &flag, MPI_STATUS_IGNORE);
    case TEST:
        error = MPI_Irecv(&value, 1, MPI_INT, DEAD, 0, comm, &request);
        return error ? error : MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    case BARRIER:
        return MPI_Barrier(comm);
    case REDUCE:
        return MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
    case DUP:
        return MPI_Comm_dup(comm, &(MPI_Comm){0});
    case WINDOW:
        return MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &(MPI_Win){0});
    default:
        return MPI_File_open(comm, "file", MPI_MODE_RDONLY, MPI_INFO_NULL, &(MPI_File){0});
    }
}

static void retry_until_revoked(int call, MPI_Comm comm)
{
    CHECK_CLASS(attempt(call, comm), MPIX_ERR_PROC_FAILED);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    for (double end = MPI_Wtime() + 20; attempt(call, comm) != MPIX_ERR_REVOKED;)
        CHECK(MPI_Wtime() < end);
}

/* It makes no query, as that would run progress. A failed eager send shows what it knows. */
static void retry_until_second_death(MPI_Comm revoked)
{
    MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
    for (int i = 0; i < 300; i++) {
        CHECK_CLASS(MPI_Barrier(revoked), MPIX_ERR_REVOKED);
        usleep(1000);
    }
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD), MPIX_ERR_PROC_FAILED);
}

int main(void)
{
    MPI_Comm comms[CALLS];
    MPI_Init(NULL, NULL);
    return_errors();
    int rank = rank_in(WORLD);
    for (int call = 0; call < CALLS; call++)
        MPI_Comm_dup(WORLD, &comms[call]);
    MPIX_Comm_agree(WORLD, &(int){0});
    if (rank != DEAD)
        MPI_Recv(NULL, 0, MPI_INT, rank == 2 ? 1 : DEAD, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank >= 2)
        raise(SIGKILL);
    for (int call = 0; call < CALLS; call++) {
        if (rank == 1) {
            retry_until_revoked(call, comms[call]);
        } else {
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
            MPIX_Comm_revoke(comms[call]);
        }
    }
    if (rank == 1)
        retry_until_second_death(comms[0]);
    puts("done");
    return MPI_Finalize();
}

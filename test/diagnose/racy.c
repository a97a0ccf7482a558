/* Rank 0 takes the others' messages in every way that is a race, and prints what it has seen. The
 * senders' timing differs from run to run. The command line may name a change to the program. */
#include <mpi.h>
#include <signal.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { WAYS = 14, MOST_SENDERS = 16, UNSENT = 99 };

static int senders, values[MOST_SENDERS];
static const char *change = "";

static void take_wildcard(int way)
{
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    int flag = 0, misses = -1;
    if (way == 0) {
        MPI_Recv(values, 1, MPI_INT, MPI_ANY_SOURCE, way, WORLD, MPI_STATUS_IGNORE);
    } else if (way == 1) {
        MPI_Irecv(values, 1, MPI_INT, MPI_ANY_SOURCE, way, WORLD, &request);
        for (; !flag; misses++)
            MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    } else if (way == 2) {
        for (; !flag; misses++)
            MPI_Iprobe(MPI_ANY_SOURCE, way, WORLD, &flag, &status);
        MPI_Recv(values, 1, MPI_INT, status.MPI_SOURCE, way, WORLD, MPI_STATUS_IGNORE);
    } else if (way == 3) {
        if (!strcmp(change, "call"))
            MPI_Mprobe(MPI_ANY_SOURCE, way, WORLD, &message, &status); /* @other_call */
        MPI_Probe(MPI_ANY_SOURCE, way, WORLD, &status);
        MPI_Recv(values, 1, MPI_INT, status.MPI_SOURCE, way, WORLD, MPI_STATUS_IGNORE);
    } else if (way == 4) {
        for (; !flag; misses++)
            MPI_Improbe(MPI_ANY_SOURCE, way, WORLD, &flag, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(values, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    } else if (way == 5) {
        MPI_Isendrecv_replace(values, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_ANY_SOURCE, way, WORLD,
                              &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (way == 6) {
        static MPI_Request persistent = MPI_REQUEST_NULL;
        static int uses;
        if (persistent == MPI_REQUEST_NULL)
            MPI_Recv_init(values, 1, MPI_INT, MPI_ANY_SOURCE, way, WORLD, &persistent);
        MPI_Start(&persistent);
        MPI_Wait(&persistent, MPI_STATUS_IGNORE);
        if (++uses == senders)
            MPI_Request_free(&persistent);
    } else {
        for (flag = 1; flag; misses++) {
            MPI_Irecv(values, 1, MPI_INT, MPI_ANY_SOURCE, way, WORLD, &request);
            usleep(50);
            MPI_Iprobe(1, UNSENT, WORLD, &flag, MPI_STATUS_IGNORE);
            MPI_Cancel(&request);
            MPI_Wait(&request, &status);
            MPI_Test_cancelled(&status, &flag);
        }
    }
    printf(" %d/%d", values[0], misses);
}

static void take_from_each(int way)
{
    MPI_Request requests[MOST_SENDERS];
    for (int i = 0; i < senders; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, i + 1, way, WORLD, &requests[i]);
    int calls = 0;
    for (int left = senders; left > 0; calls++) {
        int count = 1, indices[MOST_SENDERS] = {0};
        if (way == 8) {
            MPI_Waitany(senders, requests, indices, MPI_STATUS_IGNORE);
        } else if (way == 9) {
            MPI_Testany(senders, requests, indices, &count, MPI_STATUS_IGNORE); /* @testany */
        } else if (way == 10) {
            MPI_Waitsome(senders, requests, &count, indices, MPI_STATUSES_IGNORE);
        } else if (way == 11) {
            MPI_Testsome(senders, requests, &count, indices, MPI_STATUSES_IGNORE);
        } else if (way == 12) {
            MPI_Request_get_status_any(senders, requests, indices, &count, MPI_STATUS_IGNORE);
            if (count)
                MPI_Wait(&requests[indices[0]], MPI_STATUS_IGNORE);
        } else {
            MPI_Testall(senders, requests, &count, MPI_STATUSES_IGNORE);
            left = count ? 0 : left;
            continue;
        }
        for (int i = 0; i < count; i++, left--) {
            CHECK(requests[indices[i]] == MPI_REQUEST_NULL);
            CHECK_EQ(values[indices[i]], indices[i] + 1);
            printf(" %d", indices[i]);
        }
    }
    printf(" in %d", calls);
}

int main(int count, char **arguments)
{
    int rank;
    change = count > 1 ? arguments[1] : "";
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &senders);
    senders--;
    srand(getpid());
    for (int way = 0; way < WAYS; way++) {
        MPI_Barrier(WORLD);
        if (rank > 0) {
            usleep(rand() % 500);
            if (way != 9 || strcmp(change, "silence") != 0)
                MPI_Send(&rank, 1, MPI_INT, 0, way, WORLD);
            continue;
        }
        for (int i = 0; way < 8 && i < senders; i++)
            take_wildcard(way);
        if (way >= 8)
            take_from_each(way);
        puts("");
        fflush(stdout);
        if (way == 8 && !strcmp(change, "kill"))
            raise(SIGKILL);
    }
    MPI_Finalize();
    return 0;
}

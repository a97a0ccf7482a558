/* Ranks from 2 on die in turn while they copy a message for rank 0, after they have sent it some
 * whole ones. There are more of them than rank 0 has rings, or cells for long packets. Rank 0 gets
 * the whole messages, no other, and then all that rank 1 sends. The arguments are the number of
 * whole messages and the length of all. */
#include <mpi-ext.h>
#include <signal.h>
#include <sys/mman.h>

#include "mpi/dpm/talk.h"

#define WORLD MPI_COMM_WORLD

enum { LONGEST = 30000, AFTERWARDS = 200 };

static char data[LONGEST];

static void die(int number)
{
    raise(SIGKILL);
}

static void send_many(int count, int bytes)
{
    for (int i = 0; i < count; i++) {
        memset(data, i, bytes);
        CHECK_EQ(MPI_Send(data, bytes, MPI_BYTE, 0, 0, WORLD), MPI_SUCCESS);
    }
}

static void receive_many(int from, int count, int bytes)
{
    for (int i = 0; i < count; i++) {
        CHECK_EQ(MPI_Recv(data, bytes, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK(data[0] == (char)i && data[bytes - 1] == (char)i);
    }
}

int main(int count, char **arguments)
{
    CHECK_EQ(count, 3);
    int whole = (int)strtol(arguments[1], NULL, 10), bytes = (int)strtol(arguments[2], NULL, 10);
    MPI_Init(NULL, NULL);
    return_errors();
    if (rank_in(WORLD) == 0) {
        for (int victim = 2; victim < size_of(WORLD); victim++) {
            MPI_Send(NULL, 0, MPI_BYTE, victim, 0, WORLD);
            receive_many(victim, whole, bytes);
            CHECK_CLASS(MPI_Recv(data, bytes, MPI_BYTE, victim, 0, WORLD, MPI_STATUS_IGNORE),
                        MPIX_ERR_PROC_FAILED);
        }
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
        receive_many(1, AFTERWARDS, LONGEST);
        puts("done");
        return MPI_Finalize();
    }
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank_in(WORLD) == 1) {
        send_many(AFTERWARDS, LONGEST);
        return MPI_Finalize();
    }
    send_many(whole, bytes);
    signal(SIGSEGV, die);
    void *unreadable = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Send(unreadable, bytes, MPI_BYTE, 0, 0, WORLD);
    return 1;
}

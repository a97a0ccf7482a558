/* Many peers share a rank's segment. With `hidden`, they may not open it through /proc. */
/* test: ranks=12 SONDE_MCA_transport_shm_ring_size=32K */
/* test: ranks=4 SONDE_MCA_wait_sleep_after=0 SONDE_MCA_transport_shm_ring_size=32K */
/* test: ranks=4 args=hidden */
#include <linux/capability.h>
#include <mpi.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { LONGEST = 40000, MOST_RANKS = 12, PHASES = 40, BURST = 3000, HOT = 100, FIRST = 20 };

static int rank, size;
static int data[LONGEST / sizeof(int)];

/* Both work without MPI. */
static void announce(const char *news)
{
    CHECK(fclose(fopen(news, "w")) == 0);
}

static void await(const char *news)
{
    while (access(news, F_OK) != 0)
        usleep(1000);
}

static void hide_from_peers(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    CHECK(syscall(SYS_capget, &header, sets) == 0);
    sets[0].effective &= ~CAP_TO_MASK(CAP_SYS_PTRACE);
    CHECK(syscall(SYS_capset, &header, sets) == 0);
    CHECK(prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0);
}

/* Rank 0 is away while rank 1 sends, and rank 1 while rank 0 receives. */
static void first_messages_need_neither_rank_to_wait_for_the_other(void)
{
    if (rank == 1) {
        MPI_Request request;
        MPI_Status status;
        int cancelled;
        await("away");
        for (int i = 0; i < FIRST; i++)
            MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
        MPI_Issend(data, 1, MPI_INT, 0, 0, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
        announce("sent");
        await("received");
    } else if (rank == 0) {
        announce("away");
        await("sent");
        for (int i = 0; i < FIRST; i++) {
            MPI_Recv(data, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(data[0], i);
        }
        announce("received");
    }
    MPI_Barrier(WORLD);
}

/* In each phase one rank sends much and the others little, so rings keep changing hands. */
static void order_holds_as_peers_go_hot_and_cold(uint64_t seed)
{
    int next[MOST_RANKS] = {0};
    for (int phase = 0; phase < PHASES; phase++) {
        int busiest = 1 + (int)random_below(&seed, size - 1), total = 0;
        for (int sender = 1; sender < size; sender++) {
            int count = (int)random_below(&seed, sender == busiest ? BURST : 40);
            total += count;
            for (int i = 0; rank == sender && i < count; i++) {
                uint64_t own_seed = seed + i;
                int ints =
                    1 + (int)random_below(&own_seed, i % 16 ? 8 : LENGTH(data) >> i / 16 % 8);
                data[0] = data[ints - 1] = next[rank]++;
                MPI_Send(data, ints, MPI_INT, 0, phase, WORLD);
            }
        }
        for (int i = 0; rank == 0 && i < total; i++) {
            MPI_Status status;
            int ints;
            MPI_Recv(data, LENGTH(data), MPI_INT, MPI_ANY_SOURCE, phase, WORLD, &status);
            MPI_Get_count(&status, MPI_INT, &ints);
            CHECK_EQ(data[0], next[status.MPI_SOURCE]++);
            CHECK_EQ(data[ints - 1], data[0]);
        }
    }
    MPI_Barrier(WORLD);
}

static int *unreadable;
static char stopped[32], resumed[32];

static void stop_for_a_while(int number)
{
    announce(stopped);
    await(resumed);
    mprotect(unreadable, LONGEST, PROT_READ);
}

/* Rank 1 stops while it copies a message, which follows `before` others. */
static void a_stopped_writer_holds_up_no_other(int before, int ints)
{
    snprintf(stopped, sizeof stopped, "stopped-%d-%d", before, ints);
    snprintf(resumed, sizeof resumed, "resumed-%d-%d", before, ints);
    if (rank == 1) {
        for (int i = 0; i < before; i++)
            MPI_Send(data, ints, MPI_INT, 0, 0, WORLD);
        unreadable = mmap(NULL, LONGEST, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        unreadable[ints - 1] = -1;
        mprotect(unreadable, LONGEST, PROT_NONE);
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = stop_for_a_while}, NULL);
        MPI_Send(unreadable, ints, MPI_INT, 0, 1, WORLD);
        signal(SIGSEGV, SIG_DFL);
        munmap(unreadable, LONGEST);
    } else if (rank == 2) {
        await(stopped);
        for (int i = 0; i < BURST; i++)
            MPI_Send(data, ints, MPI_INT, 0, 0, WORLD);
    } else if (rank == 0) {
        for (int i = 0; i < before + BURST; i++)
            MPI_Recv(data, ints, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        announce(resumed);
        MPI_Recv(data, ints, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(data[ints - 1], -1);
    }
    MPI_Barrier(WORLD);
}

int main(int count, char **arguments)
{
    if (count > 1)
        hide_from_peers();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(size <= MOST_RANKS);
    first_messages_need_neither_rank_to_wait_for_the_other();
    order_holds_as_peers_go_hot_and_cold(test_seed());
    for (int before = 0; before <= HOT; before += HOT) {
        a_stopped_writer_holds_up_no_other(before, 2);
        a_stopped_writer_holds_up_no_other(before, 2000);
    }
    return MPI_Finalize();
}

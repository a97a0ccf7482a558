/* Floods, very long messages, many ranks, long waits, and a process that forks and remaps. */
/* test: ranks=2 args=flood timeout=300 */
/* test: ranks=2 args=million timeout=300 */
/* test: ranks=2 args=idle */
/* test: ranks=2 args=guest */
/* test: ranks=128 args=crowd timeout=120 */
/* test: ranks=2 args=huge timeout=300 slow */
/* test: ranks=2 args=huge SONDE_MCA_smsc=^cma timeout=300 slow */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "payload.h"

enum { MIB = 1 << 20 };

static int rank, size;

static void a_flood_of_blocking_sends_is_slowed(void)
{
    static char data[20000];
    struct rusage before, after;
    MPI_Barrier(WORLD); /* a fabric's library takes its fixed buffers with the first message */
    getrusage(RUSAGE_SELF, &before);
    for (int bytes = 8; bytes <= (int)sizeof data; bytes *= 50) {
        int count = bytes == 8 ? 400000 : 100 * MIB / bytes, flag;
        for (int i = 0; rank == 0 && i < count; i++)
            MPI_Send(memcpy(data, &i, sizeof i), bytes, MPI_BYTE, 1, 0, WORLD);
        /* The receiver is in MPI, and so takes in all that is sent, but wants something else. */
        for (double end = MPI_Wtime() + 0.3; rank == 1 && MPI_Wtime() < end;)
            MPI_Iprobe(0, 1, WORLD, &flag, MPI_STATUS_IGNORE);
        for (int i = 0; rank == 1 && i < count; i++) {
            MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(memcmp(data, &i, sizeof i) == 0);
        }
    }
    getrusage(RUSAGE_SELF, &after);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* they hoard freed memory */
    CHECK(after.ru_maxrss - before.ru_maxrss < 28 * 1024);
#endif
}

static void a_million_sends_may_precede_the_awaited_one(void)
{
    enum { COUNT = 1000000 };
    int *values = allocate(COUNT, sizeof *values);
    MPI_Request *requests = allocate(COUNT, sizeof *requests);
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) {
        values[i] = rank == 0 ? i : -1;
        if (rank == 0)
            MPI_Isend(&values[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]);
        else
            MPI_Irecv(&values[i], 1, MPI_INT, 0, 0, WORLD, &requests[i]);
    }
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 1, WORLD);
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(values[i], i);
    free(values), free(requests);
}

static void a_rank_that_waits_sleeps(void)
{
    clock_t before = clock();
    if (rank == 0) {
        sleep(2);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    CHECK(clock() - before < 2 * CLOCKS_PER_SEC / 20);
}

static void forking_and_remapping_are_safe(void)
{
    void *place = NULL;
    for (int round = 0; round < 10; round++) {
        unsigned char *data = mmap(place, MIB, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
        CHECK((place = data) != MAP_FAILED);
        MPI_Request request;
        for (int at = 0; rank == 0 && at < MIB; at++)
            data[at] = payload_byte(round, at);
        if (rank == 0)
            MPI_Isend(data, MIB, MPI_BYTE, 1, 0, WORLD, &request);
        else
            MPI_Irecv(data, MIB, MPI_BYTE, 0, 0, WORLD, &request);
        pid_t child = fork();
        if (child == 0)
            _exit(*(char *)memset(data, 0, MIB) + (round % 2 ? MPI_Finalize() : 0));
        CHECK_EQ(system("true"), 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        payload_check(data, round, MIB);
    }
}

static void every_pair_of_many_ranks_talks(void)
{
    int *heard = allocate(size, sizeof *heard);
    MPI_Request *requests = allocate(size, sizeof *requests);
    for (int other = 0; other < size; other++)
        MPI_Irecv(&heard[other], 1, MPI_INT, other, 0, WORLD, &requests[other]);
    for (int shift = 0; shift < size; shift++)
        MPI_Send(&rank, 1, MPI_INT, (rank + shift) % size, 0, WORLD);
    MPI_Waitall(size, requests, MPI_STATUSES_IGNORE);
    for (int other = 0; other < size; other++)
        CHECK_EQ(heard[other], other);
    free(heard), free(requests);
}

static void a_message_over_4_gib_arrives(void)
{
    MPI_Count bytes = (INT64_C(1) << 32) + 12345, count = 0;
    unsigned char *data = allocate(bytes, 1);
    MPI_Status status;
    for (int64_t at = bytes - 1; rank == 0 && at >= 0; at -= MIB - 1)
        data[at] = payload_byte(1, at) | 1;
    if (rank == 0) {
        MPI_Send_c(data, bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Recv_c(data, bytes, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK(count == bytes && count_of(&status, MPI_BYTE) == MPI_UNDEFINED);
    }
    for (int64_t at = bytes - 1; at >= 0; at -= MIB - 1)
        CHECK_EQ(data[at], payload_byte(1, at) | 1);
    free(data);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"flood", a_flood_of_blocking_sends_is_slowed},
        {"million", a_million_sends_may_precede_the_awaited_one},
        {"idle", a_rank_that_waits_sleeps},
        {"guest", forking_and_remapping_are_safe},
        {"crowd", every_pair_of_many_ranks_talks},
        {"huge", a_message_over_4_gib_arrives},
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int chosen = 0;
    while (chosen < LENGTH(cases) && strcmp(cases[chosen].name, argv[1]) != 0)
        chosen++;
    CHECK(chosen < LENGTH(cases));
    cases[chosen].run();
    return MPI_Finalize();
}

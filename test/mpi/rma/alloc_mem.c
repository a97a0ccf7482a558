/* Memory from MPI_Alloc_mem is mapped by the host's other ranks, and is otherwise ordinary. */
/* test: ranks=2 */
/* test: ranks=2 SONDE_MCA_rma_shared_alloc_mem=false */
#include <sys/wait.h>

#include "windows.h"

enum { MIB = 1024 * 1024 };

static bool all_are(const char *bytes, MPI_Aint count, char value)
{
    return count == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, count - 1) == 0);
}

static void blocks_never_overlap(void)
{
    enum { BLOCKS = 64 };
    char *blocks[BLOCKS] = {0};
    MPI_Aint sizes[BLOCKS] = {0};
    uint64_t seed = test_seed();
    for (int step = 0; step < 20 * BLOCKS; step++) {
        int i = (int)random_below(&seed, BLOCKS);
        CHECK(all_are(blocks[i], sizes[i], (char)i));
        MPI_Free_mem(blocks[i]);
        sizes[i] = random_below(&seed, 1 << random_below(&seed, 20));
        MPI_Alloc_mem(sizes[i], MPI_INFO_NULL, &blocks[i]);
        CHECK_EQ((uintptr_t)blocks[i] % 64, 0);
        memset(blocks[i], i, sizes[i]);
    }
    for (int i = 0; i < BLOCKS; i++)
        MPI_Free_mem(blocks[i]);
}

static long shared_kib(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    long kib = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "RssShmem:", strlen("RssShmem:")) == 0)
            kib = strtol(strchr(line, ':') + 1, NULL, 10);
    fclose(status);
    return kib;
}

static void small_blocks_are_given_back(void)
{
    enum { BYTES = 4096, BLOCKS = 192 * MIB / BYTES };
    static char *blocks[BLOCKS];
    long before = shared_kib();
    for (int i = 0; i < BLOCKS; i++) {
        MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &blocks[i]);
        *blocks[i] = (char)i;
    }
    for (int i = 0; i < BLOCKS; i++) {
        CHECK_EQ(*blocks[i], (char)i);
        MPI_Free_mem(blocks[i]);
    }
    CHECK(shared_kib() - before < 144L * 1024);
}

/* Only the last page is touched, so the rest is a hole in the heap. */
static void a_window_over_a_part_is_mapped(MPI_Aint bytes)
{
    char *memory, *theirs;
    MPI_Aint reachable;
    MPI_Win win;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
    memory[bytes - 1] = (char)(rank + 1);
    MPI_Win_create(memory + bytes - 1, 1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_shared_query(win, !rank, &reachable, &(int){0}, &theirs);
    if (getenv("SONDE_MCA_rma_shared_alloc_mem"))
        CHECK_EQ(reachable, 0);
    else if (!getenv("TEST_SPANS_HOSTS") && !getenv("SONDE_MCA_transport"))
        CHECK(reachable == 1 && *theirs == !rank + 1);
    MPI_Win_free(&win);
    MPI_Free_mem(memory);
}

/* Each side changes the memory right after the fork, and the other must not see that. */
static void a_child_gets_its_own_copy(MPI_Aint bytes)
{
    enum { USED = 100 };
    char *memory, sign;
    int to_child[2], status;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
    char *first = memory, *last = memory + bytes - USED;
    memset(first, 'a', USED);
    memset(last, 'a', USED);
    CHECK_EQ(pipe(to_child), 0);
    pid_t child = fork();
    if (child == 0) {
        memset(first, 'c', USED);
        bool kept = read(to_child[0], &sign, 1) == 1 && all_are(last, USED, 'a');
        _exit(!kept);
    }
    memset(last, 'p', USED);
    CHECK_EQ(write(to_child[1], "", 1), 1);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(all_are(first, USED, 'a') && all_are(last, USED, 'p'));
    close(to_child[0]);
    close(to_child[1]);
    MPI_Free_mem(memory);
}

int main(void)
{
    start_mpi();
    for (MPI_Aint bytes = 300; bytes < 100 * MIB; bytes *= 512) {
        a_window_over_a_part_is_mapped(bytes);
        a_child_gets_its_own_copy(bytes);
    }
    if (rank == 0)
        small_blocks_are_given_back();
    blocks_never_overlap();
    MPI_Finalize();
    return 0;
}

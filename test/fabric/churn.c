/* Two ranks swap buffers whose pages come and go, for so many rounds. With a device that pins
 * pages, a stale registration would send old data, or receive into pages that are gone. */
#include "fabric/churn.h"

#include <mpi.h>

#include "opal/util/counter.h"

enum { WORDS = CHURN_BYTES / sizeof(uint64_t), STRIDE = 512 };

static int rank;

static void swap(churner *self, int round, bool fresh)
{
    uint64_t *words = (uint64_t *)self->buffer;
    uint64_t stamp = (uint64_t)round << 32 | (uint64_t)self->index << 24;
    bool sends = (round + rank) % 2;
    for (size_t i = 0; i < WORDS; i += STRIDE)
        words[i] = sends ? stamp + i : 0;
    if (sends)
        MPI_Send(words, WORDS, MPI_UINT64_T, !rank, self->index, MPI_COMM_WORLD);
    else
        MPI_Recv(words, WORDS, MPI_UINT64_T, !rank, self->index, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < WORDS; i += STRIDE)
        CHECK_EQ(words[i], stamp + i);
}

int main(int argc, char **argv)
{
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    churn_in_threads(test_seed() + 100 * rank, (int)strtol(argv[1], NULL, 10), swap);
    MPI_Finalize();
    CHECK(opal_counter_named("rcache_hits", OPAL_COUNTER_TOTAL, "")->value > 0);
}

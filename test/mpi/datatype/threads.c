/* Threads pack, unpack and reduce with one committed type at once, in lengths that give up the
 * lock. */
/* test: ranks=1 */
#include <mpi.h>
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, BLOCKS = 8192, SPAN = 4 * BLOCKS, ROUNDS = 50 };

static int places[BLOCKS];
static MPI_Datatype scattered;

static void *work(void *number)
{
    int *memory = allocate(SPAN, sizeof(int)), *other = allocate(SPAN, sizeof(int));
    int packed[BLOCKS], own = *(int *)number;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < SPAN; i++)
            memory[i] = i + own + round;
        MPI_Pack(memory, 1, scattered, packed, sizeof packed, &(int){0}, MPI_COMM_SELF);
        MPI_Unpack(packed, sizeof packed, &(int){0}, other, 1, scattered, MPI_COMM_SELF);
        MPI_Reduce_local(memory, other, 1, scattered, MPI_SUM);
        for (int i = 0; i < BLOCKS; i++) {
            CHECK_EQ(packed[i], memory[places[i]]);
            CHECK_EQ(other[places[i]], 2LL * packed[i]);
        }
    }
    free(memory);
    free(other);
    return NULL;
}

int main(int argc, char **argv)
{
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    uint64_t seed = test_seed();
    for (int i = 0; i < BLOCKS; i++)
        places[i] = SPAN - 1 - 4 * i - (int)random_below(&seed, 4);
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        CHECK_EQ(pthread_create(&threads[i], NULL, work, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Type_free(&scattered);
    MPI_Finalize();
}

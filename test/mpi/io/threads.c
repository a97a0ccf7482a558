/* Threads and ranks that use files at the same time. */
/* test: ranks=1,3 */
/* test: ranks=3 SONDE_MCA_io_shared_pointer=rank0 */
#include <pthread.h>

#include "files.h"

enum { THREADS = 3, ROUNDS = 40, COUNT = 64 };

static MPI_File files[THREADS];

static void in_threads(void *(*function)(void *))
{
    static int indices[THREADS] = {0, 1, 2};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, function, &indices[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *append_numbers(void *index)
{
    for (int round = 0; round < ROUNDS; round++) {
        int number = (rank * THREADS + *(int *)index) * ROUNDS + round;
        OK(MPI_File_write_shared(files[0], &number, 1, MPI_INT, MPI_STATUS_IGNORE));
    }
    return NULL;
}

static void the_shared_pointer_gives_each_place_once(void)
{
    files[0] = open_file(NAME, SCRATCH);
    in_threads(append_numbers);
    int total = size * THREADS * ROUNDS;
    CHECK_EQ(shared_position_of(files[0]), total * sizeof(int));
    int *numbers = allocate(total, sizeof *numbers), *seen = allocate(total, sizeof *seen);
    OK(MPI_File_read_at(files[0], 0, numbers, total, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < total; i++)
        CHECK_EQ(seen[numbers[i]]++, 0);
    free(numbers);
    free(seen);
    OK(MPI_File_close(&files[0]));
}

static void *overwrite_and_read(void *index)
{
    int values[COUNT];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = (rank * THREADS + *(int *)index) * ROUNDS + round;
        OK(MPI_File_write_at(files[0], 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(files[0], 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        for (int i = 1; i < COUNT; i++)
            CHECK_EQ(values[i], values[0]);
    }
    return NULL;
}

static void atomic_accesses_never_mix(void)
{
    files[0] = open_file(NAME, SCRATCH);
    set_strided_view(files[0], MPI_INT, 0, 3);
    OK(MPI_File_set_atomicity(files[0], true));
    in_threads(overwrite_and_read);
    OK(MPI_File_close(&files[0]));
}

static void *write_and_read_together(void *index)
{
    MPI_File file = files[*(int *)index];
    int values[COUNT], back[COUNT];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = ((round * COUNT + i) * THREADS + *(int *)index) * size + rank;
        MPI_Request request;
        OK(MPI_File_write_at_all(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_iread_at_all(file, 0, back, COUNT, MPI_INT, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_EQ(memcmp(values, back, sizeof back), 0);
    }
    return NULL;
}

/* Each thread's data lies in the holes of the others' views. */
static void collectives_on_several_handles_of_one_file_keep_apart(void)
{
    for (int i = 0; i < THREADS; i++) {
        files[i] = open_file(NAME, i == 0 ? SCRATCH : MPI_MODE_RDWR);
        set_strided_view(files[i], MPI_INT, i * size + rank, THREADS * size);
        set_hint(files[i], "cb_buffer_size", "512");
    }
    in_threads(write_and_read_together);
    for (int i = 0; i < THREADS; i++)
        OK(MPI_File_close(&files[i]));
}

int main(void)
{
    start_mpi();
    the_shared_pointer_gives_each_place_once();
    atomic_accesses_never_mix();
    collectives_on_several_handles_of_one_file_keep_apart();
    MPI_Finalize();
}

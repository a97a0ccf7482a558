/* A nonblocking collective write reaches the file while every rank computes. */
/* test: ranks=2,3 */
#include "files.h"

enum { ITEMS = 1000 };

static bool is_written(int fd, int *seen)
{
    size_t bytes = (size_t)size * ITEMS * sizeof *seen;
    if (pread(fd, seen, bytes, 0) != (ssize_t)bytes)
        return false;
    for (int i = 0; i < size * ITEMS; i++)
        if (seen[i] != i + 1)
            return false;
    return true;
}

int main(void)
{
    start_mpi();
    MPI_File file = open_file(NAME, SCRATCH);
    set_strided_view(file, MPI_INT, rank, size);
    int values[ITEMS];
    for (int i = 0; i < ITEMS; i++)
        values[i] = i * size + rank + 1;
    MPI_Request request;
    OK(MPI_File_iwrite_all(file, values, ITEMS, MPI_INT, &request));

    /* If the write needs a call of ours, this lasts until the test's time-out. */
    int fd = open(NAME, O_RDONLY), *seen = calloc((size_t)size * ITEMS, sizeof *seen);
    CHECK(fd >= 0 && seen);
    while (!is_written(fd, seen))
        usleep(1000);
    free(seen);
    close(fd);

    MPI_Status status;
    OK(MPI_Wait(&request, &status));
    CHECK_EQ(count_of(&status, MPI_INT), ITEMS);
    OK(MPI_File_close(&file));
    return MPI_Finalize();
}

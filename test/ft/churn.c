/* Makes, uses and ends windows and files until a rank dies, so that some survivors have an object
 * that others lack. The arguments are that rank and its life in microseconds. Each survivor prints
 * "done". */
#include <mpi-ext.h>
#include <sys/time.h>

#include "mpi/dpm/talk.h"

static int use_window(MPI_Comm comm)
{
    static int memory, value;
    MPI_Win window;
    int error = MPI_Win_create(&memory, sizeof memory, 1, MPI_INFO_NULL, comm, &window);
    if (error)
        return error;
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    int next = (rank_in(comm) + 1) % size_of(comm);
    error = MPI_Win_fence(0, window) || MPI_Put(&value, 1, MPI_INT, next, 0, 1, MPI_INT, window) ||
            MPI_Win_fence(0, window);
    CHECK_EQ(MPI_Win_free(&window), MPI_SUCCESS);
    return error;
}

/* The ranks' blocks interleave, so the write takes two phases. */
static int use_file(MPI_Comm comm, MPI_Datatype stripe)
{
    static int values[4096];
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    int error = MPI_File_open(comm, "file", mode, MPI_INFO_NULL, &file);
    if (error)
        return error;
    MPI_Offset start = rank_in(comm) * (MPI_Offset)sizeof(int);
    error = MPI_File_set_view(file, start, MPI_INT, stripe, "native", MPI_INFO_NULL);
    for (int round = 0; round < 4 && !error; round++)
        error = MPI_File_write_all(file, values, LENGTH(values), MPI_INT, MPI_STATUS_IGNORE);
    int closing = MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
    return error || closing;
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    MPI_Datatype stripe;
    MPI_Init(NULL, NULL);
    return_errors();
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_create_resized(MPI_INT, 0, size_of(comm) * (MPI_Aint)sizeof(int), &stripe);
    MPI_Type_commit(&stripe);
    MPIX_Comm_agree(comm, &(int){0});
    if (rank_in(comm) == strtol(argv[1], NULL, 10))
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = strtol(argv[2], NULL, 10)},
                  NULL);
    while (!use_window(comm) && !use_file(comm, stripe))
        continue;
    MPIX_Comm_revoke(comm);
    MPIX_Comm_agree(comm, &(int){0});
    MPI_Type_free(&stripe);
    puts("done");
    return MPI_Finalize();
}

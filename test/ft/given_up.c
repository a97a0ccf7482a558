/* The last rank dies while rank 0 is ending a window, a file or a communicator. The others revoke
 * and shrink instead, which must release rank 0. The arguments are the kind of object and the order
 * of events. Each survivor prints "done". */
#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>

#include "mpi/dpm/talk.h"

#define WORLD MPI_COMM_WORLD

enum { VICTIM = 3, LATE_US = 80 * 1000 /* more than a collective's patience */ };

static int rank;
static MPI_Comm parent;
static const char *order;

static void lose_victim(void)
{
    MPIX_Comm_agree(WORLD, &(int){0});
    if (rank == VICTIM)
        raise(SIGKILL);
    CHECK(MPI_Recv(NULL, 0, MPI_INT, VICTIM, 0, WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS);
}

static void revoke_parent(void)
{
    if (rank == 1)
        MPIX_Comm_revoke(parent);
    for (int revoked = 0; !revoked;)
        MPIX_Comm_is_revoked(parent, &revoked);
}

/* Returns whether the parent has been revoked, while nobody is ending the object yet. */
static bool begin_trouble(void)
{
    if (strcmp(order, "parent-freed") == 0 && rank == 2)
        MPI_Comm_free(&parent);
    lose_victim();
    if (strcmp(order, "revoke-first") != 0)
        return false;
    revoke_parent();
    return true;
}

static void recover(void)
{
    if (rank == 1) {
        for (double end = MPI_Wtime() + LATE_US / 1e6; MPI_Wtime() < end; usleep(1000))
            MPIX_Comm_is_revoked(WORLD, &(int){0}); /* takes in rank 0's question */
        MPIX_Comm_revoke(parent);
    }
    MPI_Comm survivors;
    CHECK_EQ(MPIX_Comm_shrink(WORLD, &survivors), MPI_SUCCESS);
    CHECK_EQ(size_of(survivors), VICTIM);
}

static void end_window(bool allocated)
{
    static int memory;
    int *base = &memory, one = 1, old;
    MPI_Win window;
    if (allocated)
        MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, parent, &base, &window);
    else
        MPI_Win_create(base, sizeof *base, 1, MPI_INFO_NULL, parent, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    }
    if (begin_trouble()) {
        if (rank == 1) {
            CHECK_EQ(MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window), MPI_SUCCESS);
            CHECK_EQ(MPI_Win_flush(0, window), MPI_SUCCESS);
        }
        MPIX_Comm_agree(WORLD, &(int){0});
    }
    if (rank == 0)
        CHECK_EQ(MPI_Win_free(&window), MPI_SUCCESS);
    recover();
    if (rank == 1) {
        CHECK_CLASS(MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window), MPIX_ERR_REVOKED);
        CHECK_CLASS(MPI_Fetch_and_op(&one, &old, MPI_INT, 0, 0, MPI_SUM, window), MPIX_ERR_REVOKED);
        CHECK_CLASS(MPI_Win_flush(0, window), MPIX_ERR_REVOKED);
    }
    if (rank == 2) {
        CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window), MPIX_ERR_REVOKED);
        CHECK_CLASS(MPI_Win_fence(0, window), MPIX_ERR_REVOKED);
    }
    if (rank != 0)
        CHECK_EQ(MPI_Win_free(&window), MPI_SUCCESS);
}

/* Ranks 1 and 2 put long blocks to rank 0 until that fails, so some are under way at any moment. */
static void end_busy_window(void)
{
    enum { BYTES = 1 << 20 };
    char *memory = allocate(BYTES, 1);
    MPI_Win window;
    memset(memory, rank, BYTES);
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, parent, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    lose_victim();
    revoke_parent();
    if (rank == 0) {
        for (int origin = 1; origin < VICTIM; origin++)
            MPI_Recv(NULL, 0, MPI_INT, origin, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(MPI_Win_free(&window), MPI_SUCCESS);
        memset(memory, 0, BYTES);
    } else {
        int error;
        CHECK_EQ(MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, window), MPI_SUCCESS);
        CHECK_EQ(MPI_Put(memory, BYTES, MPI_BYTE, 0, 0, BYTES, MPI_BYTE, window), MPI_SUCCESS);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        while (!(error = MPI_Put(memory, BYTES, MPI_BYTE, 0, 0, BYTES, MPI_BYTE, window)))
            MPIX_Comm_is_revoked(WORLD, &(int){0});
        CHECK_CLASS(error, MPIX_ERR_REVOKED);
        CHECK_CLASS(MPI_Win_unlock(0, window), MPIX_ERR_REVOKED);
    }
    recover();
    if (rank == 0)
        for (int i = 0; i < BYTES; i++)
            CHECK_EQ(memory[i], 0);
    else
        CHECK_EQ(MPI_Win_free(&window), MPI_SUCCESS);
    free(memory);
}

static void end_file(void)
{
    MPI_File file;
    MPI_Request request;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQ(MPI_File_open(parent, "file", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    if (begin_trouble()) {
        CHECK_EQ(MPI_File_write_at(file, rank, "a", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_SUCCESS);
        MPIX_Comm_agree(WORLD, &(int){0});
    }
    if (rank == 0)
        CHECK(MPI_File_close(&file) != MPI_SUCCESS);
    recover();
    if (rank != 0) {
        CHECK_CLASS(MPI_File_write_at(file, 0, "b", 1, MPI_CHAR, MPI_STATUS_IGNORE),
                    MPIX_ERR_REVOKED);
        CHECK_CLASS(MPI_File_iwrite_shared(file, "b", 1, MPI_CHAR, &request), MPIX_ERR_REVOKED);
        CHECK_CLASS(MPI_File_set_size(file, 0), MPIX_ERR_REVOKED);
        MPI_File_close(&file);
    }
    CHECK(file == MPI_FILE_NULL && access("file", F_OK) != 0);
}

static void end_comm(void)
{
    begin_trouble();
    if (rank == 0) {
        CHECK(MPI_Comm_disconnect(&parent) != MPI_SUCCESS);
        CHECK(parent == MPI_COMM_NULL);
    }
    recover();
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    return_errors();
    rank = rank_in(WORLD);
    order = argv[2];
    MPI_Comm_dup(WORLD, &parent);
    if (strcmp(argv[1], "file") == 0)
        end_file();
    else if (strcmp(argv[1], "comm") == 0)
        end_comm();
    else if (strcmp(argv[1], "busy") == 0)
        end_busy_window();
    else
        end_window(strcmp(argv[1], "allocate") == 0);
    puts("done");
    return MPI_Finalize();
}

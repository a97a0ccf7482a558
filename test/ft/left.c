/* Rank 1 ends its session without ending a window, a file or a communicator, and lives on. Rank 0
 * must not wait for it there. The arguments are the kind of object, and whether rank 1 leaves
 * "before" or "after" rank 2 dies. Each survivor prints "done". */
#include <mpi-ext.h>
#include <signal.h>

#include "mpi/dpm/talk.h"

static void announce(const char *event)
{
    fclose(fopen(event, "w"));
}

static void await(const char *event)
{
    while (access(event, F_OK) != 0)
        usleep(1000);
    CHECK_EQ(unlink(event), 0);
}

static MPI_Comm open_session(MPI_Session *session, int size)
{
    MPI_Group world, group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &world);
    MPI_Group_incl(world, size, (int[]){0, 1, 2}, &group);
    CHECK_EQ(MPI_Comm_create_from_group(group, "left", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm),
             MPI_SUCCESS);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return comm;
}

int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Comm comm = open_session(&session, 3);
    MPI_Win window = MPI_WIN_NULL;
    MPI_File file = MPI_FILE_NULL;
    static int memory;
    int rank = rank_in(comm), leaves_first = strcmp(argv[2], "before") == 0;
    if (strcmp(argv[1], "window") == 0)
        MPI_Win_create(&memory, sizeof memory, 1, MPI_INFO_NULL, comm, &window);
    if (strcmp(argv[1], "file") == 0)
        MPI_File_open(comm, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);

    if (rank == 2) {
        await("ready-0");
        await("ready-1");
        raise(SIGKILL);
    }
    if (rank == 0)
        announce("ready-0");
    else if (!leaves_first)
        announce("ready-1");
    if (rank == 0 || !leaves_first)
        CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE),
                    MPIX_ERR_PROC_FAILED);
    if (rank == 1) {
        MPI_Session_finalize(&session);
        if (leaves_first)
            announce("ready-1");
        announce("left");
        await("ended");
    } else {
        await("left");
        if (window != MPI_WIN_NULL)
            CHECK_EQ(MPI_Win_free(&window), MPI_SUCCESS);
        else if (file != MPI_FILE_NULL)
            CHECK_CLASS(MPI_File_close(&file), MPIX_ERR_PROC_FAILED);
        else
            CHECK_CLASS(MPI_Comm_disconnect(&comm), MPIX_ERR_PROC_FAILED);
        MPI_Session_finalize(&session);
        announce("ended");
    }

    /* Neither has taken the other for dead. */
    comm = open_session(&session, 2);
    CHECK_EQ(MPI_Comm_disconnect(&comm), MPI_SUCCESS);
    puts("done");
    return MPI_Session_finalize(&session);
}

/* A library whose constructor calls MPI once another thread has had time to reach the loader. */
#include <mpi.h>
#include <signal.h>

#include "check.h"

__attribute__((constructor)) static void call_mpi(void)
{
    raise(SIGUSR1); /* tells loader.c that we hold the loader's lock */
    usleep(50 * 1000);
    const char *manner = getenv("TEST_CONSTRUCTOR");
    if (manner && strcmp(manner, "session") == 0) {
        MPI_Session session;
        CHECK_EQ(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
        CHECK_EQ(MPI_Session_finalize(&session), MPI_SUCCESS);
    } else {
        MPI_Info info;
        CHECK_EQ(MPI_Info_create(&info), MPI_SUCCESS);
        MPI_Info_free(&info);
    }
}

/* Deadlocks in ranks that have threads. The command line says what the second thread does. */
#include <mpi.h>
#include <pthread.h>

#include "check.h"

static int other;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static void *second_thread(void *how)
{
    if (!strcmp(how, "receives"))
        MPI_Recv(NULL, 0, MPI_INT, other, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(how, "locks"))
        pthread_mutex_lock(&held);
    for (;;)
        usleep(10000);
    return NULL;
}

int main(int count, char **arguments)
{
    int provided, level = strcmp(arguments[1], "works") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED;
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &other);
    other = 1 - other;
    pthread_t thread;
    pthread_mutex_lock(&held);
    CHECK_EQ(pthread_create(&thread, NULL, second_thread, arguments[1]), 0);
    MPI_Recv(NULL, 0, MPI_INT, other, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* @receive */
    MPI_Finalize();
    return 0;
}

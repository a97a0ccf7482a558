/* Makes a call that needs the dynamic loader while another thread is in a library's constructor.
 * The arguments are that library and the kind of call. */
#include <dlfcn.h>
#include <mpi-ext.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "check.h"

static atomic_bool constructing;

static void note_constructor(int signal)
{
    constructing = true;
}

static void *load(void *path)
{
    CHECK(dlopen(path, RTLD_NOW));
    return NULL;
}

static void make_call(const char *call)
{
    if (strcmp(call, "init") == 0) {
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    } else if (strcmp(call, "finalize") == 0) {
        MPI_Finalize();
    } else if (strcmp(call, "tools") == 0) {
        MPI_T_init_thread(MPI_THREAD_MULTIPLE, &(int){0});
        MPI_T_finalize();
    } else if (strcmp(call, "query") == 0) {
        MPIX_Query_cuda_support();
    } else if (strcmp(call, "site") == 0) { /* --check unwinds the stack */
        MPI_Datatype type;
        MPI_Type_dup(MPI_INT, &type);
        MPI_Type_free(&type);
    } else {
        MPI_Comm_rank(MPI_COMM_NULL, &(int){0});
    }
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 3);
    const char *call = argv[2];
    if (strcmp(call, "init") != 0)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    signal(SIGUSR1, note_constructor);
    pthread_t loader;
    CHECK_EQ(pthread_create(&loader, NULL, load, argv[1]), 0);
    while (!constructing)
        usleep(1000);
    make_call(call);
    pthread_join(loader, NULL);
    return strcmp(call, "finalize") == 0 ? 0 : MPI_Finalize();
}

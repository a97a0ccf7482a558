/* Stands in front of the dynamic loader, and checks at each of its calls that another thread can
 * call MPI, as a constructor would. It loads the library in TEST_GPU_LIBRARY late, if that is set.
 */
#include <dlfcn.h>
#include <execinfo.h>
#include <mpi-ext.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

#include "check.h"

#define REAL(name) ((__typeof__(name) *)dlvsym(RTLD_NEXT, #name, "GLIBC_2.34"))

static atomic_bool watching;
static atomic_int checks;

static void *call_mpi(void *unused)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_free(&info);
    return NULL;
}

static void check_that_mpi_is_free(void)
{
    if (!watching)
        return;
    pthread_t other;
    struct timespec limit = {.tv_sec = time(NULL) + 15};
    CHECK_EQ(pthread_create(&other, NULL, call_mpi, NULL), 0);
    if (pthread_timedjoin_np(other, NULL, &limit) != 0) {
        void *frames[32];
        backtrace_symbols_fd(frames, backtrace(frames, LENGTH(frames)), STDERR_FILENO);
        CHECK(!"the loader is called under MPI's lock");
    }
    checks++;
}

void *dlopen(const char *file, int mode)
{
    check_that_mpi_is_free();
    return REAL(dlopen)(file, mode);
}

void *dlsym(void *handle, const char *name)
{
    check_that_mpi_is_free();
    return REAL(dlsym)(handle, name);
}

int dladdr(const void *address, Dl_info *info)
{
    check_that_mpi_is_free();
    return REAL(dladdr)(address, info);
}

int dlclose(void *handle)
{
    check_that_mpi_is_free();
    return REAL(dlclose)(handle);
}

static void communicate(void)
{
    static char data[1 << 20];
    MPI_Bcast(data, sizeof data, MPI_BYTE, 0, MPI_COMM_WORLD);
}

int main(void)
{
    watching = true;
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    communicate();
    const char *runtime = getenv("TEST_GPU_LIBRARY");
    if (runtime)
        CHECK(dlopen(runtime, RTLD_NOW));
    communicate();
    MPIX_Query_cuda_support();
    MPIX_Query_rocm_support();
    MPI_Info hardware;
    MPI_Get_hw_resource_info(&hardware);
    MPI_Info_free(&hardware);
    MPI_Finalize();
    MPI_T_finalize();
    watching = false;
    CHECK(checks > 0);
    return 0;
}

/* MPI_Wtime starts near zero, does not jump, and has one origin in a host's ranks and children. */
#include <math.h>
#include <mpi.h>
#include <time.h>

#include "check.h"

/* Bounds on the host's time at which MPI_Wtime was zero. */
typedef struct origin {
    double earliest, latest;
} origin;

static double host_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static origin measure(void)
{
    double before = host_time(), reading = MPI_Wtime();
    CHECK(reading >= 0 && reading < 300);
    return (origin){before - reading, host_time() - reading};
}

static void check_same(origin one, origin other)
{
    CHECK(fmax(one.earliest, other.earliest) <= fmin(one.latest, other.latest) + 1e-7);
}

int main(int argc, char **argv)
{
    MPI_Comm inter, all;
    origin early = measure();
    MPI_Init(NULL, NULL);
    origin own = measure(), first = own;
    check_same(early, own);
    MPI_Comm_get_parent(&inter);
    if (inter == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                       MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(inter, 0, &all);
    MPI_Bcast(&first, 2, MPI_DOUBLE, 0, all);
    check_same(first, own);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
    MPI_Finalize();
    check_same(own, measure());
    return 0;
}

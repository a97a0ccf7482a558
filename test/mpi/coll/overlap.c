/* A started collective advances while its ranks make no call, but runs the user's operator only in
 * a thread of the program. */
/* test: ranks=2,5 */
#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "check.h"

enum { LONG = 100000 };

static int rank, size, turn;
static pthread_t main_thread;
static int in[LONG], out[LONG];

static void add(void *from, void *to, int *count, MPI_Datatype *type)
{
    CHECK(pthread_equal(pthread_self(), main_thread));
    for (int i = 0; i < *count; i++)
        ((int *)to)[i] += ((int *)from)[i];
}

static MPI_Request start(int count, MPI_Op op, bool persistent)
{
    MPI_Request request;
    for (int i = 0; i < count; i++)
        in[i] = i + rank;
    if (persistent) {
        MPI_Allreduce_init(in, out, count, MPI_INT, op, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request);
    } else {
        MPI_Iallreduce(in, out, count, MPI_INT, op, MPI_COMM_WORLD, &request);
    }
    return request;
}

static void finish(MPI_Request *request, int count)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (*request != MPI_REQUEST_NULL)
        MPI_Request_free(request);
    for (int i = 0; i < count; i++)
        CHECK_EQ(out[i], i * size + size * (size - 1) / 2);
}

/* The others stay out of MPI until the last rank has its result, which it says in a file. */
static void the_last_rank_needs_no_call_of_the_others(int count, bool persistent)
{
    char name[32];
    snprintf(name, sizeof name, "done-%d", turn++);
    if (rank == size - 1)
        usleep(20000);
    MPI_Request request = start(count, MPI_SUM, persistent);
    while (rank < size - 1 && access(name, F_OK) != 0)
        usleep(1000);
    finish(&request, count);
    if (rank == size - 1)
        CHECK_EQ(mkdir(name, 0700), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1)
        rmdir(name);
}

static void the_users_operator_waits_for_the_program(int count)
{
    MPI_Op op;
    MPI_Op_create(add, true, &op);
    usleep(5000 * rank);
    MPI_Request request = start(count, op, false);
    usleep(80000);
    finish(&request, count);
    MPI_Op_free(&op);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    main_thread = pthread_self();
    for (int count = 1; count <= LONG; count += LONG - 1) {
        the_last_rank_needs_no_call_of_the_others(count, false);
        the_last_rank_needs_no_call_of_the_others(count, true);
        the_users_operator_waits_for_the_program(count);
    }
    return MPI_Finalize();
}

/* Makes calls that a component may serve, checks their results, and prints how many it served. */
#include <mpi.h>

#include "check.h"

static MPI_T_pvar_session session;
static MPI_T_pvar_handle handle;

static void report(const char *what)
{
    int rank;
    unsigned long long served;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_T_pvar_read(session, handle, &served);
    MPI_T_pvar_reset(session, handle);
    if (rank == 0)
        printf("%s %llu\n", what, served);
}

static void make_calls(MPI_Comm comm)
{
    int size, ints[] = {1, -1, 2, -1}, sum = 0;
    double half = 0.5;
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Comm_size(comm, &size);
    MPI_Type_vector(2, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Barrier(comm);
    MPI_T_pvar_reset(session, handle);

    MPI_Barrier(comm);
    MPI_Allreduce(MPI_IN_PLACE, ints, 1, spaced, MPI_SUM, comm);
    CHECK(ints[0] == size && ints[1] == -1 && ints[2] == 2 * size);
    report("barrier and sum");

    MPI_Allreduce(ints, &sum, 1, MPI_INT, MPI_MAX, comm);
    CHECK_EQ(sum, size);
    report("maximum");

    /* These stay with the core: the one for its bits, and the other as it is nonblocking. */
    MPI_Allreduce(MPI_IN_PLACE, &half, 1, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Iallreduce(ints, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(2 * half == size && sum == size * size);
    report("others");
    MPI_Type_free(&spaced);
}

int main(int argc, char **argv)
{
    int provided, index, rank;
    MPI_Comm part;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    CHECK_EQ(MPI_T_pvar_get_index("coll_offloaded", MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &provided);
    MPI_T_pvar_start(session, handle);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    make_calls(MPI_COMM_WORLD);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &part);
    make_calls(part);
    MPI_Comm_free(&part);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return MPI_Finalize();
}

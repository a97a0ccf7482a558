/* A handle that has been freed never names a newer object. */
/* test: ranks=1 */
#include <mpi.h>

#include "check.h"

/* More than the generations of one slot in the table of handles. */
enum { REUSES = 50000 };

static int value;

static MPI_Request post(void)
{
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    return request;
}

static void finish(MPI_Request request)
{
    MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

static void a_stale_request_touches_no_newer_one(void)
{
    MPI_Request stale = post();
    finish(stale);
    for (int i = 0, flag; i < REUSES; i++) {
        MPI_Request fresh = post(), copy = stale;
        CHECK(MPI_Request_fromint(MPI_Request_toint(fresh)) == fresh);
        CHECK_CLASS(MPI_Test(&copy, &flag, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
        CHECK_CLASS(MPI_Cancel(&copy), MPI_ERR_REQUEST);
        CHECK_CLASS(MPI_Waitall(1, &copy, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
        finish(fresh);
    }
}

static void other_kinds_stay_stale_too(void)
{
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Type_dup(MPI_INT, &type);
    MPI_Comm stale_comm = comm;
    MPI_Datatype stale_type = type;
    for (int i = 0, size; i < REUSES; i++) {
        MPI_Comm_free(&comm);
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Type_free(&type);
        MPI_Type_dup(MPI_INT, &type);
        CHECK_CLASS(MPI_Comm_size(stale_comm, &size), MPI_ERR_COMM);
        CHECK_CLASS(MPI_Type_size(stale_type, &size), MPI_ERR_TYPE);
    }
    MPI_Comm_free(&comm);
    MPI_Type_free(&type);
}

/* Each type's size is its number, and two in three are freed at random as the table grows. */
static void live_and_stale_handles_survive_growth(void)
{
    enum { TYPES = 100000 };
    MPI_Datatype *types = allocate(TYPES, sizeof(MPI_Datatype));
    char *freed = allocate(TYPES, 1);
    uint64_t seed = test_seed();
    for (int i = 0; i < TYPES; i++) {
        MPI_Type_contiguous(i, MPI_BYTE, &types[i]);
        int64_t victim = random_below(&seed, 3) ? i : random_below(&seed, i + 1);
        if (!freed[victim])
            MPI_Type_free(&(MPI_Datatype){types[victim]});
        freed[victim] = 1;
    }
    for (int i = 0, size; i < TYPES; i++) {
        CHECK_CLASS(MPI_Type_size(types[i], &size), freed[i] ? MPI_ERR_TYPE : MPI_SUCCESS);
        if (!freed[i]) {
            CHECK_EQ(size, i);
            MPI_Type_free(&types[i]);
        }
    }
    free(freed);
    free(types);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    a_stale_request_touches_no_newer_one();
    other_kinds_stay_stale_too();
    live_and_stale_handles_survive_growth();
    a_stale_request_touches_no_newer_one();
    return MPI_Finalize();
}

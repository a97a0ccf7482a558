/* Barriers, progress, lifetimes, odd buffers and errors in collectives. */
/* test: ranks=2,3,9 */
/* test: ranks=18 SONDE_MCA_coll_placement=0.0.0.0,0.0.0.0,1.0.0.0,2.0.0.0 */
#include <mpi.h>
#include <stdbool.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { MOST_RANKS = 18 };

static int rank, size;

static MPI_Comm evens_and_odds(void)
{
    MPI_Comm local, inter;
    MPI_Comm_split(WORLD, rank % 2, 0, &local);
    MPI_Intercomm_create(local, 0, WORLD, !(rank % 2), 0, &inter);
    MPI_Comm_free(&local);
    return inter;
}

static void no_rank_leaves_a_barrier_early(MPI_Comm comm, bool inter)
{
    MPI_Request persistent, request;
    MPI_Barrier_init(comm, MPI_INFO_NULL, &persistent);
    for (int turn = 0; turn < 6; turn++) {
        int late = (size - 1 + turn) % size;
        if (rank == late)
            usleep(3000);
        double entered = MPI_Wtime();
        if (turn % 3 == 0) {
            MPI_Barrier(comm);
        } else if (turn % 3 == 1) {
            MPI_Ibarrier(comm, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Start(&persistent);
            MPI_Wait(&persistent, MPI_STATUS_IGNORE);
        }
        double left = MPI_Wtime();
        MPI_Bcast(&entered, 1, MPI_DOUBLE, late, WORLD);
        CHECK(left >= entered || (inter && rank % 2 == late % 2));
    }
    MPI_Request_free(&persistent);
}

static void add_and_call_mpi(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int bytes;
    MPI_Type_size(*type, &bytes);
    for (size_t i = 0; i < *count * (bytes / sizeof(int)); i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void a_reduction_outlives_its_handles_and_advances_in_other_calls(void)
{
    MPI_Comm comm;
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_and_call_mpi, true, &op);
    int sums[2] = {1, 2};
    MPI_Iallreduce(MPI_IN_PLACE, sums, 1, pair, op, comm, &request);
    MPI_Op_free(&op);
    MPI_Type_free(&pair);
    MPI_Comm_free(&comm);

    /* The last rank needs the others' later rounds, and they sit in a receive. */
    if (rank < size - 1)
        MPI_Recv(NULL, 0, MPI_INT, size - 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int other = 0; rank == size - 1 && other < rank; other++)
        MPI_Send(NULL, 0, MPI_INT, other, 0, WORLD);
    CHECK(sums[0] == size && sums[1] == 2 * size);
}

static void thousands_can_be_outstanding(void)
{
    enum { MANY = 2000 };
    static MPI_Request requests[MANY];
    static int sums[MANY];
    for (int i = 0; i < MANY; i++) {
        sums[i] = i;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
    }
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MANY; i++)
        CHECK_EQ(sums[i], i * size);
}

static void padded_pairs_reduce(int count)
{
    struct {
        double value;
        int index;
    } *pairs = allocate(count, sizeof *pairs);
    for (int i = 0; i < count; i++) {
        pairs[i].value = (rank + i) % size;
        pairs[i].index = rank;
    }
    MPI_Allreduce(MPI_IN_PLACE, pairs, count, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    for (int i = 0; i < count; i++)
        CHECK(pairs[i].value == 0 && (pairs[i].index + i) % size == 0);
    free(pairs);
}

static void absolute_addresses_work(void)
{
    int value = rank, all[MOST_RANKS] = {-1};
    MPI_Aint address;
    MPI_Datatype types[2];
    for (int i = 0; i < 2; i++) {
        MPI_Get_address(i ? all : &value, &address);
        MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &types[i]);
        MPI_Type_commit(&types[i]);
    }
    MPI_Allgather(MPI_BOTTOM, 1, types[0], MPI_BOTTOM, 1, types[1], WORLD);
    for (int i = 0; i < size; i++)
        CHECK_EQ(all[i], i);
    MPI_Allreduce(MPI_IN_PLACE, MPI_BOTTOM, 1, types[0], MPI_MAX, WORLD);
    CHECK_EQ(value, size - 1);
    MPI_Type_free(&types[0]);
    MPI_Type_free(&types[1]);
}

static void empty_blocks_need_no_buffer_or_type(void)
{
    int zeros[MOST_RANKS] = {0};
    MPI_Datatype none[MOST_RANKS];
    for (int i = 0; i < size; i++)
        none[i] = MPI_DATATYPE_NULL;
    CHECK_EQ(MPI_Alltoallw(NULL, zeros, zeros, none, NULL, zeros, zeros, none, WORLD), MPI_SUCCESS);
    CHECK_EQ(MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    CHECK_EQ(MPI_Gatherv(NULL, 0, MPI_INT, NULL, rank ? NULL : zeros, rank ? NULL : zeros, MPI_INT,
                         0, WORLD),
             MPI_SUCCESS);
}

/* So a program may even leave them out on some ranks. Nothing is left to meet a later call. */
static void collectives_without_data_wait_for_nobody(void)
{
    int zeros[MOST_RANKS] = {0}, a[1], b[1];
    for (int root = 0; rank == size / 2 && root < size; root++) {
        MPI_Bcast(a, 0, MPI_INT, root, WORLD);
        MPI_Reduce(a, b, 0, MPI_INT, MPI_SUM, root, WORLD);
        MPI_Gather(a, 0, MPI_INT, b, 0, MPI_INT, root, WORLD);
        MPI_Gatherv(a, 0, MPI_INT, b, zeros, zeros, MPI_INT, root, WORLD);
        MPI_Scatter(a, 0, MPI_INT, b, 0, MPI_INT, root, WORLD);
        MPI_Scatterv(a, zeros, zeros, MPI_INT, b, 0, MPI_INT, root, WORLD);
        MPI_Allgather(a, 0, MPI_INT, b, 0, MPI_INT, WORLD);
        MPI_Allgatherv(a, 0, MPI_INT, b, zeros, zeros, MPI_INT, WORLD);
        MPI_Alltoall(a, 0, MPI_INT, b, 0, MPI_INT, WORLD);
        MPI_Allreduce(a, b, 0, MPI_INT, MPI_SUM, WORLD);
        MPI_Reduce_scatter(a, b, zeros, MPI_INT, MPI_SUM, WORLD);
        MPI_Scan(a, b, 0, MPI_INT, MPI_SUM, WORLD);
    }
    int value = rank;
    MPI_Bcast(&value, 1, MPI_INT, size / 2, WORLD);
    CHECK_EQ(value, size / 2);
}

/* Each rank enters only after the one before it has left. */
static void a_varied_gather_or_scatter_waits_only_for_its_root(void)
{
    int all[MOST_RANKS], ones[MOST_RANKS], places[MOST_RANKS], got = -1;
    for (int i = 0; i < size; i++) {
        ones[i] = 1;
        places[i] = i;
    }
    int before = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int after = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
    MPI_Recv(NULL, 0, MPI_INT, before, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Gatherv(&rank, 1, MPI_INT, all, ones, places, MPI_INT, size - 1, WORLD);
    MPI_Send(NULL, 0, MPI_INT, after, 0, WORLD);

    MPI_Recv(NULL, 0, MPI_INT, after, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Scatterv(all, ones, places, MPI_INT, &got, 1, MPI_INT, size - 1, WORLD);
    MPI_Send(NULL, 0, MPI_INT, before, 0, WORLD);
    CHECK_EQ(got, rank);
}

static void scans_with_the_same_arguments_are_told_apart(void)
{
    double value, sum;
    for (int turn = 1; turn <= 3; turn++) {
        value = turn;
        MPI_Scan(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
        CHECK(sum == turn * (rank + 1));
        MPI_Exscan(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
        CHECK(rank == 0 || sum == turn * rank);
    }
}

static void a_varied_exchange_may_keep_our_block_in_its_place(void)
{
    int data[2 * MOST_RANKS], sent[MOST_RANKS], received[MOST_RANKS];
    int from[MOST_RANKS], to[MOST_RANKS];
    for (int i = 0; i < size; i++) {
        data[i] = 100 * rank + i;
        sent[i] = received[i] = 1;
        from[i] = i;
        to[i] = i == rank ? i : size + i;
    }
    MPI_Alltoallv(data, sent, from, MPI_INT, data, received, to, MPI_INT, WORLD);
    for (int i = 0; i < size; i++)
        CHECK_EQ(data[to[i]], 100 * i + rank);
}

static void bad_arguments_give_their_class(MPI_Comm inter)
{
    int a[MOST_RANKS] = {0}, b[MOST_RANKS] = {0}, zeros[MOST_RANKS] = {0},
        negative[MOST_RANKS] = {-1};
    MPI_Datatype uncommitted;
    MPI_Request request;
    MPI_Type_contiguous(1, MPI_INT, &uncommitted);

    CHECK_CLASS(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Scan(a, b, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Bcast(a, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Ibcast(a, 1, MPI_INT, size, inter, &request), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Gather(a, 1, MPI_INT, b, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Reduce(a, b, 1, MPI_INT, MPI_SUM, MPI_PROC_NULL, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(a, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Bcast_c(a, INT64_MAX / 2, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Allgatherv(a, 0, MPI_INT, b, negative, zeros, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Reduce_scatter(a, b, negative, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Alltoallv(a, NULL, zeros, MPI_INT, b, zeros, zeros, MPI_INT, WORLD),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_Alltoallw(a, zeros, zeros, NULL, b, zeros, zeros, NULL, WORLD), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Scatter(a, 1, MPI_INT, b, 1, MPI_DATATYPE_NULL, 0, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Alltoall(a, 1, uncommitted, b, 1, MPI_INT, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Allreduce(a, b, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Exscan(a, b, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce(a, b, 1, MPI_FLOAT, MPI_BAND, 0, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Bcast(NULL, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(a, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(MPI_IN_PLACE, b, 1, MPI_INT, MPI_SUM, inter), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(a, a, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Exscan(a, a, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allgather(a + rank, 1, MPI_INT, a, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Alltoall(a, 1, MPI_INT, a, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Neighbor_alltoall(a, 1, MPI_INT, b, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
    MPI_Type_free(&uncommitted);
}

static void a_root_that_was_refused_can_call_again(void)
{
    int one = 1, sum = 0;
    int error = MPI_Reduce(&one, &one, 1, MPI_INT, MPI_SUM, 0, WORLD);
    CHECK_CLASS(error, rank == 0 ? MPI_ERR_BUFFER : MPI_SUCCESS);
    if (rank == 0) {
        MPI_Reduce(&one, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
        CHECK_EQ(sum, size);
    }
}

static void truncation_is_reported_and_holds_nobody_up(int count)
{
    int *data = allocate(2 * count * size, sizeof *data), *more = data + count * size;
    MPI_Request request;
    more[count - 1] = rank;
    MPI_Ibcast(more, rank == size / 2 ? count - 1 : count, MPI_INT, 0, WORLD, &request);
    int error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_CLASS(error, rank == size / 2 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    if (rank == size / 2)
        CHECK_EQ(more[count - 1], rank);

    error = MPI_Gather(more, count, MPI_INT, data, count - 1, MPI_INT, 0, WORLD);
    CHECK_CLASS(error, rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_CLASS(MPI_Alltoall(more, count, MPI_INT, data, count - 1, MPI_INT, WORLD),
                MPI_ERR_TRUNCATE);
    CHECK_EQ(MPI_Barrier(WORLD), MPI_SUCCESS);
    free(data);
}

/* The standard asks for one order, but mpi4py's own agreement counts on this. */
static void blocking_calls_do_not_renumber_nonblocking_ones(void)
{
    MPI_Comm comm;
    MPI_Request request;
    int sum = 1;
    MPI_Comm_dup(WORLD, &comm);
    if (rank != 0)
        MPI_Barrier(comm);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    if (rank == 0)
        MPI_Barrier(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, size);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm inter = evens_and_odds();
    no_rank_leaves_a_barrier_early(WORLD, false);
    no_rank_leaves_a_barrier_early(inter, true);
    a_reduction_outlives_its_handles_and_advances_in_other_calls();
    thousands_can_be_outstanding();
    blocking_calls_do_not_renumber_nonblocking_ones();
    padded_pairs_reduce(3);
    padded_pairs_reduce(5000);
    absolute_addresses_work();
    empty_blocks_need_no_buffer_or_type();
    collectives_without_data_wait_for_nobody();
    a_varied_gather_or_scatter_waits_only_for_its_root();
    scans_with_the_same_arguments_are_told_apart();
    a_varied_exchange_may_keep_our_block_in_its_place();

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    bad_arguments_give_their_class(inter);
    a_root_that_was_refused_can_call_again();
    truncation_is_reported_and_holds_nobody_up(3);
    truncation_is_reported_and_holds_nobody_up(20000);
    MPI_Comm_free(&inter);
    return MPI_Finalize();
}

/* A nonblocking or persistent collective has read its short inputs by the time that it has started.
 * Each is run as a blocking call first, and must give the same when its arguments are overwritten
 * before the wait. */
/* test: ranks=1,2,5,9 */
/* test: ranks=35 slow timeout=300 */
#include <mpi.h>
#include <stdbool.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { MOST_RANKS = 40, MOST_ITEMS = 1024, CALLS = 23, FIRST_INTRA = 15 };

typedef enum form { BLOCKING, NONBLOCKING, PERSISTENT } form;

static int rank, size;
static MPI_Op user_sum;
static MPI_Datatype spaced; /* an int and a gap */

static struct {
    int data[2 * MOST_RANKS * MOST_ITEMS];
    int counts[MOST_RANKS], displs[MOST_RANKS], offsets[MOST_RANKS];
    MPI_Aint addresses[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
} in;
static int out[LENGTH(in.data)], expected[LENGTH(in.data)];

static void add(void *from, void *to, int *count, MPI_Datatype *type)
{
    int step = *type == spaced ? 2 : 1;
    for (int i = 0; i < *count * step; i += step)
        ((int *)to)[i] += ((int *)from)[i];
}

static void fill(int count, MPI_Datatype type, int used)
{
    for (int i = 0; i < used; i++) {
        in.data[i] = 7 * i + rank;
        out[i] = 0;
    }
    for (int i = 0; i < MOST_RANKS; i++) {
        in.counts[i] = count;
        in.displs[i] = i * count;
        in.addresses[i] = in.offsets[i] = 2 * i * count * (int)sizeof(int);
        in.types[i] = type;
    }
}

#define CALL(Name, name, ...)                                                                      \
    (how == BLOCKING      ? MPI_##Name(__VA_ARGS__, comm)                                          \
     : how == NONBLOCKING ? MPI_I##name(__VA_ARGS__, comm, request)                                \
                          : MPI_##Name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, request))

static int call(int which, form how, int count, MPI_Datatype type, int root, MPI_Comm comm,
                MPI_Request *request)
{
    int *data = in.data, *counts = in.counts, *displs = in.displs;
    bool at_root = root == MPI_ROOT || (root == rank && comm == WORLD);
    switch (which) {
    case 0:
        return CALL(Bcast, bcast, at_root ? data : out, count, type, root);
    case 1:
        return CALL(Gather, gather, data, count, type, out, count, type, root);
    case 2:
        return CALL(Gatherv, gatherv, data, count, type, out, counts, displs, type, root);
    case 3:
        return CALL(Scatter, scatter, data, count, type, out, count, type, root);
    case 4:
        return CALL(Scatterv, scatterv, data, counts, displs, type, out, count, type, root);
    case 5:
        return CALL(Allgather, allgather, data, count, type, out, count, type);
    case 6:
        return CALL(Allgatherv, allgatherv, data, count, type, out, counts, displs, type);
    case 7:
        return CALL(Alltoall, alltoall, data, count, type, out, count, type);
    case 8:
        return CALL(Alltoallv, alltoallv, data, counts, displs, type, out, counts, displs, type);
    case 9:
        return CALL(Alltoallw, alltoallw, data, counts, in.offsets, in.types, out, counts,
                    in.offsets, in.types);
    case 10:
        return CALL(Reduce, reduce, data, out, count, type, MPI_SUM, root);
    case 11:
        return CALL(Reduce, reduce, data, out, count, type, user_sum, root);
    case 12:
        return CALL(Allreduce, allreduce, data, out, count, type, MPI_SUM);
    case 13:
        return CALL(Allreduce, allreduce, data, out, count, type, user_sum);
    case 14:
        return CALL(Scatter, scatter, data, count, type, at_root ? MPI_IN_PLACE : out, count, type,
                    root);
    case FIRST_INTRA:
        return CALL(Reduce_scatter, reduce_scatter, data, out, counts, type, MPI_SUM);
    case 16:
        return CALL(Reduce_scatter_block, reduce_scatter_block, data, out, count, type, user_sum);
    case 17:
        return CALL(Scan, scan, data, out, count, type, MPI_SUM);
    case 18:
        return CALL(Exscan, exscan, data, out, count, type, MPI_SUM);
    case 19:
        return CALL(Neighbor_allgather, neighbor_allgather, data, count, type, out, count, type);
    case 20:
        return CALL(Neighbor_alltoall, neighbor_alltoall, data, count, type, out, count, type);
    case 21:
        return CALL(Neighbor_alltoallv, neighbor_alltoallv, data, counts, displs, type, out, counts,
                    displs, type);
    default:
        return CALL(Neighbor_alltoallw, neighbor_alltoallw, data, counts, in.addresses, in.types,
                    out, counts, in.addresses, in.types);
    }
}

/* The ranks start one after another, so that the first ones can finish nothing at once. */
static void input_may_change_after_the_start(int which, int count, MPI_Datatype type, int root,
                                             MPI_Comm comm)
{
    int used = 2 * (size + 1) * count;
    MPI_Request request;
    fill(count, type, used);
    call(which, BLOCKING, count, type, root, comm, NULL);
    memcpy(expected, out, used * sizeof *out);
    for (int turn = 0; turn < 3; turn++) {
        fill(count, type, used);
        if (turn == 1) {
            memset(in.data, 0, used * sizeof(int)); /* too early to count */
            call(which, PERSISTENT, count, type, root, comm, &request);
            fill(count, type, used);
        }
        if (rank > 0)
            MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
        if (turn == 0)
            call(which, NONBLOCKING, count, type, root, comm, &request);
        else
            MPI_Start(&request);
        memset(in.data, -1, used * sizeof(int));
        memset(in.counts, -1, (char *)(&in + 1) - (char *)in.counts);
        if (rank < size - 1)
            MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(memcmp(out, expected, used * sizeof *out) ? which : -1, -1);
        CHECK_EQ(in.data[rank * count], -1);
    }
    MPI_Request_free(&request);
}

int main(int argc, char **argv)
{
    MPI_Comm ring, half, inter = MPI_COMM_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Op_create(add, true, &user_sum);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Cart_create(WORLD, 1, &size, (int[]){true}, false, &ring);
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    if (size > 1)
        MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &inter);
    int inter_root = rank % 2 ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL;

    for (int which = 0; which < CALLS; which++) {
        MPI_Comm comm = which < FIRST_INTRA ? WORLD : ring;
        input_may_change_after_the_start(which, 1, MPI_INT, 0, comm);
        input_may_change_after_the_start(which, 3, spaced, size - 1, comm);
        input_may_change_after_the_start(which, MOST_ITEMS, MPI_INT, size / 2, comm);
        if (which < FIRST_INTRA && size > 1)
            input_may_change_after_the_start(which, 2, MPI_INT, inter_root, inter);
    }
    return MPI_Finalize();
}

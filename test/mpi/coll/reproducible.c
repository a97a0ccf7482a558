/* Floating-point reductions give the same bits for any placement and form: short ones by default,
 * and all of them with coll_reproducible. */
/* test: ranks=3,6,11 */
/* test: ranks=21,40 slow timeout=600 */
#include <math.h>

#include "buffers.h"
#include "shapes.h"

enum { LONGEST = 5000, MOST_RANKS = 40 };

typedef enum call { ALLREDUCE, REDUCE, REDUCE_SCATTER, SCAN, EXSCAN, CALLS } call;

static int rank, size;
static MPI_Op user_sum;

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++)
        ((double *)inout)[i] += ((double *)in)[i];
}

static double term(int owner, int index)
{
    return ldexp((hash(test_seed(), owner, index) - 2e9) / 3, (int)(hash(0, owner, index) % 30));
}

/* The documented association: the first ranks pair up, and then a balanced tree. */
static double canonical_sum(int index)
{
    double sums[MOST_RANKS];
    int leaves = 1;
    while (2 * leaves <= size)
        leaves *= 2;
    for (int leaf = 0, next = 0; leaf < leaves; leaf++) {
        sums[leaf] = term(next++, index);
        if (leaf < size - leaves)
            sums[leaf] += term(next++, index);
    }
    for (int step = 1; step < leaves; step *= 2)
        for (int leaf = 0; leaf < leaves; leaf += 2 * step)
            sums[leaf] += sums[leaf + step];
    return sums[0];
}

static void reduce(call which, int count, double *out, MPI_Comm comm, uint64_t *state)
{
    static double in[LONGEST * MOST_RANKS];
    for (int i = 0; i < (which == REDUCE_SCATTER ? count * size : count); i++)
        in[i] = term(rank, i);
    form how = random_below(state, FORMS);
    MPI_Op op = random_below(state, 3) ? MPI_SUM : user_sum;
    int root = (int)random_below(state, size);
    MPI_Request started = MPI_REQUEST_NULL, *request = &started;
    memset(out, 0, count * sizeof *out);
    if (which == ALLREDUCE)
        IN_FORM(Allreduce, Iallreduce, , in, out, count, MPI_DOUBLE, op, comm);
    else if (which == REDUCE)
        IN_FORM(Reduce, Ireduce, , in, out, count, MPI_DOUBLE, op, root, comm);
    else if (which == REDUCE_SCATTER)
        IN_FORM(Reduce_scatter_block, Ireduce_scatter_block, , in, out, count, MPI_DOUBLE, op,
                comm);
    else if (which == SCAN)
        IN_FORM(Scan, Iscan, , in, out, count, MPI_DOUBLE, op, comm);
    else
        IN_FORM(Exscan, Iexscan, , in, out, count, MPI_DOUBLE, op, comm);
    if (how == PERSISTENT)
        MPI_Start(request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (how == PERSISTENT)
        MPI_Request_free(request);
    if (which == REDUCE)
        MPI_Bcast(out, count, MPI_DOUBLE, root, comm);
}

static void bits_do_not_depend_on_the_placement(int count, MPI_Comm comms[SHAPES], uint64_t *state)
{
    static double expected[LONGEST], got[LONGEST];
    for (call which = 0; which < CALLS; which++) {
        if (which >= SCAN)
            reduce(which, count, expected, MPI_COMM_WORLD, state);
        for (int i = 0; which < SCAN && i < count; i++)
            expected[i] = canonical_sum(which == REDUCE_SCATTER ? rank * count + i : i);
        for (shape form = 0; form < SHAPES; form++) {
            reduce(which, count, got, comms[form], state);
            CHECK_EQ(memcmp(got, expected, count * sizeof *got) ? 10 * (int)which + (int)form : -1,
                     -1);
        }
    }
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Op_create(add, true, &user_sum);
    uint64_t state = test_seed() * 100 + size;
    MPI_Comm comms[SHAPES];
    for (shape form = 0; form < SHAPES; form++)
        comms[form] = comm_of_shape(form, &state);

    bits_do_not_depend_on_the_placement(1, comms, &state);
    bits_do_not_depend_on_the_placement(8, comms, &state);
    set_parameter("coll_reproducible", &(int){true});
    bits_do_not_depend_on_the_placement(50, comms, &state);
    bits_do_not_depend_on_the_placement(600, comms, &state);
    bits_do_not_depend_on_the_placement(LONGEST, comms, &state);

    for (shape form = 0; form < SHAPES; form++)
        MPI_Comm_free(&comms[form]);
    MPI_Op_free(&user_sum);
    MPI_T_finalize();
    return MPI_Finalize();
}

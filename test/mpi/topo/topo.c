/* Grids and graphs, against naive references. All ranks draw the same random numbers. */
/* test: ranks=1,4,6 */
#include <limits.h>
#include <mpi.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { MOST_DIMS = 4, MOST_RANKS = 8, MOST_EDGES = 24 };

static int me, all;

static void check_numbers(const int actual[], const int expected[], int count)
{
    for (int i = 0; i < count; i++)
        CHECK_EQ(actual[i], expected[i]);
}

static int kind_of(MPI_Comm comm)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

/* Replaces a communicator with its duplicate, which must have the topology too. */
static void duplicate(MPI_Comm *comm)
{
    MPI_Comm original = *comm;
    MPI_Comm_dup(original, comm);
    MPI_Comm_free(&original);
}

typedef struct grid {
    int ndims, size;
    int dims[MOST_DIMS], periods[MOST_DIMS];
    int coords[MOST_RANKS][MOST_DIMS];
} grid;

static grid random_grid(uint64_t *seed)
{
    grid shape = {.ndims = (int)random_below(seed, MOST_DIMS + 1), .size = 1};
    for (int i = 0; i < shape.ndims; i++) {
        shape.size *= shape.dims[i] = 1 + (int)random_below(seed, all / shape.size);
        shape.periods[i] = (int)random_below(seed, 2) * (i + 1); /* any true value comes back */
    }
    for (int rank = 1; rank < shape.size; rank++) { /* count, with the last digit fastest */
        int *coords = memcpy(shape.coords[rank], shape.coords[rank - 1], sizeof *shape.coords);
        for (int i = shape.ndims - 1; ++coords[i] == shape.dims[i]; i--)
            coords[i] = 0;
    }
    return shape;
}

static int naive_shift(const grid *shape, int dimension, int distance)
{
    int coords[MOST_DIMS], length = shape->dims[dimension];
    memcpy(coords, shape->coords[me], sizeof coords);
    coords[dimension] += distance;
    if (shape->periods[dimension])
        coords[dimension] = (coords[dimension] + 10 * length) % length;
    for (int rank = 0; rank < shape->size; rank++)
        if (memcmp(coords, shape->coords[rank], sizeof coords) == 0)
            return rank;
    return MPI_PROC_NULL;
}

static void check_grid(MPI_Comm comm, const grid *shape)
{
    int ndims, dims[MOST_DIMS], periods[MOST_DIMS], coords[MOST_DIMS], found;
    CHECK_EQ(kind_of(comm), MPI_CART);
    MPI_Cartdim_get(comm, &ndims);
    CHECK_EQ(ndims, shape->ndims);
    MPI_Cart_get(comm, MOST_DIMS, dims, periods, coords);
    check_numbers(dims, shape->dims, ndims);
    check_numbers(periods, shape->periods, ndims);
    check_numbers(coords, shape->coords[me], ndims);
    if (ndims > 1) { /* short arrays get the first dimensions */
        int first[3][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
        CHECK_EQ(MPI_Cart_get(comm, 1, first[0], first[1], first[2]), MPI_SUCCESS);
        CHECK(first[0][0] == dims[0] && first[1][0] == periods[0] && first[2][0] == coords[0]);
        CHECK(first[0][1] == -1 && first[1][1] == -1 && first[2][1] == -1);
    }
    for (int rank = 0; rank < shape->size; rank++) {
        MPI_Cart_coords(comm, rank, ndims, coords);
        check_numbers(coords, shape->coords[rank], ndims);
        for (int i = 0; i < ndims; i++)
            coords[i] -= periods[i] * 3 * dims[i];
        MPI_Cart_rank(comm, coords, &found);
        CHECK_EQ(found, rank);
    }
    for (int i = 0; i < ndims; i++) {
        for (int distance = -7, source, dest; distance <= 7; distance++) {
            MPI_Cart_shift(comm, i, distance, &source, &dest);
            CHECK_EQ(source, naive_shift(shape, i, -distance));
            CHECK_EQ(dest, naive_shift(shape, i, distance));
        }
    }
}

static void check_subgrid(MPI_Comm comm, const grid *shape, int mask)
{
    int kept[MOST_DIMS], dims[MOST_DIMS], coords[MOST_DIMS], ndims = 0;
    for (int i = 0; i < shape->ndims; i++) {
        kept[i] = mask & 1 << i;
        dims[ndims] = shape->dims[i];
        coords[ndims] = shape->coords[me][i];
        ndims += kept[i] != 0;
    }
    int expected[MOST_RANKS], count = 0;
    for (int rank = 0; rank < shape->size; rank++) {
        int differs = 0;
        for (int i = 0; i < shape->ndims; i++)
            differs |= !kept[i] && shape->coords[rank][i] != shape->coords[me][i];
        if (!differs)
            expected[count++] = rank;
    }
    MPI_Comm sub;
    int number, members[MOST_RANKS], got[3][MOST_DIMS];
    MPI_Cart_sub(comm, kept, &sub);
    MPI_Comm_size(sub, &number);
    CHECK_EQ(number, count);
    MPI_Allgather(&me, 1, MPI_INT, members, 1, MPI_INT, sub);
    check_numbers(members, expected, count);
    MPI_Cartdim_get(sub, &number);
    CHECK_EQ(number, ndims);
    MPI_Cart_get(sub, ndims, got[0], got[1], got[2]);
    check_numbers(got[0], dims, ndims);
    check_numbers(got[2], coords, ndims);
    MPI_Comm_free(&sub);
}

static void grids_are_in_row_major_order(uint64_t *seed)
{
    grid shape = random_grid(seed);
    int mask = (int)random_below(seed, 1 << MOST_DIMS), rank;
    MPI_Comm comm;
    MPI_Cart_map(WORLD, shape.ndims, shape.dims, shape.periods, &rank);
    CHECK_EQ(rank, me < shape.size ? me : MPI_UNDEFINED);
    MPI_Cart_create(WORLD, shape.ndims, shape.dims, shape.periods, 0, &comm);
    CHECK_EQ(comm == MPI_COMM_NULL, me >= shape.size);
    if (comm == MPI_COMM_NULL)
        return;
    duplicate(&comm);
    check_grid(comm, &shape);
    check_subgrid(comm, &shape, mask);
    MPI_Comm_free(&comm);
}

static void graphs_give_back_their_edges(uint64_t *seed)
{
    int nodes = (int)random_below(seed, all + 1), starts[MOST_RANKS + 1] = {0}, edges[MOST_EDGES];
    int *index = starts + 1, count = 0, got[MOST_EDGES], got_index[MOST_RANKS], number, edge_count;
    for (int node = 0; node < nodes; index[node++] = count)
        for (int64_t degree = random_below(seed, 4); degree > 0; degree--)
            edges[count++] = (int)random_below(seed, nodes);
    MPI_Comm comm;
    MPI_Graph_map(WORLD, nodes, index, edges, &number);
    CHECK_EQ(number, me < nodes ? me : MPI_UNDEFINED);
    MPI_Graph_create(WORLD, nodes, index, edges, 1, &comm);
    CHECK_EQ(comm == MPI_COMM_NULL, me >= nodes);
    if (comm == MPI_COMM_NULL)
        return;
    duplicate(&comm);
    CHECK_EQ(kind_of(comm), MPI_GRAPH);
    MPI_Graphdims_get(comm, &number, &edge_count);
    CHECK(number == nodes && edge_count == count);
    MPI_Graph_get(comm, MOST_RANKS, MOST_EDGES, got_index, got);
    check_numbers(got_index, index, nodes);
    check_numbers(got, edges, count);
    for (int node = 0; node < nodes; node++) {
        MPI_Graph_neighbors_count(comm, node, &number);
        CHECK_EQ(number, index[node] - starts[node]);
        MPI_Graph_neighbors(comm, node, number, got);
        check_numbers(got, edges + starts[node], number);
    }
    MPI_Comm_free(&comm);
}

typedef struct ends {
    int count;
    int ranks[MOST_EDGES], weights[MOST_EDGES];
} ends;

static void add_end(ends *list, int rank, int weight)
{
    list->weights[list->count] = weight;
    list->ranks[list->count++] = rank;
}

static const int *weights_of(const ends *list, int weighted)
{
    return !weighted ? MPI_UNWEIGHTED : list->count ? list->weights : MPI_WEIGHTS_EMPTY;
}

/* In any order. Strikes out what it finds. */
static void check_ends(ends actual, const ends *expected, int weighted)
{
    CHECK_EQ(actual.count, expected->count);
    for (int i = 0; i < expected->count; i++) {
        int k = 0;
        while (actual.ranks[k] != expected->ranks[i] ||
               actual.weights[k] != (weighted ? expected->weights[i] : 0))
            CHECK(++k < actual.count);
        actual.ranks[k] = -1;
    }
}

static void check_distributed(MPI_Comm comm, const ends *in, const ends *out, int weighted,
                              int ordered)
{
    ends sources = {0}, destinations = {0};
    int flag;
    duplicate(&comm);
    CHECK_EQ(kind_of(comm), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(comm, &sources.count, &destinations.count, &flag);
    CHECK_EQ(flag, weighted);
    MPI_Dist_graph_neighbors(comm, MOST_EDGES, sources.ranks, sources.weights, MOST_EDGES,
                             destinations.ranks, destinations.weights);
    check_ends(sources, in, weighted);
    check_ends(destinations, out, weighted);
    check_numbers(sources.ranks, in->ranks, ordered * in->count);
    check_numbers(destinations.ranks, out->ranks, ordered * out->count);

    int first[2] = {-1, -1};
    MPI_Dist_graph_neighbors(comm, 1, first, MPI_UNWEIGHTED, 0, NULL, MPI_UNWEIGHTED);
    check_numbers(first, (int[]){in->count ? sources.ranks[0] : -1, -1}, 2);
    MPI_Comm_free(&comm);
}

static void edges_reach_both_ends_whoever_names_them(uint64_t *seed)
{
    int weighted = (int)random_below(seed, 2), degrees[MOST_EDGES], sources[MOST_EDGES], n = 0;
    ends in = {0}, out = {0}, named = {0};
    for (int edge = (int)random_below(seed, MOST_EDGES); edge > 0; edge--) {
        int from = (int)random_below(seed, all), to = (int)random_below(seed, all);
        if (to == me)
            add_end(&in, from, edge);
        if (from == me)
            add_end(&out, to, edge);
        if (random_below(seed, all) != me)
            continue;
        if (n == 0 || sources[n - 1] != from) {
            sources[n] = from;
            degrees[n++] = 0;
        }
        degrees[n - 1]++;
        add_end(&named, to, edge);
    }
    MPI_Comm comm;
    MPI_Dist_graph_create(WORLD, n, sources, degrees, named.ranks, weights_of(&named, weighted),
                          MPI_INFO_NULL, 0, &comm);
    check_distributed(comm, &in, &out, weighted, 0);
    MPI_Dist_graph_create_adjacent(WORLD, in.count, in.ranks, weights_of(&in, weighted), out.count,
                                   out.ranks, weights_of(&out, weighted), MPI_INFO_NULL, 0, &comm);
    check_distributed(comm, &in, &out, weighted, 1);
}

/* The least difference between `top` and the last of `count` falling factors, the first of which
 * is at most `limit`. A `top` of 0 stands for the first of them. */
static int least_spread(int number, int count, int limit, int top)
{
    if (count == 0)
        return number == 1 ? top - limit : INT_MAX;
    int least = INT_MAX;
    for (int factor = 1; factor <= limit && factor <= number; factor++) {
        if (number % factor)
            continue;
        int spread = least_spread(number / factor, count - 1, factor, top ? top : factor);
        least = spread < least ? spread : least;
    }
    return least;
}

/* Returns the spread. */
static int check_factors(int number, int count)
{
    int dims[40] = {0};
    int64_t product = 1;
    MPI_Dims_create(number, count, dims);
    for (int i = 0; i < count; product *= dims[i++])
        CHECK(i == 0 || dims[i] <= dims[i - 1]);
    CHECK_EQ(product, number);
    return dims[0] - dims[count - 1];
}

static void dims_are_as_close_as_possible(void)
{
    for (int number = 1; number <= 1200; number++)
        for (int count = 1; count <= 5; count++)
            CHECK_EQ(check_factors(number, count), least_spread(number, count, number, 0));
    for (int count = 1; count <= 40; count++) {
        CHECK_EQ(check_factors(INT_MAX, count), count > 1 ? INT_MAX - 1 : 0);
        CHECK_EQ(check_factors(1 << 30, count) == 0, 30 % count == 0);
        CHECK(check_factors(2095133040, count) >= (count > 1)); /* it has the most divisors */
    }
    int dims[] = {0, 3, 0, 0};
    MPI_Dims_create(48, 4, dims);
    check_numbers(dims, (int[]){4, 3, 2, 2}, 4);
    int tied[3] = {0};
    MPI_Dims_create(360, 3, tied);
    check_numbers(tied, (int[]){10, 6, 6}, 3); /* 9, 8, 5 is as close */
    CHECK_EQ(MPI_Dims_create(1, 0, NULL), MPI_SUCCESS);
}

static void bad_shapes_are_refused(void)
{
    MPI_Comm comm, line;
    int zero = 0, one = 1, minus = -1, out;
    CHECK_CLASS(MPI_Dims_create(7, 2, ((int[]){2, 0})), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(8, 2, ((int[]){2, 2})), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(8, 1, &minus), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Cart_create(WORLD, -1, &one, &zero, 0, &comm), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Cart_create(WORLD, 1, &minus, &zero, 0, &comm), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Cart_create(WORLD, 2, ((int[]){all, 1 << 30}), ((int[]){0, 0}), 0, &comm),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_Graph_create(WORLD, 1, &one, &one, 0, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Graph_create(WORLD, 1, &minus, &zero, 0, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Dist_graph_create(WORLD, 1, &zero, &one, &all, &one, MPI_INFO_NULL, 0, &comm),
                MPI_ERR_RANK);
    CHECK_CLASS(MPI_Dist_graph_create_adjacent(WORLD, 1, &me, &minus, 1, &me, &one, MPI_INFO_NULL,
                                               0, &comm),
                MPI_ERR_ARG);
    CHECK_EQ(kind_of(WORLD), MPI_UNDEFINED);
    CHECK_CLASS(MPI_Cartdim_get(WORLD, &out), MPI_ERR_TOPOLOGY);

    MPI_Cart_create(WORLD, 1, &all, &zero, 0, &line);
    CHECK_CLASS(MPI_Cart_rank(line, &all, &out), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_coords(line, all, 1, &out), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Cart_coords(line, 0, 0, &out), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_shift(line, 1, 1, &out, &out), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Cart_sub(line, NULL, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Graphdims_get(line, &out, &out), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Dist_graph_neighbors_count(line, &out, &out, &out), MPI_ERR_TOPOLOGY);
    MPI_Comm_free(&line);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &all);
    uint64_t seed = test_seed();
    for (int round = 0; round < 60; round++) {
        grids_are_in_row_major_order(&seed);
        graphs_give_back_their_edges(&seed);
        edges_reach_both_ends_whoever_names_them(&seed);
    }
    if (all == 1)
        dims_are_as_close_as_possible();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    bad_shapes_are_refused();
    MPI_Finalize();
}

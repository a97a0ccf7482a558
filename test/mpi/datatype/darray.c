/* Distributed arrays with blocks of any size, of which 19 is the standard ABI's default. With the
 * argument "portable", only what also holds on other libraries with that ABI. */
/* test: ranks=0 */
#include <mpi.h>
#include <stdbool.h>

#include "check.h"

enum { DIMENSIONS = 2, LONGEST = 90, DEFAULT = MPI_DISTRIBUTE_DFLT_DARG };

typedef struct array {
    int size, rank, sizes[DIMENSIONS], distribs[DIMENSIONS], dargs[DIMENSIONS], grid[DIMENSIONS];
    int order;
} array;

typedef enum route { CALL, LARGE, TWIN, POINTER } route;

static uint64_t seed;
static bool portable;

static int between(int low, int high)
{
    return low + (int)random_below(&seed, high - low + 1);
}

static array random_array(void)
{
    static const int distribs[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK,
                                   MPI_DISTRIBUTE_CYCLIC};
    static const int dargs[] = {DEFAULT, 18, 19, 19, 20};
    array a = {.size = 1, .order = between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN};
    for (int i = 0; i < DIMENSIONS; i++) {
        a.distribs[i] = distribs[between(0, LENGTH(distribs) - 1)];
        a.dargs[i] = dargs[between(0, LENGTH(dargs) - 1)];
        a.grid[i] = a.distribs[i] == MPI_DISTRIBUTE_NONE ? 1 : between(1, 4);
        bool must_cover = a.distribs[i] == MPI_DISTRIBUTE_BLOCK && a.dargs[i] != DEFAULT;
        a.sizes[i] = between(1, must_cover ? a.dargs[i] * a.grid[i] : LONGEST);
        a.size *= a.grid[i];
    }
    a.rank = between(0, a.size - 1);
    return a;
}

static MPI_Datatype create(const array *a, route way)
{
    __typeof__(MPI_Type_create_darray) *volatile pointer = MPI_Type_create_darray;
    MPI_Count sizes[] = {a->sizes[0], a->sizes[1]};
    MPI_Datatype type;
    if (way == CALL)
        MPI_Type_create_darray(a->size, a->rank, DIMENSIONS, a->sizes, a->distribs, a->dargs,
                               a->grid, a->order, MPI_INT, &type);
    else if (way == LARGE)
        MPI_Type_create_darray_c(a->size, a->rank, DIMENSIONS, sizes, a->distribs, a->dargs,
                                 a->grid, a->order, MPI_INT, &type);
    else if (way == TWIN)
        PMPI_Type_create_darray(a->size, a->rank, DIMENSIONS, a->sizes, a->distribs, a->dargs,
                                a->grid, a->order, MPI_INT, &type);
    else
        pointer(a->size, a->rank, DIMENSIONS, a->sizes, a->distribs, a->dargs, a->grid, a->order,
                MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static int owner(const array *a, int i, int index)
{
    int block = a->dargs[i];
    if (block == DEFAULT)
        block = a->distribs[i] == MPI_DISTRIBUTE_CYCLIC ? 1 : (a->sizes[i] - 1) / a->grid[i] + 1;
    return index / block % a->grid[i];
}

static void check_layout(const array *a, MPI_Datatype type)
{
    static int all[LONGEST * LONGEST], share[LONGEST * LONGEST];
    int total = a->sizes[0] * a->sizes[1], bytes, taken = 0;
    for (int i = 0; i < total; i++)
        all[i] = i;
    MPI_Type_size(type, &bytes);
    MPI_Sendrecv(all, 1, type, 0, 0, share, total, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    for (int i = 0; i < total; i++) {
        int row = a->order == MPI_ORDER_C ? i / a->sizes[1] : i % a->sizes[0];
        int column = a->order == MPI_ORDER_C ? i % a->sizes[1] : i / a->sizes[0];
        if (owner(a, 0, row) * a->grid[1] + owner(a, 1, column) == a->rank)
            CHECK_EQ(share[taken++], i);
    }
    CHECK_EQ(bytes, taken * sizeof(int));
    MPI_Aint lb, extent;
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK_EQ(lb, 0);
    CHECK_EQ(extent, total * sizeof(int));
}

static void check_contents(const array *a, MPI_Datatype type, route way)
{
    __typeof__(MPI_Type_get_contents) *volatile pointer = MPI_Type_get_contents;
    enum { INTEGERS = 4 + 4 * DIMENSIONS };
    int integers[INTEGERS];
    MPI_Count counts[DIMENSIONS];
    MPI_Datatype old;
    if (way == CALL)
        MPI_Type_get_contents(type, INTEGERS, 0, 1, integers, NULL, &old);
    else if (way == LARGE)
        MPI_Type_get_contents_c(type, INTEGERS, 0, DIMENSIONS, 1, integers, NULL, counts, &old);
    else if (way == TWIN)
        PMPI_Type_get_contents(type, INTEGERS, 0, 1, integers, NULL, &old);
    else
        pointer(type, INTEGERS, 0, 1, integers, NULL, &old);
    const int *distribs = &integers[way == LARGE ? 3 : 3 + DIMENSIONS];
    for (int i = 0; i < DIMENSIONS; i++) {
        CHECK_EQ(distribs[i], a->distribs[i]);
        CHECK_EQ(distribs[DIMENSIONS + i], a->dargs[i]);
    }
}

static void any_block_size_gives_its_layout_and_contents(void)
{
    for (int round = 0; round < 1000; round++) {
        array a = random_array();
        bool has_19 = a.dargs[0] == 19 || a.dargs[1] == 19;
        route way = between(CALL, portable ? LARGE : has_19 ? TWIN : POINTER);
        MPI_Datatype type = create(&a, way);
        check_layout(&a, type);
        if (!portable || !has_19)
            check_contents(&a, type, way);
        MPI_Type_free(&type);
    }
}

static void blocks_of_19_must_cover_the_array(void)
{
    int size = 39, distrib = MPI_DISTRIBUTE_BLOCK, darg = 19, grid = 2;
    MPI_Datatype type;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(
        MPI_Type_create_darray(2, 0, 1, &size, &distrib, &darg, &grid, MPI_ORDER_C, MPI_INT, &type),
        MPI_ERR_ARG);
}

/* As a binary calls that was built with the standard's header. */
static void the_standards_19_is_the_default_and_comes_back(void)
{
    __typeof__(MPI_Type_create_darray) *volatile make = MPI_Type_create_darray;
    __typeof__(MPI_Type_get_contents) *volatile get = MPI_Type_get_contents;
    int size = 30, block = 17, darg = 19, grid = 2, bytes, integers[8];
    MPI_Datatype type, old;
    make(2, 0, 1, &size, &block, &darg, &grid, MPI_ORDER_C, MPI_CHAR, &type);
    MPI_Type_size(type, &bytes);
    CHECK_EQ(bytes, 15);
    get(type, LENGTH(integers), 0, 1, integers, NULL, &old);
    CHECK(integers[4] == 17 && integers[5] == 19);
    MPI_Type_free(&type);

    MPI_Type_create_darray(2, 0, 1, &size, (int[]){MPI_DISTRIBUTE_BLOCK}, (int[]){DEFAULT}, &grid,
                           MPI_ORDER_C, MPI_CHAR, &type);
    get(type, LENGTH(integers), 0, 1, integers, NULL, &old);
    CHECK(integers[4] == 17 && integers[5] == 19);
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    seed = test_seed();
    portable = argc > 1;
    any_block_size_gives_its_layout_and_contents();
    the_standards_19_is_the_default_and_comes_back();
    blocks_of_19_must_cover_the_array();
    return MPI_Finalize();
}

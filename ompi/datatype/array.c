/* Subarrays and distributed arrays. */
#include <inttypes.h>

#include "ompi/core/error.h"
#include "ompi/datatype/contents.h"

/* The index of each constructor's arguments in the type contents. */
enum { SIZES = 1, SUBSIZES, STARTS, SUBARRAY_ORDER };
enum { SIZE, RANK, GSIZES = 3, DISTRIBS, DARGS, PSIZES, DARRAY_ORDER };

static int bad_item(const char *array, int64_t index, int64_t value, const char *rule)
{
    return ompi_error(MPI_ERR_ARG, "array_of_%s[%" PRId64 "] is %" PRId64 ", and must %s", array,
                      index, value, rule);
}

static int check_dimensions(int64_t ndims, int64_t order)
{
    if (ndims < 1)
        return ompi_error(MPI_ERR_ARG, "ndims is %" PRId64 ", and must be positive", ndims);
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return ompi_error(MPI_ERR_ARG,
                          "order is %" PRId64 ", and must be MPI_ORDER_C or MPI_ORDER_FORTRAN",
                          order);
    return MPI_SUCCESS;
}

int ompi_subarray_check(const ompi_type_contents *contents)
{
    int64_t *const *arguments = contents->arguments;
    for (int64_t i = 0; i < contents->length; i++) {
        int64_t size = arguments[SIZES][i], subsize = arguments[SUBSIZES][i];
        int64_t start = arguments[STARTS][i];
        if (size < 0)
            return bad_item("sizes", i, size, "not be negative");
        if (subsize < 0 || subsize > size)
            return bad_item("subsizes", i, subsize, "be between 0 and the size");
        if (start < 0 || start > size - subsize)
            return bad_item("starts", i, start, "be between 0 and the size less the subsize");
    }
    return check_dimensions(contents->length, *arguments[SUBARRAY_ORDER]);
}

static int64_t divide_up(int64_t total, int64_t parts)
{
    return total / parts + (total % parts != 0);
}

typedef struct distribution {
    int kind, darg;
} distribution;

/* Translates to the values of mpi.h. The contents keep what the caller gave, which may carry
 * SONDE_DISTRIBUTE_MARK (see sonde_darray.h). */
static distribution distribution_of(const ompi_type_contents *contents, int64_t i)
{
    distribution found = {.kind = (int)contents->arguments[DISTRIBS][i],
                          .darg = (int)contents->arguments[DARGS][i]};
    sonde_dimension_from_abi(&found.kind, &found.darg);
    return found;
}

static int check_distribution(const ompi_type_contents *contents, int64_t i)
{
    int64_t *const *arguments = contents->arguments;
    int64_t gsize = arguments[GSIZES][i], psize = arguments[PSIZES][i];
    distribution given = distribution_of(contents, i);
    int distrib = given.kind, darg = given.darg;
    if (gsize < 0)
        return bad_item("gsizes", i, gsize, "not be negative");
    if (psize < 1)
        return bad_item("psizes", i, psize, "be positive");
    if (distrib == MPI_DISTRIBUTE_NONE)
        return MPI_SUCCESS;
    if (distrib != MPI_DISTRIBUTE_BLOCK && distrib != MPI_DISTRIBUTE_CYCLIC)
        return bad_item("distribs", i, distrib, "be MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE");
    if (darg == MPI_DISTRIBUTE_DFLT_DARG)
        return MPI_SUCCESS;
    if (darg < 1)
        return bad_item("dargs", i, darg, "be positive or MPI_DISTRIBUTE_DFLT_DARG");
    if (distrib == MPI_DISTRIBUTE_BLOCK && darg < divide_up(gsize, psize))
        return bad_item("dargs", i, darg, "let one block for each process cover the dimension");
    return MPI_SUCCESS;
}

int ompi_darray_check(const ompi_type_contents *contents)
{
    int64_t *const *arguments = contents->arguments;
    int64_t size = *arguments[SIZE], rank = *arguments[RANK], processes = 1;
    bool overflow = false;
    int error = check_dimensions(contents->length, *arguments[DARRAY_ORDER]);
    for (int64_t i = 0; !error && i < contents->length; i++) {
        error = check_distribution(contents, i);
        overflow |= __builtin_mul_overflow(processes, arguments[PSIZES][i], &processes);
    }
    if (error)
        return error;
    if (overflow || processes != size)
        return ompi_error(MPI_ERR_ARG,
                          "size is %" PRId64 ", and must be the product of array_of_psizes", size);
    if (rank < 0 || rank >= size)
        return ompi_error(MPI_ERR_RANK, "rank is %" PRId64 ", and size is %" PRId64, rank, size);
    return MPI_SUCCESS;
}

/* The dimension that varies the `place`-th fastest. */
static int64_t dimension(const ompi_type_contents *contents, int64_t order, int64_t place)
{
    return order == MPI_ORDER_FORTRAN ? place : contents->length - 1 - place;
}

static void take_slice(ompi_builder *builder, ompi_map *map, int64_t start, int64_t count,
                       int64_t stride)
{
    ompi_map_repeat(builder, map, count, stride);
    if (count)
        ompi_map_shift(builder, map, ompi_checked_product(builder, start, stride));
}

ompi_map ompi_subarray_map(ompi_builder *builder, const ompi_type_contents *contents)
{
    int64_t *const *arguments = contents->arguments;
    ompi_map map = ompi_map_of(builder, contents->types[0]);
    int64_t stride = contents->types[0]->extent;
    for (int64_t place = 0; place < contents->length; place++) {
        int64_t i = dimension(contents, *arguments[SUBARRAY_ORDER], place);
        take_slice(builder, &map, arguments[STARTS][i], arguments[SUBSIZES][i], stride);
        stride = ompi_checked_product(builder, stride, arguments[SIZES][i]);
    }
    ompi_map_resize(builder, &map, 0, stride);
    return map;
}

/* Every distribution deals out blocks in turn. This is their length. */
static int64_t block_length(const ompi_type_contents *contents, int64_t i)
{
    int64_t *const *arguments = contents->arguments;
    int64_t gsize = OPAL_MAX(arguments[GSIZES][i], 1);
    distribution given = distribution_of(contents, i);
    if (given.kind == MPI_DISTRIBUTE_NONE)
        return gsize;
    if (given.darg != MPI_DISTRIBUTE_DFLT_DARG)
        return given.darg;
    if (given.kind == MPI_DISTRIBUTE_BLOCK)
        return divide_up(gsize, arguments[PSIZES][i]);
    return 1;
}

/* This process's place along one dimension of the grid, which is always in row-major order. */
static int64_t coordinate(const ompi_type_contents *contents, int64_t i)
{
    int64_t rank = *contents->arguments[RANK];
    for (int64_t later = i + 1; later < contents->length; later++)
        rank /= contents->arguments[PSIZES][later];
    return rank % contents->arguments[PSIZES][i];
}

static void take_share(ompi_builder *builder, ompi_map *map, const ompi_type_contents *contents,
                       int64_t i, int64_t stride)
{
    int64_t gsize = contents->arguments[GSIZES][i], psize = contents->arguments[PSIZES][i];
    int64_t length = block_length(contents, i), place = coordinate(contents, i);
    int64_t all_blocks = gsize / length;
    int64_t our_blocks = all_blocks > place ? divide_up(all_blocks - place, psize) : 0;
    int64_t cycle = our_blocks > 1 ? ompi_checked_product(builder, psize * length, stride) : 0;

    ompi_map full = *map, rest = *map;
    take_slice(builder, &full, our_blocks ? place * length : 0, our_blocks ? length : 0, stride);
    ompi_map_repeat(builder, &full, our_blocks, cycle);
    take_slice(builder, &rest, all_blocks * length,
               all_blocks % psize == place ? gsize % length : 0, stride);

    ompi_map_append(builder, &full, &rest);
    *map = full;
}

ompi_map ompi_darray_map(ompi_builder *builder, const ompi_type_contents *contents)
{
    ompi_map map = ompi_map_of(builder, contents->types[0]);
    int64_t stride = contents->types[0]->extent;
    for (int64_t place = 0; place < contents->length; place++) {
        int64_t i = dimension(contents, *contents->arguments[DARRAY_ORDER], place);
        take_share(builder, &map, contents, i, stride);
        stride = ompi_checked_product(builder, stride, contents->arguments[GSIZES][i]);
    }
    ompi_map_resize(builder, &map, 0, stride);
    return map;
}

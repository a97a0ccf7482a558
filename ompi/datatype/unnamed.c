/* The predefined types for Fortran's kinds, which have no name. Each is made when it is first asked
 * for, and stays. */
#include <float.h>
#include <inttypes.h>

#include "ompi/core/error.h"
#include "ompi/datatype/contents.h"
#include "opal/util/map.h"

static opal_map made; /* by a hash of the combiner and the arguments */

/* What selected_int_kind() gives in gfortran, or NULL. */
static ompi_datatype *integer_kind(int64_t range)
{
    static const struct {
        int range;
        MPI_Datatype type;
    } kinds[] = {{2, MPI_INTEGER1},
                 {4, MPI_INTEGER2},
                 {9, MPI_INTEGER4},
                 {18, MPI_INTEGER8},
                 {38, MPI_INTEGER16}};
    for (size_t i = 0; range != MPI_UNDEFINED && i < OPAL_LENGTH(kinds); i++)
        if (range <= kinds[i].range)
            return ompi_type(kinds[i].type);
    return NULL;
}

/* The same for selected_real_kind(). */
static ompi_datatype *real_kind(int64_t precision, int64_t range, bool is_complex)
{
    static const struct {
        int precision, range;
        MPI_Datatype real_type, complex_type;
    } kinds[] = {
        {6, 37, MPI_REAL4, MPI_COMPLEX8},
        {15, 307, MPI_REAL8, MPI_COMPLEX16},
        {LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX},
#if LDBL_MANT_DIG != 106 /* where REAL*16 is that long double */
        {33, 4931, MPI_REAL16, MPI_COMPLEX32},
#endif
    };
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return NULL;
    for (size_t i = 0; i < OPAL_LENGTH(kinds); i++)
        if (precision <= kinds[i].precision && range <= kinds[i].range)
            return ompi_type(is_complex ? kinds[i].complex_type : kinds[i].real_type);
    return NULL;
}

static int make_kind(ompi_type_contents *contents, ompi_datatype **result)
{
    const int64_t *numbers = contents->numbers;
    const ompi_datatype *named;
    if (contents->combiner == MPI_COMBINER_F90_INTEGER) {
        named = integer_kind(numbers[0]);
        if (!named)
            return ompi_error(MPI_ERR_ARG, "r is %" PRId64 ", and no integer has that range",
                              numbers[0]);
    } else {
        named = real_kind(numbers[0], numbers[1], contents->combiner == MPI_COMBINER_F90_COMPLEX);
        if (!named)
            return ompi_error(MPI_ERR_ARG,
                              "p is %" PRId64 " and r is %" PRId64
                              ", and no real has that precision and range",
                              numbers[0], numbers[1]);
    }
    contents->references++;
    *result = ompi_datatype_new(contents);
    (*result)->committed = (*result)->permanent = true;
    for (ompi_granularity granularity = 0; granularity < OMPI_GRANULARITIES; granularity++) {
        ompi_builder builder = {.compiler.granularity = granularity};
        ompi_map map = ompi_map_of(&builder, named);
        ompi_map_install(&builder, &map, *result);
    }
    return MPI_SUCCESS;
}

int ompi_contents_find(ompi_type_contents *contents, ompi_datatype **result)
{
    uint64_t key =
        opal_hash(contents->combiner, contents->numbers, contents->number_count * sizeof(int64_t));
    ompi_datatype *type = opal_map_get(&made, key);
    int error = type ? MPI_SUCCESS : make_kind(contents, &type);
    if (!error)
        opal_map_put(&made, key, type);
    ompi_contents_release(contents);
    *result = ompi_retain(type);
    return error;
}

/* What the standard ABI says of itself, and what a Fortran layer tells it. */
#include <inttypes.h>
#include <string.h>

#include "generated/handle.h"
#include "ompi/core/error.h"
#include "ompi/core/info.h"
#include "ompi/datatype/datatype.h"

enum { LARGEST_LOGICAL = 16 };

static ompi_info *fortran_info;

/* Indexed by size. */
static struct {
    bool is_set;
    unsigned char true_bits[LARGEST_LOGICAL], false_bits[LARGEST_LOGICAL];
} logicals[LARGEST_LOGICAL + 1];

int ompi_abi_get_version(int *abi_major, int *abi_minor)
{
    *abi_major = MPI_ABI_VERSION;
    *abi_minor = MPI_ABI_SUBVERSION;
    return MPI_SUCCESS;
}

int ompi_abi_get_info(ompi_info **info)
{
    *info = ompi_info_new();
    ompi_info_put_integer(*info, "mpi_aint_size", sizeof(MPI_Aint));
    ompi_info_put_integer(*info, "mpi_count_size", sizeof(MPI_Count));
    ompi_info_put_integer(*info, "mpi_offset_size", sizeof(MPI_Offset));
    return MPI_SUCCESS;
}

int ompi_abi_get_fortran_info(ompi_info **info)
{
    *info = fortran_info ? ompi_info_copy(fortran_info) : NULL;
    return MPI_SUCCESS;
}

/* The sizes of Fortran's datatypes are fixed, so a compiler with others would get wrong answers. */
static int check_fortran_sizes(const ompi_info *info)
{
    static const struct {
        const char *key;
        MPI_Datatype type;
    } sizes[] = {
        {"mpi_logical_size", MPI_LOGICAL},
        {"mpi_integer_size", MPI_INTEGER},
        {"mpi_real_size", MPI_REAL},
        {"mpi_double_precision_size", MPI_DOUBLE_PRECISION},
    };
    for (size_t i = 0; i < OPAL_LENGTH(sizes); i++) {
        int64_t ours = ompi_type(sizes[i].type)->size;
        int64_t theirs = ompi_info_integer(info, sizes[i].key, ours);
        if (theirs != ours)
            return ompi_error(MPI_ERR_ABI, "%s is %" PRId64 ", and only %" PRId64 " is supported",
                              sizes[i].key, theirs, ours);
    }
    return MPI_SUCCESS;
}

int ompi_abi_set_fortran_info(ompi_info *info)
{
    if (fortran_info)
        return ompi_error(MPI_ERR_ABI, "the Fortran ABI has been set already");
    if (!info)
        return ompi_bad_handle("info", MPI_INFO_NULL, OMPI_INFO);
    int error = check_fortran_sizes(info);
    if (!error)
        fortran_info = ompi_info_copy(info);
    return error;
}

static int check_logical(int size, const void *logical_true, const void *logical_false)
{
    if (size < 1 || size > LARGEST_LOGICAL || (size & (size - 1)) != 0)
        return ompi_error(MPI_ERR_ARG, "logical_size is %d, and must be 1, 2, 4, 8 or 16", size);
    if (!logical_true || !logical_false)
        return ompi_error(MPI_ERR_ARG, "logical_true or logical_false is a null pointer");
    return MPI_SUCCESS;
}

int ompi_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false,
                                  int *is_set)
{
    int error = check_logical(logical_size, logical_true, logical_false);
    if (error)
        return error;
    *is_set = logicals[logical_size].is_set;
    if (*is_set) {
        memcpy(logical_true, logicals[logical_size].true_bits, logical_size);
        memcpy(logical_false, logicals[logical_size].false_bits, logical_size);
    }
    return MPI_SUCCESS;
}

int ompi_abi_set_fortran_booleans(int logical_size, void *logical_true, void *logical_false)
{
    int error = check_logical(logical_size, logical_true, logical_false);
    if (error)
        return error;
    if (logicals[logical_size].is_set)
        return ompi_error(MPI_ERR_ABI, "logicals of size %d have been set already", logical_size);
    logicals[logical_size].is_set = true;
    memcpy(logicals[logical_size].true_bits, logical_true, logical_size);
    memcpy(logicals[logical_size].false_bits, logical_false, logical_size);
    return MPI_SUCCESS;
}

/* Packing by the user, in the machine's representation and in "external32". */
#include <inttypes.h>
#include <string.h>

#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"
#include "opal/progress/lock.h"

int ompi_packed_size(const char *datarep, int64_t count, const ompi_datatype *type, int64_t *bytes)
{
    if (datarep && strcmp(datarep, "external32") != 0)
        return ompi_error(MPI_ERR_UNSUPPORTED_DATAREP,
                          "datarep is \"%.64s\", and must be \"external32\"", datarep);
    if (__builtin_mul_overflow(count, type->size, bytes))
        return ompi_error(MPI_ERR_COUNT,
                          "incount is %" PRId64 ", whose bytes do not fit in 64 bits", count);
    if (datarep)
        *bytes = count * type->shape.external_size; /* which is no larger */
    return MPI_SUCCESS;
}

/* Checks that the packed buffer, "in" or "out", has `bytes` from `position` on. */
static int check_room(const char *side, const void *packed, int64_t size, int64_t position,
                      int64_t bytes)
{
    if (size < 0)
        return ompi_error(MPI_ERR_COUNT, "%ssize is %" PRId64 ", and must not be negative", side,
                          size);
    if (position < 0)
        return ompi_error(MPI_ERR_ARG, "position is %" PRId64 ", and must not be negative",
                          position);
    if (bytes > size - position)
        return ompi_error(MPI_ERR_TRUNCATE,
                          "the data takes %" PRId64 " bytes from position %" PRId64
                          ", and %ssize is %" PRId64,
                          bytes, position, side, size);
    if (!ompi_is_buffer(packed, bytes, ompi_type(MPI_BYTE)))
        return ompi_error(MPI_ERR_BUFFER, "%sbuf is not a buffer", side);
    return MPI_SUCCESS;
}

int ompi_pack_items(const char *datarep, bool packing, const void *buffer, int64_t count,
                    ompi_datatype *type, const void *packed, int64_t size, int64_t *position)
{
    int64_t bytes = 0;
    int error = ompi_packed_size(datarep, count, type, &bytes);
    if (!error)
        error = check_room(packing ? "out" : "in", packed, size, *position, bytes);
    if (error)
        return error;

    void *start = ompi_displace(packed, *position);
    bool unlocked = opal_unlocked_begin(bytes), fits = true;
    if (!datarep && packing)
        ompi_gather_bytes(start, buffer, type, 0, bytes);
    else if (!datarep)
        ompi_scatter_bytes(start, (void *)buffer, type, 0, bytes);
    else if (packing)
        fits = ompi_to_external(start, buffer, count, type);
    else
        ompi_from_external(start, (void *)buffer, count, type);
    opal_unlocked_end(unlocked);
    if (!fits)
        return ompi_error(MPI_ERR_CONVERSION,
                          "inbuf has a value too large for external32, in which a long has 4 bytes "
                          "and a wchar_t has 2");
    *position += bytes;
    return MPI_SUCCESS;
}

/* Packing by the user, in the machine's representation and in "external32". */
#include <inttypes.h>
#include <string.h>

#include "generated/datatype.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"
#include "opal/progress/lock.h"

static int total_bytes(const char *name, int64_t count, int64_t each, int64_t *bytes)
{
    if (count < 0)
        return ompi_bad_count(name, count);
    if (__builtin_mul_overflow(count, each, bytes))
        return ompi_error(MPI_ERR_COUNT, "%s is %" PRId64 ", whose bytes do not fit in 64 bits",
                          name, count);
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

int ompi_pack_size(int64_t incount, ompi_datatype *datatype, ompi_comm *comm, int64_t *size)
{
    return total_bytes("incount", incount, datatype->size, size);
}

int ompi_pack(const void *inbuf, int64_t incount, ompi_datatype *datatype, void *outbuf,
              int64_t outsize, int64_t *position, ompi_comm *comm)
{
    int64_t bytes = 0;
    int error = total_bytes("incount", incount, datatype->size, &bytes);
    if (!error)
        error = check_room("out", outbuf, outsize, *position, bytes);
    if (error)
        return error;
    bool unlocked = opal_unlocked_begin(bytes);
    ompi_gather_bytes(ompi_displace(outbuf, *position), inbuf, datatype, 0, bytes);
    opal_unlocked_end(unlocked);
    *position += bytes;
    return MPI_SUCCESS;
}

int ompi_unpack(const void *inbuf, int64_t insize, int64_t *position, void *outbuf,
                int64_t outcount, ompi_datatype *datatype, ompi_comm *comm)
{
    int64_t bytes = 0;
    int error = total_bytes("outcount", outcount, datatype->size, &bytes);
    if (!error)
        error = check_room("in", inbuf, insize, *position, bytes);
    if (error)
        return error;
    bool unlocked = opal_unlocked_begin(bytes);
    ompi_scatter_bytes(ompi_displace(inbuf, *position), outbuf, datatype, 0, bytes);
    opal_unlocked_end(unlocked);
    *position += bytes;
    return MPI_SUCCESS;
}

static int external_bytes(const char *datarep, const char *name, int64_t count,
                          const ompi_datatype *datatype, int64_t *bytes)
{
    if (strcmp(datarep, "external32") != 0)
        return ompi_error(MPI_ERR_UNSUPPORTED_DATAREP,
                          "datarep is \"%.64s\", and must be \"external32\"", datarep);
    int error = total_bytes(name, count, datatype->size, bytes); /* at least the external size */
    if (!error)
        *bytes = count * ompi_external_size(datatype);
    return error;
}

int ompi_pack_external_size(const char *datarep, int64_t incount, ompi_datatype *datatype,
                            int64_t *size)
{
    return external_bytes(datarep, "incount", incount, datatype, size);
}

int ompi_pack_external(const char *datarep, const void *inbuf, int64_t incount,
                       ompi_datatype *datatype, void *outbuf, int64_t outsize, int64_t *position)
{
    int64_t bytes = 0;
    int error = external_bytes(datarep, "incount", incount, datatype, &bytes);
    if (!error)
        error = check_room("out", outbuf, outsize, *position, bytes);
    if (error)
        return error;
    bool unlocked = opal_unlocked_begin(bytes);
    bool fits = ompi_to_external(ompi_displace(outbuf, *position), inbuf, incount, datatype);
    opal_unlocked_end(unlocked);
    if (!fits)
        return ompi_error(MPI_ERR_CONVERSION,
                          "inbuf has a value too large for external32, in which a long has 4 bytes "
                          "and a wchar_t has 2");
    *position += bytes;
    return MPI_SUCCESS;
}

int ompi_unpack_external(const char *datarep, const void *inbuf, int64_t insize, int64_t *position,
                         void *outbuf, int64_t outcount, ompi_datatype *datatype)
{
    int64_t bytes = 0;
    int error = external_bytes(datarep, "outcount", outcount, datatype, &bytes);
    if (!error)
        error = check_room("in", inbuf, insize, *position, bytes);
    if (error)
        return error;
    bool unlocked = opal_unlocked_begin(bytes);
    ompi_from_external(ompi_displace(inbuf, *position), outbuf, outcount, datatype);
    opal_unlocked_end(unlocked);
    *position += bytes;
    return MPI_SUCCESS;
}

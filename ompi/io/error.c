/* The classes of file errors, and how ranks come to share one outcome. */
#include <errno.h>
#include <string.h>

#include "ompi/coll/coll.h"
#include "ompi/core/error.h"
#include "ompi/io/file.h"
#include "ompi/op/op.h"

int ompi_io_class(int cause)
{
    switch (cause) {
    case 0:
        return MPI_SUCCESS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case ENAMETOOLONG:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
        return MPI_ERR_BAD_FILE;
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case ENOSPC:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case ENOMEM:
        return MPI_ERR_NO_MEM;
    case ENOLCK:
    case ENOSYS:
    case ESPIPE:
        return MPI_ERR_UNSUPPORTED_OPERATION;
    default:
        return MPI_ERR_IO;
    }
}

int ompi_io_error(int cause, const char *action, const char *name)
{
    if (!cause)
        return MPI_SUCCESS;
    int error = ompi_io_class(cause);
    return ompi_error(error, "cannot %s \"%s\": %s", action, name, strerror(cause));
}

int ompi_io_agree_on_greatest(ompi_comm *comm, int error, int64_t *values, int count)
{
    /* The first number finds the greatest class, with a rank that has it. */
    OPAL_ASSERT(count <= OMPI_IO_MOST_VALUES);
    int64_t greatest[1 + OMPI_IO_MOST_VALUES] = {(int64_t)error * comm->size + comm->rank};
    memcpy(greatest + 1, values, count * sizeof *values);
    int failure =
        ompi_allreduce(MPI_IN_PLACE, greatest, OPAL_LENGTH(greatest), ompi_type(MPI_INT64_T),
                       ompi_operator(MPI_MAX), comm, OMPI_BLOCKING);
    if (failure)
        return failure;
    int common = (int)(greatest[0] / comm->size);
    if (common != error)
        return ompi_error(common, "the call failed in rank %d", (int)(greatest[0] % comm->size));
    memcpy(values, greatest + 1, count * sizeof *values);
    return error;
}

int ompi_io_agree_on(ompi_comm *comm, int error, int64_t value, const char *name)
{
    int64_t values[] = {value, ~value}; /* the least value has the greatest complement */
    error = ompi_io_agree_on_greatest(comm, error, values, OPAL_LENGTH(values));
    if (!error && values[0] != ~values[1])
        return ompi_error(MPI_ERR_NOT_SAME, "%s differs between ranks", name);
    return error;
}

int ompi_io_agree(ompi_comm *comm, int error)
{
    return ompi_io_agree_on(comm, error, 0, "");
}

int ompi_io_check_writable(const ompi_file *file)
{
    if (file->amode & MPI_MODE_RDONLY)
        return ompi_error(MPI_ERR_READ_ONLY, "\"%s\" was opened with MPI_MODE_RDONLY", file->name);
    return MPI_SUCCESS;
}

int ompi_io_check_seekable(const ompi_file *file)
{
    if (file->amode & MPI_MODE_SEQUENTIAL)
        return ompi_error(MPI_ERR_UNSUPPORTED_OPERATION,
                          "\"%s\" was opened with MPI_MODE_SEQUENTIAL", file->name);
    return MPI_SUCCESS;
}

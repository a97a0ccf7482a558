/* The calls that read and write, which differ only in a mode. Callers hold the lock. */
#ifndef OMPI_IO_ACCESS_H
#define OMPI_IO_ACCESS_H

#include "ompi/core/object.h"

/* A mode is READ or WRITE, combined with any of the other flags. Without AT or SHARED, the access
 * uses the individual file pointer. */
enum {
    OMPI_IO_READ = 1,
    OMPI_IO_WRITE = 2,
    OMPI_IO_AT = 4,     /* at `offset`, which is otherwise ignored */
    OMPI_IO_SHARED = 8, /* at the shared pointer */
    OMPI_IO_ALL = 16,   /* collective */
    OMPI_IO_ORDERED = OMPI_IO_SHARED | OMPI_IO_ALL,
};

/* The blocking form. */
int ompi_file_access(ompi_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                     ompi_datatype *type, MPI_Status *status);

/* The nonblocking form. */
int ompi_file_start(ompi_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                    ompi_datatype *type, ompi_request **request);

/* The halves of a split collective. */
int ompi_file_begin(ompi_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                    ompi_datatype *type);
int ompi_file_end(ompi_file *file, int mode, MPI_Status *status);

#endif

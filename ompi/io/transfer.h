/* Moving bytes between one process and a file. Nothing here needs the lock. */
#ifndef OMPI_IO_TRANSFER_H
#define OMPI_IO_TRANSFER_H

#include "ompi/io/file.h"

/* One checked read or write. It has its own copy of all that may change in the file meanwhile. */
typedef struct ompi_io_access {
    ompi_file *file;
    bool writing, atomic, may_sieve, locks_writes;
    ompi_io_data data;
    ompi_view view;
    int64_t position; /* of the first byte */
} ompi_io_access;

/* Keep and release the types that an access names. These two need the lock. */
static inline void ompi_io_access_retain(const ompi_io_access *access)
{
    ompi_retain(access->data.type);
    ompi_retain(access->view.filetype);
}

static inline void ompi_io_access_release(const ompi_io_access *access)
{
    ompi_release(access->data.type);
    ompi_release(access->view.filetype);
}

static inline ompi_io_outcome ompi_io_ended(int64_t bytes, int cause)
{
    return (ompi_io_outcome){.bytes = bytes, .error = ompi_io_class(cause), .cause = cause};
}

/* Moves consecutive bytes, and stops early only at an error or the end of the file. */
ompi_io_outcome ompi_io_move(int fd, bool writing, char *memory, int64_t bytes, int64_t offset);

/* Whether a view has gaps between blocks that are close enough for sieving. */
bool ompi_io_has_close_blocks(const ompi_view *view);

/* Whether an access takes less time than handing it to the I/O thread. It needs no range lock. */
bool ompi_io_is_brief(const ompi_io_access *access);

/* Performs an access alone. The outcome counts bytes of the user's buffer. The lock must not be
 * held, unless the access is brief. */
ompi_io_outcome ompi_io_transfer(const ompi_io_access *access);

#endif

/* Open files, as the parts of this folder see them. Callers hold the lock. */
#ifndef OMPI_IO_FILE_H
#define OMPI_IO_FILE_H

#include <pthread.h>

#include "ompi/core/comm.h"
#include "ompi/io/datarep.h"
#include "ompi/io/view.h"

/* How an access ended. */
typedef struct ompi_io_outcome {
    int64_t bytes; /* moved before the first byte that was not */
    int error;     /* an error class */
    int cause;     /* an errno value, or 0 */
} ompi_io_outcome;

/* Memory that only grows. */
typedef struct ompi_io_scratch {
    char *start;
    int64_t capacity;
} ompi_io_scratch;

typedef enum ompi_io_choice { OMPI_IO_AUTOMATIC, OMPI_IO_ENABLE, OMPI_IO_DISABLE } ompi_io_choice;

typedef struct ompi_io_hints {
    int64_t window; /* cb_buffer_size */
    int aggregators;
    bool collective_buffering;
    ompi_io_choice buffer_reads, buffer_writes, sieve_reads;
    int permissions; /* of a new file, or -1 */
} ompi_io_hints;

struct ompi_file {
    ompi_object object;
    ompi_comm *comm; /* private */
    char *name;      /* as the user gave it */
    char *path;      /* absolute, so that it survives a change of directory */
    int fd, amode;
    bool unsynced;
    int flush_failure; /* the errno value of the first failed flush, or 0 */
    ompi_io_hints hints;
    ompi_info *memory_kinds;

    ompi_view view;
    ompi_datatype *etype, *filetype; /* references to the user's */
    const ompi_datarep *datarep;
    int64_t position; /* the individual pointer, in etypes */
    struct ompi_shared_pointer *shared;

    bool atomic;
    pthread_mutex_t atomic_turn; /* a range lock does not keep this process's threads apart */

    int *ranks_by_host;    /* the first rank of each host, then the second of each, and so on */
    uint32_t collectives;  /* how many collective accesses have started */
    int pending;           /* and how many of them have not ended */
    opal_list nonblocking; /* those of them that are nonblocking, oldest first */
    opal_list link;        /* among the files that have any of those */
    ompi_io_scratch spare; /* an aggregator's memory, between accesses */

    int split_mode; /* of the split collective that has begun, or 0 */
    ompi_io_outcome split_outcome;
};

/* Tags on the private communicator. */
enum { OMPI_IO_TAG_POINTER_CHANGE, OMPI_IO_TAG_POINTER_VALUE, OMPI_IO_TAG_COLLECTIVE };

/* The class of an errno value. Needs no lock. */
int ompi_io_class(int cause);

/* Records "cannot ACTION NAME: CAUSE" and returns the class; MPI_SUCCESS if `cause` is 0. */
int ompi_io_error(int cause, const char *action, const char *name);

/* Collective, and a barrier. Returns the same class in all ranks: an error if any has one. */
int ompi_io_agree(ompi_comm *comm, int error);

/* The same, and MPI_ERR_NOT_SAME if `value`, the argument called `name`, differs between ranks. */
int ompi_io_agree_on(ompi_comm *comm, int error, int64_t value, const char *name);

/* Each returns an error if the file's mode forbids such a call. */
int ompi_io_check_writable(const ompi_file *file);
int ompi_io_check_seekable(const ompi_file *file);

/* MPI_File_set_size, or with `allocating` MPI_File_preallocate. */
int ompi_io_resize(ompi_file *file, int64_t size, bool allocating);

/* Flushes this process's writes to storage. After one failure, it always fails. Gives up the
 * lock. */
int ompi_io_flush(ompi_file *file);

/* Sets the default hints for a file on this many hosts. */
void ompi_io_default_hints(ompi_file *file, int hosts);

/* The value of file_perm, or -1. */
int ompi_io_permissions(const ompi_info *info);

/* Gives a new file the view of plain bytes, and releases a file's view. */
void ompi_io_default_view(ompi_file *file);
void ompi_io_drop_view(ompi_file *file);

#endif

/* What libsonde offers a front end whose ABI is not the standard one, beyond the entry points.
 * None of these needs the lock. */
#ifndef OMPI_CORE_FRONT_H
#define OMPI_CORE_FRONT_H

#include <limits.h>

#include "ompi/core/comm_count.h"
#include "ompi/core/key.h"

/* A drop-in library sets these as it loads. */
OPAL_API extern const char *sonde_abi_name; /* "standard", "Open MPI" or "MPICH" */
OPAL_API extern int sonde_abi_spawn_error;  /* for array_of_errcodes, whose length few ranks know */

/* Converts for a callback of another ABI that takes its handle and its error code by reference. */
typedef struct sonde_dialect {
    void (*store_handle)(void *place, ompi_kind kind, const void *handle); /* at most 8 bytes */
    int (*their_error)(int code);
    int (*own_error)(int code);
} sonde_dialect;

/* Each is for an object that has just been made, and that no other thread knows yet. */
OPAL_API void sonde_op_set_dialect(MPI_Op op, const sonde_dialect *dialect);
OPAL_API void sonde_errhandler_set_dialect(MPI_Errhandler errhandler, const sonde_dialect *dialect);
OPAL_API void sonde_keyval_set_trampolines(int keyval, const ompi_key_trampolines *trampolines);

/* Makes the request of an MPIX_Comm_ishrink store its communicator here instead. */
OPAL_API void sonde_ishrink_set_place(MPI_Request request, void *place,
                                      const sonde_dialect *dialect);

/* An enqueued call stores its statuses after it has returned. Those that this thread makes while a
 * writer is set use it for that, in another thread. */
typedef void sonde_status_writer(const MPI_Status *status, void *statuses, int index);
OPAL_API void sonde_set_status_writer(sonde_status_writer *writer);

extern const sonde_dialect ompi_standard_dialect;

#endif

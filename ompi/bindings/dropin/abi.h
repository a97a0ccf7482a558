/* The types and constants of the ABI that a drop-in library has. Everything in such a library is
 * compiled once with DROPIN_MPICH, and once without it for Open MPI. */
#ifndef OMPI_BINDINGS_DROPIN_ABI_H
#define OMPI_BINDINGS_DROPIN_ABI_H

#include "opal/util/base.h"

/* A handle that is not predefined is the standard ABI's plus DROPIN_HANDLE_BASE, and its Fortran
 * integer is the standard ABI's as it is. Each status is laid out like its Fortran array. */
#ifdef DROPIN_MPICH

#include "generated/dropin/mpich.h"

#define DROPIN_NAME "MPICH"
#define DROPIN_HANDLE_BASE 0

typedef uint32_t their_handle; /* but a file's is as wide as a pointer */

typedef struct their_status {
    uint32_t low_bytes, high_bytes_and_cancelled;
    int source, tag, error;
} their_status;

static inline int64_t their_status_bytes(const their_status *status)
{
    return (int64_t)(status->high_bytes_and_cancelled >> 1) << 32 | status->low_bytes;
}

static inline bool their_status_cancelled(const their_status *status)
{
    return status->high_bytes_and_cancelled & 1;
}

static inline void their_status_set(their_status *status, int64_t bytes, bool cancelled)
{
    status->low_bytes = (uint32_t)bytes;
    status->high_bytes_and_cancelled = (uint32_t)(bytes >> 32) << 1 | cancelled;
}

#else

#include "generated/dropin/openmpi.h"

#define DROPIN_NAME "Open MPI"
#define DROPIN_HANDLE_BASE ((uintptr_t)1 << 56) /* above every address */

typedef uintptr_t their_handle;

typedef struct __attribute__((packed, aligned(4))) their_status {
    int source, tag, error, cancelled;
    int64_t bytes;
} their_status;

static inline int64_t their_status_bytes(const their_status *status)
{
    return status->bytes;
}

static inline bool their_status_cancelled(const their_status *status)
{
    return status->cancelled;
}

static inline void their_status_set(their_status *status, int64_t bytes, bool cancelled)
{
    status->bytes = bytes;
    status->cancelled = cancelled;
}

#endif

_Static_assert(sizeof(their_status) == THEIR_F_STATUS_SIZE * sizeof(int), "a status is an array");

#endif

/* What the generated entry points use. */
#ifndef OMPI_BINDINGS_C_ENTRY_H
#define OMPI_BINDINGS_C_ENTRY_H

#include <limits.h>

#include "ompi/core/comm.h"
#include "ompi/core/error.h"
#include "ompi/core/session.h"
#include "ompi/datatype/datatype.h"
#include "ompi/datatype/device.h"
#include "ompi/diagnose/diagnose.h"
#include "ompi/mpit/delivery.h"
#include "ompi/runtime/runtime.h"
#include "opal/progress/lock.h"
#include "opal/progress/shared.h"
#include "opal/progress/thread.h"

static inline bool ompi_is_dest(const ompi_comm *comm, int rank)
{
    return (unsigned)rank < (unsigned)comm->peer_count || rank == MPI_PROC_NULL;
}

static inline bool ompi_is_source(const ompi_comm *comm, int rank)
{
    return ompi_is_dest(comm, rank) || rank == MPI_ANY_SOURCE;
}

static inline bool ompi_is_too_long(int64_t count, const ompi_datatype *type)
{
    int64_t bytes;
    return __builtin_mul_overflow(count, type->size, &bytes);
}

#define ompi_too_long(name, count)                                                                 \
    ompi_error(MPI_ERR_COUNT, "%s is %lld, which is more bytes than there can be", name,           \
               (long long)(count))

/* The session that hears of an error on one or two groups, or NULL. Either may be NULL. The World
 * Model's session is hidden, and so is one that has ended. */
static inline ompi_object *ompi_scope_of_groups(const ompi_group *first, const ompi_group *second)
{
    const ompi_group *groups[] = {first, second};
    for (size_t i = 0; i < OPAL_LENGTH(groups); i++) {
        ompi_session *session = groups[i] ? groups[i]->session : NULL;
        if (session && session->object.kind == OMPI_SESSION)
            return &session->object;
    }
    return NULL;
}

static inline int ompi_narrow(int64_t value)
{
    return value < INT_MIN || value > INT_MAX ? MPI_UNDEFINED : (int)value;
}

#endif

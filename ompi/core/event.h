/* MPI_T events, as the rest of ompi raises them. Callers hold the lock.
 *
 * Raising only queues an event, so a packet handler may do it. The tools' callbacks run when the
 * MPI call is about to return, where the lock can be given up. */
#ifndef OMPI_CORE_EVENT_H
#define OMPI_CORE_EVENT_H

#include "opal/util/base.h"

/* Each comment lists the elements; ompi/mpit/event.c has their names for tools. */
typedef enum ompi_event_type {
    OMPI_EVENT_MESSAGE_ARRIVED, /* context, source, tag, bytes */
    OMPI_EVENT_MESSAGE_MATCHED, /* context, source, tag, bytes */
    OMPI_EVENT_COMM_CREATED,    /* context, handle, rank, size */
    OMPI_EVENT_ERROR_RAISED,    /* code, the handle of the object or 0 */
    OMPI_EVENT_SESSION_OPENED,  /* handle, thread level */
    OMPI_EVENT_SESSION_CLOSED,  /* handle */
    OMPI_EVENT_TYPES
} ompi_event_type;

enum { OMPI_EVENT_ELEMENTS = 4 };

extern OPAL_NEAR uint32_t ompi_events_heard; /* a bit for each type that has a registration */

/* Takes a type and its elements, which are evaluated only if a tool listens. It needs hooks.h. */
#define ompi_event(type, ...)                                                                      \
    (OPAL_UNLIKELY(ompi_events_heard & 1U << (type))                                               \
         ? ompi_hooks.queue_event(type, (const int64_t[OMPI_EVENT_ELEMENTS]){__VA_ARGS__})         \
         : (void)0)

#endif

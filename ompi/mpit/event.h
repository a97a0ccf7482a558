/* Events for tools, as the other chapters raise them. Callers hold the lock.
 *
 * Raising only queues an event, so a packet handler may do it. The tools' callbacks run when the
 * MPI call is about to return, where the lock can be given up. */
#ifndef OMPI_MPIT_EVENT_H
#define OMPI_MPIT_EVENT_H

#include "opal/base.h"

/* Each comment lists the elements; event.c has their names for tools. */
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
extern OPAL_NEAR bool ompi_events_due;

OPAL_COLD void ompi_event_queue(ompi_event_type type, const int64_t elements[OMPI_EVENT_ELEMENTS]);
OPAL_COLD void ompi_events_deliver(void);

/* Takes a type and its elements, which are evaluated only if a tool listens. */
#define ompi_event(type, ...)                                                                      \
    (OPAL_UNLIKELY(ompi_events_heard & 1U << (type))                                               \
         ? ompi_event_queue(type, (const int64_t[OMPI_EVENT_ELEMENTS]){__VA_ARGS__})               \
         : (void)0)

/* The last step of every entry point. */
static inline void ompi_events_flush(void)
{
    if (OPAL_UNLIKELY(ompi_events_due))
        ompi_events_deliver();
}

#endif

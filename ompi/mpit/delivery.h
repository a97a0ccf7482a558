/* The queue of events for tools, and their delivery. Callers hold the lock. */
#ifndef OMPI_MPIT_DELIVERY_H
#define OMPI_MPIT_DELIVERY_H

#include "ompi/core/event.h"

extern OPAL_NEAR bool ompi_events_due;

OPAL_COLD void ompi_event_queue(ompi_event_type type, const int64_t elements[OMPI_EVENT_ELEMENTS]);
OPAL_COLD void ompi_events_deliver(void);

/* The last step of every entry point. */
static inline void ompi_events_flush(void)
{
    if (OPAL_UNLIKELY(ompi_events_due))
        ompi_events_deliver();
}

#endif

/* Notifiers, by which an event loop learns that requests have completed. Callers hold the lock. */
#ifndef OMPI_CORE_NOTIFIER_H
#define OMPI_CORE_NOTIFIER_H

#include "ompi/core/request.h"

/* The `on_complete` of a request that has been added to a notifier. */
void ompi_notify(ompi_request *request);

/* A process has failed. Notifies of the receives that this holds up. */
void ompi_notify_held_up(void);

/* Makes every descriptor readable, as there is work that only a thread of the program may do. */
void ompi_notifiers_signal(void);

#endif

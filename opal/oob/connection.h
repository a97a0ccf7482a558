/* Couriers: connections to the door of a process on another host. Callers hold the lock.
 *
 * A courier either brings one letter, or is a tether, which lasts for as long as a subject is open
 * there and so tells when that process or its host is lost. It tries all the door's addresses at
 * once, so one that leads nowhere, or to somebody else, costs no time. */
#ifndef OPAL_COURIER_H
#define OPAL_COURIER_H

#include "opal/oob/listener.h"

/* Where the addresses fare differently, the last of these counts. */
typedef enum opal_courier_end {
    OPAL_COURIER_UNDER_WAY,
    OPAL_COURIER_UNREACHABLE, /* no address ever answered */
    OPAL_COURIER_REFUSED,     /* the process is not there */
    OPAL_COURIER_BROKEN,      /* it was there, and ended without a word */
    OPAL_COURIER_SILENT,      /* its host was there, and fell silent for network_timeout */
    OPAL_COURIER_DONE,        /* the letter has arrived, or the subject is closed */
} opal_courier_end;

typedef struct opal_courier opal_courier;

/* Runs once, during progress. `detail` names the address and the error. It may free the courier. */
typedef void opal_courier_fn(void *context, opal_courier_end end, const char *detail);

/* `ended` may be NULL. A letter arrives only once its receiver runs progress. */
OPAL_API opal_courier *opal_courier_send(const opal_door *to, uint64_t key, const void *data,
                                         size_t bytes, opal_courier_fn *ended, void *context);
OPAL_API opal_courier *opal_courier_tether(const opal_door *to, uint64_t subject,
                                           opal_courier_fn *ended, void *context);

OPAL_API opal_courier_end opal_courier_state(const opal_courier *courier);

/* Of a courier that has ended: the address and the error. */
OPAL_API const char *opal_courier_detail(const opal_courier *courier);

/* Runs progress until it has ended. */
OPAL_API opal_courier_end opal_courier_wait(const opal_courier *courier);

/* Calls it back if it is under way. Takes NULL too. */
OPAL_API void opal_courier_free(opal_courier *courier);

#endif

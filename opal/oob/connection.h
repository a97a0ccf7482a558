/* Couriers: connections to the door of a process on another host. Callers hold the lock.
 *
 * A courier either brings one letter, or is a tether, which lasts for as long as a subject is open
 * there and so tells when that process or its host is lost. It tries all the door's addresses at
 * once, so one that leads nowhere, or to somebody else, costs no time. */
#ifndef OPAL_OOB_CONNECTION_H
#define OPAL_OOB_CONNECTION_H

#include "opal/oob/listener.h"

/* Where the addresses fare differently, the last of these counts. */
typedef enum opal_connection_end {
    OPAL_CONNECTION_UNDER_WAY,
    OPAL_CONNECTION_UNREACHABLE, /* no address ever answered */
    OPAL_CONNECTION_REFUSED,     /* the process is not there */
    OPAL_CONNECTION_BROKEN,      /* it was there, and ended without a word */
    OPAL_CONNECTION_SILENT,      /* its host was there, and fell silent for network_timeout */
    OPAL_CONNECTION_DONE,        /* the letter has arrived, or the subject is closed */
} opal_connection_end;

typedef struct opal_connection opal_connection;

/* Runs once, during progress. `detail` names the address and the error. It may free the courier. */
typedef void opal_connection_fn(void *context, opal_connection_end end, const char *detail);

/* `ended` may be NULL. A letter arrives only once its receiver runs progress. */
OPAL_API opal_connection *opal_connection_send(const opal_listener *to, uint64_t key,
                                               const void *data, size_t bytes,
                                               opal_connection_fn *ended, void *context);
OPAL_API opal_connection *opal_connection_heartbeat(const opal_listener *to, uint64_t subject,
                                                    opal_connection_fn *ended, void *context);

OPAL_API opal_connection_end opal_connection_state(const opal_connection *connection);

/* Of a courier that has ended: the address and the error. */
OPAL_API const char *opal_connection_detail(const opal_connection *connection);

/* Runs progress until it has ended. */
OPAL_API opal_connection_end opal_connection_wait(const opal_connection *connection);

/* Calls it back if it is under way. Takes NULL too. */
OPAL_API void opal_connection_free(opal_connection *connection);

#endif

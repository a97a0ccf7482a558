/* Out-of-band connections to the listener of a process on another host. Callers hold the lock.
 *
 * A connection either carries one message, or is a heartbeat connection. That stays up for as long
 * as a subject is open at the listener, and so reveals the loss of that process or its host. All
 * the listener's addresses are tried at once, so one that leads nowhere, or to another program,
 * costs no time. */
#ifndef OPAL_OOB_CONNECTION_H
#define OPAL_OOB_CONNECTION_H

#include "opal/oob/listener.h"

/* How a connection ended. If its addresses end differently, the greatest value counts. */
typedef enum opal_connection_end {
    OPAL_CONNECTION_UNDER_WAY,
    OPAL_CONNECTION_UNREACHABLE, /* no address ever answered */
    OPAL_CONNECTION_REFUSED,     /* the process is not there */
    OPAL_CONNECTION_BROKEN,      /* the process was there, and ended without a goodbye */
    OPAL_CONNECTION_SILENT,      /* its host was there, and fell silent for network_timeout */
    OPAL_CONNECTION_DONE,        /* the message has arrived, or the subject is closed */
} opal_connection_end;

typedef struct opal_connection opal_connection;

/* Runs once, during progress. `detail` names the address and the error. It may free the
 * connection. */
typedef void opal_connection_fn(void *context, opal_connection_end end, const char *detail);

/* `ended` may be NULL. A message arrives only once its receiver runs progress. */
OPAL_API opal_connection *opal_connection_send(const opal_listener *to, uint64_t key,
                                               const void *data, size_t bytes,
                                               opal_connection_fn *ended, void *context);
OPAL_API opal_connection *opal_connection_heartbeat(const opal_listener *to, uint64_t subject,
                                                    opal_connection_fn *ended, void *context);

OPAL_API opal_connection_end opal_connection_state(const opal_connection *connection);

/* The address and the error of a connection that has ended. */
OPAL_API const char *opal_connection_detail(const opal_connection *connection);

/* Runs progress until it has ended. */
OPAL_API opal_connection_end opal_connection_wait(const opal_connection *connection);

/* Cancels the connection if it is under way. Takes NULL too. */
OPAL_API void opal_connection_free(opal_connection *connection);

#endif

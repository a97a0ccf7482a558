/* Connections to the services of other processes (opal/oob/service.h). Callers hold the lock.
 *
 * A heartbeat connection stays up for as long as its service is open, and so reveals the loss of
 * that process or its host. */
#ifndef OPAL_OOB_CONNECTION_H
#define OPAL_OOB_CONNECTION_H

#include "opal/oob/dialer.h"
#include "opal/oob/oob.h"
#include "opal/oob/service.h"

typedef struct opal_connection opal_connection;

/* Runs once, during progress. `detail` names the address and the error. It may free the
 * connection. */
typedef void opal_connection_fn(void *context, opal_connection_end end, const char *detail);

/* Where a process receives out-of-band messages. Unlike an endpoint address, it never goes stale.
 */
typedef struct opal_contact {
    opal_address oob;
    opal_listener_address listener;
} opal_contact;

/* Sends an out-of-band message to any host. On ours, it returns what opal_oob_send() does and
 * stores NULL. Otherwise it stores a connection, which is done once the receiver's progress has put
 * the message in its mailbox. If `connection` is NULL, that is freed when it ends. */
OPAL_API int opal_oob_post(const opal_contact *to, uint64_t key, const void *data, size_t bytes,
                           opal_connection **connection);

/* The first is done once the service has closed, and the second after the handshake. `ended` may be
 * NULL. */
OPAL_API opal_connection *opal_connection_heartbeat(const opal_listener_address *to,
                                                    uint64_t service, opal_connection_fn *ended,
                                                    void *context);
OPAL_API opal_connection *opal_connection_open(const opal_dial *dial, opal_connection_fn *ended,
                                               void *context);

/* Takes over the socket of one from opal_connection_open() that is done. */
OPAL_API int opal_connection_take_socket(opal_connection *connection);

/* NULL counts as done, here and in waiting. */
OPAL_API opal_connection_end opal_connection_state(const opal_connection *connection);

/* The address and the error of a connection that has ended. */
OPAL_API const char *opal_connection_detail(const opal_connection *connection);

/* Runs progress until it has ended. */
OPAL_API opal_connection_end opal_connection_wait(const opal_connection *connection);

/* Cancels the connection if it is under way. Takes NULL too. */
OPAL_API void opal_connection_free(opal_connection *connection);

#endif

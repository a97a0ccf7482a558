/* The services on this process's one listener, which is open only while one of them is. Callers
 * hold the lock.
 *
 * A service is a number that names one use of the listener, such as an MPI port or the tcp
 * transport. Whenever the listener is open, it also takes out-of-band messages. It sends one byte
 * once a message is in the mailbox, and on each heartbeat connection when its service closes. */
#ifndef OPAL_OOB_SERVICE_H
#define OPAL_OOB_SERVICE_H

#include "opal/oob/listener.h"

/* The services that are not hashes or random numbers. */
enum { OPAL_SERVICE_MESSAGE, OPAL_SERVICE_UNTIL_EXIT, OPAL_SERVICE_TRANSPORTS };

/* Opens a service, or widens its scope, and stores the listener's address. `accepted` runs during
 * progress. If it is NULL, the service keeps heartbeat connections. Unusable interface lists, which
 * are for the tcp transport to report, then only leave it with no address. */
OPAL_API opal_verdict opal_service_open(uint64_t service, int scope, opal_incoming_fn *accepted,
                                        opal_listener_address *address);

/* Opens a service for heartbeat connections from other hosts, or ends the job. */
OPAL_API opal_listener_address opal_service_open_heartbeat(uint64_t service);

/* Ends the service's heartbeat connections in order. Does nothing if it is not open. */
OPAL_API void opal_service_close(uint64_t service);

#endif

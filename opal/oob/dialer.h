/* Connects to a listener (opal/oob/listener.h) and shakes hands with it. It runs on any libevent
 * base, and needs neither MPI nor the lock. */
#ifndef OPAL_OOB_DIALER_H
#define OPAL_OOB_DIALER_H

#include "opal/oob/listener.h"

/* How a connection ended. If its addresses end differently, the greatest value counts. */
typedef enum opal_connection_end {
    OPAL_CONNECTION_UNDER_WAY,
    OPAL_CONNECTION_UNREACHABLE, /* no address ever answered */
    OPAL_CONNECTION_REFUSED,     /* the process or the service is not there */
    OPAL_CONNECTION_BROKEN,      /* the process was there, and ended without a goodbye */
    OPAL_CONNECTION_SILENT,      /* its host was there, and fell silent for network_timeout */
    OPAL_CONNECTION_DONE,
} opal_connection_end;

typedef struct opal_dial {
    opal_listener_address to; /* may be unchecked */
    int scope;                /* which of its addresses to try */
    opal_request request;     /* only its service and arguments count */
    int64_t timeout;          /* seconds for an address to connect; 0: network_timeout */
} opal_dial;

typedef struct opal_dial_result {
    opal_connection_end end;
    int fd;           /* for OPAL_CONNECTION_DONE, a socket like an opal_incoming's; otherwise -1 */
    char detail[384]; /* the address that was reached, or what went wrong at each */
} opal_dial_result;

typedef struct opal_dialer opal_dialer;

/* Runs once, from the event loop, and takes over the socket. The dialer has been freed by then. */
typedef void opal_dialer_fn(void *context, const opal_dial_result *result);

/* A listener that is stopped answers late, so an address that has connected has no time limit while
 * its host is up. */
OPAL_API opal_dialer *opal_dialer_start(struct event_base *base, const opal_dial *dial,
                                        opal_dialer_fn *ended, void *context);

/* Frees a dialer that has not ended. Takes NULL too. */
OPAL_API void opal_dialer_cancel(opal_dialer *dialer);

#endif

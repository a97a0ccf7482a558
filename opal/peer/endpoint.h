/* The transports' entries in an endpoint address. Private to this folder; callers hold the lock. */
#ifndef OPAL_PEER_ENDPOINT_H
#define OPAL_PEER_ENDPOINT_H

#include "opal/peer/peer.h"

/* Builds our endpoint address from the open transports. The caller frees it. */
opal_endpoint *opal_endpoint_make(opal_name name, uint32_t generation);

/* Copies the endpoint address at the start of these unchecked bytes, or returns NULL if it is
 * malformed. The caller frees the copy. */
opal_endpoint *opal_endpoint_read(const void *bytes, size_t available);

typedef struct opal_route {
    const opal_component *transport; /* NULL: there is none */
    const void *address;             /* in the peer's endpoint address */
    size_t address_bytes;
} opal_route;

/* The best transport between two processes. It is the same from both ends. */
opal_route opal_endpoint_route(const opal_endpoint *ours, const opal_endpoint *theirs);

/* The transport from a process to itself. */
extern const opal_transport_ops opal_loopback;

#endif

/* What a card says about transports. Private to the peers; callers hold the lock. */
#ifndef OPAL_PEER_ENDPOINT_H
#define OPAL_PEER_ENDPOINT_H

#include "opal/peer/peer.h"

/* Our card, from the open transports, to free(). */
opal_endpoint *opal_endpoint_make(opal_name name, uint32_t generation);

/* A copy of the card at the start of these unchecked bytes, to free(), or NULL if it is bad. */
opal_endpoint *opal_endpoint_read(const void *bytes, size_t available);

typedef struct opal_route {
    const opal_component *transport; /* NULL: there is none */
    const void *address;             /* in the peer's card */
    size_t address_bytes;
} opal_route;

/* The best transport between two processes. It is the same from both ends. */
opal_route opal_endpoint_route(const opal_endpoint *ours, const opal_endpoint *theirs);

/* The transport from a process to itself. */
extern const opal_transport_ops opal_loopback;

#endif

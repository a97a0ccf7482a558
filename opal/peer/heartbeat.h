/* Heartbeat connections to peers on other hosts. They turn the loss of a host or a network link
 * into an error even when no message is in flight, whatever the transport. Callers hold the
 * lock. */
#ifndef OPAL_PEER_HEARTBEAT_H
#define OPAL_PEER_HEARTBEAT_H

#include "opal/peer/peer.h"

/* Watches a peer that has been introduced, unless it is on this host or too many are watched. */
void opal_heartbeat_start(opal_peer *peer);
void opal_heartbeat_stop(opal_peer *peer);

#endif

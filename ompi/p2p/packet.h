/* Packets between processes, below matching. The first byte of each is its type. Callers hold the
 * lock. */
#ifndef OMPI_P2P_PACKET_H
#define OMPI_P2P_PACKET_H

#include "opal/peer/peer.h"

typedef enum ompi_packet_type {
    OMPI_PACKET_EAGER,
    OMPI_PACKET_MORE,
    OMPI_PACKET_RTS,
    OMPI_PACKET_CTS,
    OMPI_PACKET_DATA,
    OMPI_PACKET_FIN,
    OMPI_PACKET_WRITTEN,
    OMPI_PACKET_WITHDRAW,
    OMPI_PACKET_RETURNED,
    OMPI_PACKET_CREDIT,
    OMPI_PACKET_RMA,
    OMPI_PACKET_FT,
    OMPI_PACKET_SURVEY,
    OMPI_PACKET_CHECK,
    OMPI_PACKET_TYPES
} ompi_packet_type;

/* Runs inside progress, so it may send and post but never wait. The packet is aligned to 8, valid
 * during the call, and unchecked beyond its type: return false if it is malformed. */
typedef bool ompi_packet_handler(opal_peer *from, const void *packet, size_t bytes);

/* The handlers by packet type, defined in ompi/runtime/hooks.c. */
extern OPAL_NEAR ompi_packet_handler *const ompi_packet_handlers[OMPI_PACKET_TYPES];

/* Sends a header and a payload of at most OPAL_PACKET_MIN bytes together, or of as many as the
 * peer's link takes if there is one, or queues a copy. Packets
 * to one peer arrive in order. Those to this process arrive in later progress, and those to a
 * failed one are dropped. Never runs progress. */
void ompi_packet_send(opal_peer *to, const void *header, size_t header_bytes, const void *payload,
                      size_t payload_bytes);

/* How many packets and sends wait for room towards this peer. */
size_t ompi_packet_backlog(const opal_peer *to);

#endif

/* What this process keeps about its traffic with one peer. Private to ompi/p2p. */
#ifndef OMPI_P2P_CHANNEL_H
#define OMPI_P2P_CHANNEL_H

#include "ompi/core/transfer.h"
#include "ompi/p2p/packet.h"
#include "opal/progress/spinlock.h"
#include "opal/util/writer.h"

typedef struct ompi_channel {
    opal_spinlock lock; /* in shared mode, guards the credit and sending */
    opal_peer *peer;
    opal_link_limits limits; /* valid while peer->transport is set */
    opal_list backlog;       /* of ompi_outgoing; holds a reference to the peer unless empty */
    size_t backlog_length;
    opal_list busy;
    int64_t stalled_since; /* when the backlog was first found stuck, or 0 */
    bool has_new_items;    /* since its sends were last buffered */
    opal_writer writer;    /* if the transport shares memory */

    /* Flow control, in the units of credit.h. As a sender, we may send `credit` more eagerly, and
     * `window` once all credit is returned. As a receiver, we have yet to return `owed`, and have
     * `granted` this much beyond the initial window. */
    int64_t credit, window, owed, granted;
    opal_list starved; /* of ompi_rts, oldest first */
    opal_list in_starving;
    bool draining;

    /* Where the rest of a multi-packet eager message goes: a matched receive, or an unexpected
     * message. Its packets arrive consecutively. */
    ompi_request *filling;
    ompi_message *gathering;
} ompi_channel;

ompi_channel *ompi_channel_new(opal_peer *peer);

static inline ompi_channel *ompi_channel_of(opal_peer *peer)
{
    return OPAL_LIKELY(peer->channel) ? peer->channel : ompi_channel_new(peer);
}

/* Whether a packet may go straight to the transport. */
static inline bool ompi_channel_is_clear(const opal_peer *peer)
{
    const ompi_channel *channel = peer->channel;
    return channel && peer->transport && !channel->backlog_length && !peer->failed;
}

/* Makes the link if there is none, and returns whether there is one. */
bool ompi_channel_connect(ompi_channel *channel);

/* Pushes the item now, or queues it. Its `over` may be called before this returns. */
void ompi_channel_send(opal_peer *to, ompi_outgoing *item);

/* Takes back a queued item, of which nothing has been pushed. */
void ompi_channel_recall(opal_peer *to, ompi_outgoing *item);

/* Puts another item in the place of a queued one. */
void ompi_channel_replace(ompi_outgoing *item, ompi_outgoing *successor);

/* The peer's hooks (opal/peer/peer.h). */
void ompi_channel_deliver(opal_peer *from, const void *packet, size_t bytes);
void ompi_channel_introduced(opal_peer *peer);
void ompi_channel_free(opal_peer *peer);
void ompi_channel_drop_backlog(opal_peer *peer);

/* Whether nothing waits in any backlog. */
bool ompi_channels_idle(void);

#endif

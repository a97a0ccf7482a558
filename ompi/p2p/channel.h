/* What this process keeps about its traffic with one peer. Private to ompi/p2p. */
#ifndef OMPI_P2P_CHANNEL_H
#define OMPI_P2P_CHANNEL_H

#include "ompi/core/transfer.h"
#include "ompi/p2p/packet.h"
#include "ompi/p2p/race.h"
#include "opal/util/writer.h"

typedef struct ompi_channel {
    opal_peer *peer;
    opal_link_limits limits; /* valid while peer->transport is set */
    opal_list backlog;       /* of ompi_outgoing; while there is any, we hold the peer */
    size_t backlog_length;
    opal_list busy;
    opal_writer writer;    /* if the transport shares memory */
    int nonblocking_sends; /* under way; see pipeline.c */
    ompi_races *races;
    uint64_t *words_in_use; /* a bit for each; see ticket.c */

    /* Flow control, in the units of credit.h. As a sender, we may send `credit` more unasked, and
     * `window` once all is repaid. As a receiver, we have yet to repay `owed`, and have `granted`
     * this much beyond the first window. */
    int64_t credit, window, owed, granted;
    opal_list starved; /* of ompi_rts, oldest first */
    opal_list in_starving;
    bool draining;

    /* Where the rest of a short message goes. Its packets follow one another. */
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
void ompi_channel_free(opal_peer *peer);
void ompi_channel_drop_backlog(opal_peer *peer);

/* Whether nothing waits in any backlog. */
bool ompi_channels_idle(void);

#endif

/* What this process keeps about its traffic with one peer. Private to ompi/p2p. */
#ifndef OMPI_CHANNEL_H
#define OMPI_CHANNEL_H

#include "ompi/p2p/packet.h"
#include "ompi/p2p/race.h"
#include "ompi/p2p/transfer.h"
#include "opal/writer.h"

typedef struct ompi_channel {
    opal_peer *peer;
    opal_link_limits limits; /* valid while peer->transport is set */
    opal_list backlog;       /* of ompi_outgoing; while there is any, we hold the peer */
    size_t backlog_length;
    opal_list busy;
    opal_writer writer; /* if the transport shares memory */
    int aloof_sends;    /* under way; see pipeline.c */
    ompi_races *races;

    /* Flow control: how much more we may send unasked, and how much of the peer's we have used up
     * without telling it. Both are in units of OMPI_CREDIT_UNIT bytes. */
    int64_t credit, owed;

    /* Where the rest of a short message goes. Its packets follow one another. */
    ompi_request *filling;
    ompi_message *gathering;
} ompi_channel;

enum {
    OMPI_CREDIT_UNIT = 256,
    OMPI_CREDIT_RETURN = 256 /* units; a quarter of the least window */
};

/* One unit stands for the receiver's record of the message. */
static inline int64_t ompi_credit_cost(int64_t bytes)
{
    return 1 + (int64_t)((uint64_t)bytes / OMPI_CREDIT_UNIT);
}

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

/* The peer's hooks (opal/peer.h). */
void ompi_channel_deliver(opal_peer *from, const void *packet, size_t bytes);
void ompi_channel_reset_credit(opal_peer *peer);
void ompi_channel_drop_backlog(opal_peer *peer);

/* Whether nothing waits in any backlog. */
bool ompi_channels_idle(void);

/* Counts a short message as used up, and returns the credit once there is enough. */
void ompi_channel_return_credit(ompi_channel *channel);

static inline void ompi_channel_repay(ompi_channel *channel, int64_t bytes)
{
    channel->owed += ompi_credit_cost(bytes);
    if (OPAL_UNLIKELY(channel->owed >= OMPI_CREDIT_RETURN))
        ompi_channel_return_credit(channel);
}

#endif

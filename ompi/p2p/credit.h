/* Flow control of eager messages. Private to ompi/p2p and ompi/diagnose.
 *
 * A sender has credit with each peer, and spends it on eager messages. The receiver returns it as
 * it matches them. With no credit left, a message of eager size goes by rendezvous, and its RTS is
 * marked as starved. The receiver may then grant more, and prefetches the starved messages. */
#ifndef OMPI_P2P_CREDIT_H
#define OMPI_P2P_CREDIT_H

#include "ompi/p2p/channel.h"
#include "ompi/p2p/match.h"

enum {
    OMPI_CREDIT_UNIT = 256,
    OMPI_PREFETCH_OVERHEAD = 2 * OMPI_CREDIT_UNIT, /* bytes, for a prefetched message's request */
    OMPI_CREDIT_RETURN = 256                       /* units; a quarter of the least window */
};

/* The extra unit pays for the receiver's record of the message. */
static inline int64_t ompi_credit_cost(int64_t bytes)
{
    return 1 + (int64_t)((uint64_t)bytes / OMPI_CREDIT_UNIT);
}

/* Called when a channel is made and when it is freed. */
void ompi_credit_open(ompi_channel *channel);
void ompi_credit_close(ompi_channel *channel);

/* Restores the full window when a peer is introduced again, as it may have dropped what it owed. */
void ompi_credit_reset(opal_peer *peer);

void ompi_credit_return(ompi_channel *channel);

/* Counts an eager message as consumed, and returns the credit once enough is owed. The credit for
 * one long message waits, if that leaves the sender some, since a reply carries it for nothing. */
static inline void ompi_credit_repay(ompi_channel *channel, int64_t bytes)
{
    bool was_due = channel->owed >= OMPI_CREDIT_RETURN;
    channel->owed += ompi_credit_cost(bytes);
    if (OPAL_UNLIKELY(was_due || channel->owed >= 3 * OMPI_CREDIT_RETURN))
        ompi_credit_return(channel);
}

/* The same in shared mode. Returns false, with no effect, if it needs the exclusive lock. */
bool ompi_credit_repay_shared(ompi_channel *channel, int64_t bytes);

/* Whether some sender may be starved, so that received messages must be noted as drained. */
bool ompi_credit_is_short(void);

/* A starved RTS has arrived. `unexpected` is its message, or NULL if it has matched. That message
 * may be freed before this returns. */
void ompi_credit_note_starved(ompi_channel *channel, ompi_message *unexpected);

/* The program has received an unexpected message, so it is keeping up with that peer. */
extern OPAL_NEAR bool ompi_credit_draining;

static inline void ompi_credit_note_drained(ompi_channel *channel)
{
    ompi_credit_draining = channel->draining = true;
}

/* Whether a starved sender will get more credit if this rank keeps waiting. */
bool ompi_credit_will_grow(void);

/* If a sender is starved and the limit allows no more credit, the bytes granted; otherwise 0. */
int64_t ompi_credit_limit_reached(void);

#endif

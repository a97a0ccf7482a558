/* The two matching queues: posted receives and unexpected messages. Both take constant time, with
 * or without wildcards. Private to ompi/p2p. */
#ifndef OMPI_P2P_MATCH_H
#define OMPI_P2P_MATCH_H

#include "ompi/core/request.h"
#include "opal/util/counter.h"

enum { OMPI_PATTERNS = 4 }; /* which of the source and the tag are wildcards */

/* An unexpected message. It has a handle only after a matched probe. */
struct ompi_message {
    ompi_object object;
    opal_list arrival;
    ompi_match_node nodes[OMPI_PATTERNS]; /* the first has its true envelope */
    opal_peer *from;                      /* a reference */
    ompi_comm *comm;                      /* a reference, after a matched probe */
    int64_t bytes, arrived;
    bool is_rendezvous;
    _Alignas(8) char data[]; /* an eager payload, or an ompi_rts */
};

typedef struct ompi_rts {
    uint64_t token, ticket;
    bool registered;
    opal_region region;
    opal_list in_starved;   /* see credit.h */
    ompi_request *prefetch; /* an internal receive that has matched it, or NULL */
} ompi_rts;

static inline ompi_rts *ompi_rts_of(ompi_message *message)
{
    return (ompi_rts *)message->data;
}

static inline ompi_message *ompi_message_of(ompi_rts *rts)
{
    return OPAL_CONTAINER(rts, ompi_message, data);
}

/* For the inline functions. */
extern OPAL_NEAR opal_list ompi_unhashed;
extern OPAL_NEAR size_t ompi_hashed_count;
extern OPAL_NEAR opal_counter *ompi_posted_level;
ompi_request *ompi_match_hashed(const ompi_envelope *message); /* it stays posted */

/* Posts a receive whose transfer.node.envelope is set. */
static inline void ompi_match_post(ompi_request *receive)
{
    receive->transfer.state = OMPI_TRANSFER_POSTED;
    receive->transfer.stamp = 0;
    opal_list_append(&ompi_unhashed, &receive->transfer.node.link);
    ompi_posted_level->value++;
}

void ompi_match_unhash(ompi_request *receive);

static inline void ompi_match_unpost(ompi_request *receive)
{
    OPAL_ASSERT(receive->transfer.state == OMPI_TRANSFER_POSTED && ompi_posted_level->value > 0);
    if (OPAL_UNLIKELY(receive->transfer.stamp))
        ompi_match_unhash(receive);
    opal_list_remove(&receive->transfer.node.link);
    ompi_posted_level->value--;
}

/* The oldest receive, if it is not hashed and the message matches it. It stays posted. */
static inline ompi_request *ompi_match_oldest(const ompi_envelope *message)
{
    if (OPAL_UNLIKELY(ompi_hashed_count || opal_list_empty(&ompi_unhashed)))
        return NULL;
    ompi_request *oldest = OPAL_CONTAINER(ompi_unhashed.next, ompi_request, transfer.node.link);
    const ompi_envelope *wanted = &oldest->transfer.node.envelope;
    if (OPAL_UNLIKELY(wanted->context != message->context ||
                      (wanted->source != message->source && wanted->source != MPI_ANY_SOURCE) ||
                      (wanted->tag != message->tag && wanted->tag != MPI_ANY_TAG)))
        return NULL;
    return oldest;
}

static inline void ompi_match_take_oldest(ompi_request *oldest)
{
    opal_list_remove(&oldest->transfer.node.link);
    ompi_posted_level->value--;
}

/* The earliest receive that a message matches, or NULL. It stays posted. */
static inline ompi_request *ompi_match_receive(const ompi_envelope *message)
{
    ompi_request *oldest = ompi_match_oldest(message);
    if (OPAL_LIKELY(oldest) || (!ompi_hashed_count && opal_list_empty(&ompi_unhashed)))
        return oldest;
    return ompi_match_hashed(message);
}

void ompi_match_add_unexpected(ompi_message *message); /* with nodes[0].envelope set */
void ompi_match_remove_unexpected(ompi_message *message);
void ompi_match_free(ompi_message *message); /* one that is no longer queued */

/* The earliest unexpected message that a receive matches, or NULL. It stays queued. */
ompi_message *ompi_match_message(const ompi_envelope *receive);

/* The unexpected RTS with this envelope and token, or NULL. */
ompi_message *ompi_match_rts(const ompi_envelope *envelope, const opal_peer *from, uint64_t token);

/* Every unexpected message, oldest first, linked by `arrival`. */
extern OPAL_NEAR opal_list ompi_unexpected;

/* Called when the runtime opens and closes. The queues must be empty at the close. */
void ompi_match_open(void);
void ompi_match_close(void);

#endif

/* The two matching queues: receives that wait for a message, and messages that wait for a receive.
 * Both take constant time, with or without wildcards. Private to ompi/p2p. */
#ifndef OMPI_MATCH_H
#define OMPI_MATCH_H

#include "ompi/request/request.h"
#include "opal/counter.h"

enum { OMPI_PATTERNS = 4 }; /* which of the source and the tag are wildcards */

/* A message that came before its receive. It has a handle only after a matched probe. */
struct ompi_message {
    ompi_object object;
    opal_list arrival;
    ompi_match_node nodes[OMPI_PATTERNS]; /* the first has its true envelope */
    opal_peer *from;                      /* a reference */
    ompi_comm *comm;                      /* a reference, after a matched probe */
    int64_t bytes, arrived;
    bool offered, exposed;
    uint64_t token;
    opal_region region;
    char data[]; /* of a short message */
};

/* For the inline functions. */
extern OPAL_NEAR opal_list ompi_unhashed;
extern OPAL_NEAR size_t ompi_hashed_count;
extern OPAL_NEAR opal_counter *ompi_posted_level;
ompi_request *ompi_match_hashed(const ompi_envelope *message);

/* With transfer.node.envelope set. */
static inline void ompi_match_post(ompi_request *receive)
{
    receive->transfer.leg = OMPI_LEG_POSTED;
    receive->transfer.stamp = 0;
    opal_list_append(&ompi_unhashed, &receive->transfer.node.link);
    ompi_posted_level->value++;
}

void ompi_match_unpost(ompi_request *receive);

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

/* Takes out the earliest receive that a message matches, or returns NULL. */
static inline ompi_request *ompi_match_receive(const ompi_envelope *message)
{
    ompi_request *oldest = ompi_match_oldest(message);
    if (OPAL_UNLIKELY(!oldest))
        return ompi_hashed_count || !opal_list_empty(&ompi_unhashed) ? ompi_match_hashed(message)
                                                                     : NULL;
    ompi_match_take_oldest(oldest);
    return oldest;
}

void ompi_match_park(ompi_message *message); /* with nodes[0].envelope set */
void ompi_match_unpark(ompi_message *message);
void ompi_match_free(ompi_message *message); /* one that is not parked */

/* The earliest message that a receive matches, or NULL. It stays parked. */
ompi_message *ompi_match_message(const ompi_envelope *receive);

/* The parked offer with this envelope and token, or NULL. */
ompi_message *ompi_match_offer(const ompi_envelope *envelope, const opal_peer *from,
                               uint64_t token);

/* Every parked message, oldest first, by `arrival`. */
extern OPAL_NEAR opal_list ompi_parked;

/* Bracket the runtime. The queues are empty at the close. */
void ompi_match_open(void);
void ompi_match_close(void);

#endif

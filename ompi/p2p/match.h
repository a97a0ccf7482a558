/* Each communicator's two matching queues: posted receives and unexpected messages. Both take
 * constant time, with or without wildcards. Private to ompi/p2p and ompi/diagnose. */
#ifndef OMPI_P2P_MATCH_H
#define OMPI_P2P_MATCH_H

#include "ompi/core/comm.h"
#include "ompi/core/request.h"
#include "opal/progress/spinlock.h"
#include "opal/util/map.h"

enum { OMPI_PATTERNS = 4 }; /* which of the source and the tag are wildcards */

typedef struct ompi_match_table {
    opal_list *chains; /* NULL until the first entry */
    int bits;
    size_t count;
} ompi_match_table;

/* The queues of one context, at all of its offsets. They are made by the first receive or message,
 * which may come before the communicator exists here. */
typedef struct ompi_queues {
    _Alignas(OPAL_CACHE_LINE) opal_spinlock lock; /* for threads that share the global lock */
    uint8_t filed_under;                          /* a bit for each pattern in `messages` */
    bool files_tokens;          /* in `by_token`, since an RTS has been withdrawn */
    opal_list unhashed;         /* the receives that are not in `receives` */
    opal_list unexpected;       /* oldest first, linked by `arrival` */
    int64_t posted, unreceived; /* the lengths of the two queues */
    int64_t eager_bytes;        /* what the unexpected messages occupy */
    ompi_match_table receives, messages;
    size_t receives_with[OMPI_PATTERNS];
    uint64_t stamps;
    opal_map by_token; /* the unexpected RTSs */

    uint64_t context;
    ompi_comm *comm; /* NULL until it has used them */
    int sends;       /* how many that have a request are under way */
    int probes;      /* how many threads wait in a probe */
} ompi_queues;

/* An unexpected message. It has a handle only after a matched probe. */
struct ompi_message {
    ompi_object object;
    opal_list arrival;
    ompi_match_node nodes[OMPI_PATTERNS]; /* the first has its true envelope */
    ompi_queues *queues;
    opal_peer *from; /* a reference, if it is of another job */
    ompi_comm *comm; /* a reference, after a matched probe */
    int64_t bytes, arrived;
    bool is_rendezvous;
    bool has_credit;         /* its sender has spent credit on its payload */
    _Alignas(8) char data[]; /* an ompi_rts if it is one, and then any payload */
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

/* Finding the queues (queues.c) */

OPAL_COLD ompi_queues *ompi_queues_adopt(ompi_comm *comm);

static inline ompi_queues *ompi_queues_of(ompi_comm *comm)
{
    return OPAL_LIKELY(comm->queues) ? comm->queues : ompi_queues_adopt(comm);
}

/* The queues for a message that has arrived, or NULL if they do not exist yet. Only the thread that
 * polls may ask. */
extern OPAL_NEAR ompi_queues *ompi_latest_queues;
ompi_queues *ompi_queues_look_up(uint64_t context);

static inline ompi_queues *ompi_queues_find(const ompi_envelope *message)
{
    uint64_t context = message->context - message->context % OMPI_CONTEXT_OFFSETS;
    return OPAL_LIKELY(ompi_latest_queues->context == context) ? ompi_latest_queues
                                                               : ompi_queues_look_up(context);
}

/* The same, but it makes them. Returns NULL if the communicator has been freed. */
ompi_queues *ompi_queues_for(const ompi_envelope *message);

/* Returns all queues in turn, then NULL. Start with *cursor 0, and make or free none meanwhile. */
ompi_queues *ompi_queues_next(size_t *cursor);

/* Called when the runtime opens and closes. Closing needs every queue to be empty. */
void ompi_queues_open(void);
void ompi_queues_close(void);

/* Discards every unexpected message, and returns whether there was one. */
bool ompi_queues_discard_all(void);

/* Receives */

static inline bool ompi_envelope_matches(const ompi_envelope *receive, const ompi_envelope *message)
{
    return receive->context == message->context &&
           (receive->source == message->source || receive->source == MPI_ANY_SOURCE) &&
           (receive->tag == message->tag || receive->tag == MPI_ANY_TAG);
}

/* Posts a receive whose transfer.node.envelope is set. The caller counts it as outstanding work. */
static inline void ompi_match_post(ompi_queues *queues, ompi_request *receive)
{
    receive->transfer.state = OMPI_TRANSFER_POSTED;
    receive->transfer.stamp = 0;
    opal_list_append(&queues->unhashed, &receive->transfer.node.link);
    queues->posted++;
}

void ompi_match_unhash(ompi_queues *queues, ompi_request *receive);

static inline void ompi_match_unpost(ompi_queues *queues, ompi_request *receive)
{
    OPAL_ASSERT(receive->transfer.state == OMPI_TRANSFER_POSTED && queues->posted > 0);
    if (OPAL_UNLIKELY(receive->transfer.stamp))
        ompi_match_unhash(queues, receive);
    opal_list_remove(&receive->transfer.node.link);
    queues->posted--;
}

/* The oldest receive, if none is hashed and the message matches it. It stays posted. */
static inline ompi_request *ompi_match_oldest(ompi_queues *queues, const ompi_envelope *message)
{
    if (OPAL_UNLIKELY(queues->receives.count || opal_list_empty(&queues->unhashed)))
        return NULL;
    ompi_request *oldest = OPAL_CONTAINER(queues->unhashed.next, ompi_request, transfer.node.link);
    return OPAL_LIKELY(ompi_envelope_matches(&oldest->transfer.node.envelope, message)) ? oldest
                                                                                        : NULL;
}

ompi_request *ompi_match_search(ompi_queues *queues, const ompi_envelope *message);

/* The earliest receive that a message matches, or NULL. It stays posted. */
static inline ompi_request *ompi_match_receive(ompi_queues *queues, const ompi_envelope *message)
{
    ompi_request *oldest = ompi_match_oldest(queues, message);
    return OPAL_LIKELY(oldest) ? oldest : ompi_match_search(queues, message);
}

/* Messages */

/* A message that is in no queue yet, with room for an ompi_rts, its payload, or both. */
ompi_message *ompi_message_new(ompi_queues *queues, opal_peer *from, const ompi_envelope *envelope,
                               int64_t bytes, bool is_rendezvous, bool has_payload);

/* Needs the exclusive lock, and takes NULL too. For a message from our job, free() does as well. */
void ompi_message_free(ompi_message *message);

void ompi_match_add_unexpected(ompi_message *message);
void ompi_match_remove_unexpected(ompi_message *message);

/* The earliest unexpected message that a receive matches, or NULL. It stays queued. */
ompi_message *ompi_match_message(ompi_queues *queues, const ompi_envelope *receive);

/* The unexpected RTS with this token, or NULL. */
ompi_message *ompi_match_rts(ompi_queues *queues, const opal_peer *from, uint64_t token);

#endif

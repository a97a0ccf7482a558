/* The life of the matching queues, and how a message finds those of its context. */
#include <stdlib.h>

#include "ompi/p2p/protocol.h"
#include "opal/util/counter.h"

static opal_map by_context;
/* No message has this context. */
static ompi_queues none = {.context = 1, .unhashed = OPAL_LIST_INIT(none.unhashed)};
ompi_queues *ompi_latest_queues = &none;

/* Only the latest freed contexts are kept: a message for an older one waits until the close. */
enum { REMEMBERED = 256 };
static uint64_t freed[REMEMBERED];
static size_t freed_count;
static opal_map freed_set;

static ompi_queues *make(uint64_t context)
{
    ompi_queues *queues = opal_alloc_lines(1, sizeof *queues);
    queues->context = context;
    opal_list_init(&queues->unhashed);
    opal_list_init(&queues->unexpected);
    opal_map_put(&by_context, context, queues);
    return queues;
}

static void destroy(ompi_queues *queues)
{
    OPAL_ASSERT(!queues->posted && !queues->unreceived && !queues->eager_bytes && !queues->sends);
    if (queues->comm)
        queues->comm->queues = NULL;
    ompi_latest_queues = &none;
    free(queues->receives.chains);
    free(queues->messages.chains);
    free(queues);
}

ompi_queues *ompi_queues_adopt(ompi_comm *comm)
{
    ompi_queues *early = opal_map_get(&by_context, comm->context);
    comm->queues = early ? early : make(comm->context);
    comm->queues->comm = comm;
    return comm->queues;
}

ompi_queues *ompi_queues_look_up(uint64_t context)
{
    ompi_queues *queues = opal_map_get(&by_context, context);
    if (queues)
        ompi_latest_queues = queues;
    return queues;
}

ompi_queues *ompi_queues_for(const ompi_envelope *message)
{
    ompi_queues *queues = ompi_queues_find(message);
    uint64_t context = message->context - message->context % OMPI_CONTEXT_OFFSETS;
    return queues || opal_map_get(&freed_set, context) ? queues : make(context);
}

ompi_queues *ompi_queues_next(size_t *cursor)
{
    return opal_map_next(&by_context, cursor);
}

/* Discarding a message may send a packet, but changes no queue. */
static bool discard_messages(ompi_queues *queues)
{
    bool any = queues->unreceived;
    OPAL_LIST_EACH (message, &queues->unexpected, ompi_message, arrival) {
        ompi_match_remove_unexpected(message);
        ompi_message_discard(message);
    }
    return any;
}

bool ompi_queues_discard_all(void)
{
    bool any = false;
    ompi_queues *queues;
    for (size_t cursor = 0; (queues = ompi_queues_next(&cursor));)
        any |= discard_messages(queues);
    return any;
}

void ompi_p2p_forget(ompi_comm *comm)
{
    uint64_t *place = &freed[freed_count % REMEMBERED];
    if (freed_count++ >= REMEMBERED)
        opal_map_remove(&freed_set, *place);
    *place = comm->context;
    opal_map_put(&freed_set, comm->context, place);

    ompi_queues *queues = opal_map_get(&by_context, comm->context);
    if (!queues)
        return;
    opal_map_remove(&by_context, comm->context);
    discard_messages(queues);
    destroy(queues);
}

/* The levels are counted when a tool asks, so that threads share no counter. */

static uint64_t count_receives(void)
{
    uint64_t count = 0;
    const ompi_queues *queues;
    for (size_t cursor = 0; (queues = ompi_queues_next(&cursor));)
        count += queues->posted;
    return count;
}

static uint64_t count_messages(void)
{
    uint64_t count = 0;
    const ompi_queues *queues;
    for (size_t cursor = 0; (queues = ompi_queues_next(&cursor));)
        count += queues->unreceived;
    return count;
}

void ompi_queues_open(void)
{
    opal_counter *posted = opal_counter_named("p2p_posted_receives", OPAL_COUNTER_LEVEL,
                                              "Receives that wait for a message");
    opal_counter *unexpected = opal_counter_named("p2p_unexpected_messages", OPAL_COUNTER_LEVEL,
                                                  "Messages that wait for a receive");
    posted->count = count_receives;
    unexpected->count = count_messages;
}

void ompi_queues_close(void)
{
    ompi_queues *queues;
    for (size_t cursor = 0; (queues = ompi_queues_next(&cursor));)
        destroy(queues);
    ompi_message_free(NULL);
    opal_map_clear(&by_context);
    opal_map_clear(&freed_set);
    freed_count = 0;
}

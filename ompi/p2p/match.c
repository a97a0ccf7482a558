/* Matching. Each queue is a plain list in order of arrival, which is searched as long as the match
 * is among its first few entries. Beyond that it is hashed by envelope, wildcards included.
 *
 * A message is looked up under each wildcard pattern that some hashed receive uses, and stamps tell
 * which receive came first. The receives in the list are all younger than those in the table.
 *
 * A receive is looked up under its own pattern alone. For that, the unexpected messages are filed
 * under every pattern that has been needed since their queue was last empty. */
#include "ompi/p2p/match.h"

#include <stdlib.h>

enum { ANY_SOURCE_BIT = 1, ANY_TAG_BIT = 2, FIRST_BITS = 6, SHORT_SEARCH = 8 };

static int pattern_of(const ompi_envelope *envelope)
{
    return (envelope->source == MPI_ANY_SOURCE ? ANY_SOURCE_BIT : 0) |
           (envelope->tag == MPI_ANY_TAG ? ANY_TAG_BIT : 0);
}

static ompi_envelope under(ompi_envelope envelope, int pattern)
{
    if (pattern & ANY_SOURCE_BIT)
        envelope.source = MPI_ANY_SOURCE;
    if (pattern & ANY_TAG_BIT)
        envelope.tag = MPI_ANY_TAG;
    return envelope;
}

/* Hash tables */

static bool same(const ompi_envelope *a, const ompi_envelope *b)
{
    return a->context == b->context && a->source == b->source && a->tag == b->tag;
}

/* Consecutive tags get neighbouring chains, so that a deep queue causes few cache misses. */
static opal_list *chain_of(const ompi_match_table *in, const ompi_envelope *key)
{
    uint64_t origin = (key->context + ((uint64_t)key->source << 32)) * 0x9e3779b97f4a7c15U;
    uint64_t high_tag = ((uint64_t)(uint32_t)key->tag >> in->bits) * 0x9e3779b97f4a7c15U;
    uint64_t index = ((origin + high_tag) >> (64 - in->bits)) + (uint32_t)key->tag;
    return &in->chains[index & ((UINT64_C(1) << in->bits) - 1)];
}

static OPAL_COLD void grow(ompi_match_table *in)
{
    ompi_match_table old = *in;
    in->bits = old.chains ? old.bits + 2 : FIRST_BITS;
    in->chains = opal_alloc((size_t)1 << in->bits, sizeof *in->chains);
    for (size_t i = 0; i < (size_t)1 << in->bits; i++)
        opal_list_init(&in->chains[i]);
    for (size_t i = 0; old.chains && i < (size_t)1 << old.bits; i++)
        OPAL_LIST_EACH (node, &old.chains[i], ompi_match_node, link)
            opal_list_append(chain_of(in, &node->envelope), &node->link);
    free(old.chains);
}

static inline void insert(ompi_match_table *in, ompi_match_node *node)
{
    if (OPAL_UNLIKELY(++in->count >> in->bits))
        grow(in);
    opal_list_append(chain_of(in, &node->envelope), &node->link);
}

static inline ompi_match_node *find(const ompi_match_table *in, const ompi_envelope *key)
{
    opal_list *chain = chain_of(in, key);
    for (opal_list *link = chain->next; link != chain; link = link->next)
        if (same(&((ompi_match_node *)link)->envelope, key))
            return (ompi_match_node *)link;
    return NULL;
}

/* Receives */

static void hash_receives(ompi_queues *queues)
{
    OPAL_LIST_EACH (receive, &queues->unhashed, ompi_request, transfer.node.link) {
        opal_list_remove(&receive->transfer.node.link);
        receive->transfer.stamp = ++queues->stamps;
        queues->receives_with[pattern_of(&receive->transfer.node.envelope)]++;
        insert(&queues->receives, &receive->transfer.node);
    }
}

void ompi_match_unhash(ompi_queues *queues, ompi_request *receive)
{
    queues->receives_with[pattern_of(&receive->transfer.node.envelope)]--;
    queues->receives.count--;
}

static ompi_request *search_hashed(ompi_queues *queues, const ompi_envelope *message)
{
    ompi_request *first = NULL;
    for (int pattern = 0; pattern < OMPI_PATTERNS; pattern++) {
        ompi_envelope key = under(*message, pattern);
        ompi_match_node *node =
            queues->receives_with[pattern] ? find(&queues->receives, &key) : NULL;
        ompi_request *found = node ? OPAL_CONTAINER(node, ompi_request, transfer.node) : NULL;
        if (found && (!first || found->transfer.stamp < first->transfer.stamp))
            first = found;
    }
    return first;
}

ompi_request *ompi_match_search(ompi_queues *queues, const ompi_envelope *message)
{
    ompi_request *hashed = queues->receives.count ? search_hashed(queues, message) : NULL;
    if (hashed)
        return hashed;
    int searched = 0;
    OPAL_LIST_EACH (receive, &queues->unhashed, ompi_request, transfer.node.link) {
        if (ompi_envelope_matches(&receive->transfer.node.envelope, message))
            return receive;
        if (++searched == SHORT_SEARCH) {
            hash_receives(queues);
            return search_hashed(queues, message);
        }
    }
    return NULL;
}

/* Messages */

ompi_message *ompi_message_new(ompi_queues *queues, opal_peer *from, const ompi_envelope *envelope,
                               int64_t bytes, bool is_rendezvous, bool has_payload)
{
    size_t room = (is_rendezvous ? sizeof(ompi_rts) : 0) + (has_payload ? (size_t)bytes : 0);
    ompi_message *message = opal_resize(NULL, 1, sizeof *message + room);
    message->object = (ompi_object){0};
    message->nodes[0].envelope = *envelope;
    message->queues = queues;
    message->from = opal_peer_in_job(from) ? from : opal_peer_retain(from);
    message->comm = NULL;
    message->bytes = bytes;
    message->arrived = 0;
    message->is_rendezvous = is_rendezvous;
    message->has_credit = has_payload;
    return message;
}

/* Frees the previous message and keeps this one. The last of a burst then keeps malloc from
 * trimming the heap, whose pages the next burst would fault in again, at several times the cost of
 * its copies. */
void ompi_message_free(ompi_message *message)
{
    static ompi_message *last;
    if (message && !opal_peer_in_job(message->from))
        opal_peer_release(message->from);
    free(last);
    last = message;
}

static void file_message(ompi_message *message, int pattern)
{
    message->nodes[pattern].envelope = under(message->nodes[0].envelope, pattern);
    insert(&message->queues->messages, &message->nodes[pattern]);
}

static uint64_t token_key(const opal_peer *from, uint64_t token)
{
    return opal_mix((uintptr_t)from, token);
}

static uint64_t token_key_of(ompi_message *message)
{
    return token_key(message->from, ompi_rts_of(message)->token);
}

static int64_t eager_bytes_of(const ompi_message *message)
{
    return message->is_rendezvous ? 0 : (int64_t)sizeof *message + message->bytes;
}

void ompi_match_add_unexpected(ompi_message *message)
{
    ompi_queues *queues = message->queues;
    opal_list_append(&queues->unexpected, &message->arrival);
    queues->unreceived++;
    queues->eager_bytes += eager_bytes_of(message);
    for (int pattern = 0; queues->filed_under >> pattern; pattern++)
        if (queues->filed_under >> pattern & 1)
            file_message(message, pattern);
    if (message->is_rendezvous && queues->files_tokens)
        opal_map_put(&queues->by_token, token_key_of(message), message);
}

void ompi_match_remove_unexpected(ompi_message *message)
{
    ompi_queues *queues = message->queues;
    opal_list_remove(&message->arrival);
    queues->unreceived--;
    queues->eager_bytes -= eager_bytes_of(message);
    for (int pattern = 0; queues->filed_under >> pattern; pattern++)
        if (queues->filed_under >> pattern & 1) {
            opal_list_remove(&message->nodes[pattern].link);
            queues->messages.count--;
        }
    if (message->is_rendezvous && queues->files_tokens)
        opal_map_remove(&queues->by_token, token_key_of(message));
    if (!queues->unreceived)
        queues->filed_under = 0;
}

static ompi_message *find_filed(ompi_queues *queues, const ompi_envelope *receive, int pattern)
{
    if (!(queues->filed_under >> pattern & 1)) {
        queues->filed_under |= 1 << pattern;
        OPAL_LIST_EACH (message, &queues->unexpected, ompi_message, arrival)
            file_message(message, pattern);
    }
    ompi_match_node *node = find(&queues->messages, receive);
    return node ? OPAL_CONTAINER(node - pattern, ompi_message, nodes) : NULL;
}

ompi_message *ompi_match_message(ompi_queues *queues, const ompi_envelope *receive)
{
    int pattern = pattern_of(receive), searched = 0;
    OPAL_LIST_EACH (message, &queues->unexpected, ompi_message, arrival) {
        if (ompi_envelope_matches(receive, &message->nodes[0].envelope))
            return message;
        if (++searched == SHORT_SEARCH || queues->filed_under >> pattern & 1)
            return find_filed(queues, receive, pattern);
    }
    return NULL;
}

ompi_message *ompi_match_rts(ompi_queues *queues, const opal_peer *from, uint64_t token)
{
    if (!queues->files_tokens) {
        queues->files_tokens = true;
        OPAL_LIST_EACH (message, &queues->unexpected, ompi_message, arrival)
            if (message->is_rendezvous)
                opal_map_put(&queues->by_token, token_key_of(message), message);
    }
    ompi_message *message = opal_map_get(&queues->by_token, token_key(from, token));
    return message && message->from == from ? message : NULL;
}

/* The matching queues: hash chains keyed by envelope, wildcards included, each in order of arrival.
 *
 * A message is looked up under each wildcard pattern that some posted receive uses, and stamps tell
 * which receive came first. A receive is looked up under its own pattern alone, since unexpected
 * messages are filed under every pattern in use.
 *
 * Receives are hashed only once a message fails to match the oldest. Until then they wait in a
 * plain list, whose receives are all younger than those in the table. */
#include "ompi/p2p/match.h"

#include <stdlib.h>

#include "opal/util/counter.h"

enum { ANY_SOURCE_BIT = 1, ANY_TAG_BIT = 2, FIRST_BITS = 6 };

typedef struct table {
    opal_list *chains;
    int bits;
    size_t count;
} table;

opal_list ompi_unexpected = OPAL_LIST_INIT(ompi_unexpected);
opal_list ompi_unhashed = OPAL_LIST_INIT(ompi_unhashed);
size_t ompi_hashed_count;
opal_counter *ompi_posted_level;

static table receives, messages;
static size_t receives_with[OMPI_PATTERNS];
static bool filed_under[OMPI_PATTERNS];
static uint64_t stamps;
static opal_counter *unexpected_level;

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

static bool same(const ompi_envelope *a, const ompi_envelope *b)
{
    return a->context == b->context && a->source == b->source && a->tag == b->tag;
}

/* Consecutive tags get neighbouring chains, so that a deep queue causes few cache misses. */
static opal_list *chain_of(const table *in, const ompi_envelope *key)
{
    uint64_t origin = (key->context + ((uint64_t)key->source << 32)) * 0x9e3779b97f4a7c15U;
    uint64_t high_tag = ((uint64_t)(uint32_t)key->tag >> in->bits) * 0x9e3779b97f4a7c15U;
    uint64_t index = ((origin + high_tag) >> (64 - in->bits)) + (uint32_t)key->tag;
    return &in->chains[index & ((UINT64_C(1) << in->bits) - 1)];
}

static OPAL_COLD void resize(table *in, int bits)
{
    table old = *in;
    in->bits = bits;
    in->chains = opal_alloc((size_t)1 << bits, sizeof *in->chains);
    for (size_t i = 0; i < (size_t)1 << bits; i++)
        opal_list_init(&in->chains[i]);
    for (size_t i = 0; old.chains && i < (size_t)1 << old.bits; i++)
        OPAL_LIST_EACH (node, &old.chains[i], ompi_match_node, link)
            opal_list_append(chain_of(in, &node->envelope), &node->link);
    free(old.chains);
}

static inline void insert(table *in, ompi_match_node *node)
{
    if (OPAL_UNLIKELY(++in->count >> in->bits))
        resize(in, in->bits + 2);
    opal_list_append(chain_of(in, &node->envelope), &node->link);
}

static inline ompi_match_node *find(const table *in, const ompi_envelope *key)
{
    opal_list *chain = chain_of(in, key);
    for (opal_list *link = chain->next; link != chain; link = link->next)
        if (same(&((ompi_match_node *)link)->envelope, key))
            return (ompi_match_node *)link;
    return NULL;
}

/* Receives */

static void hash_receives(void)
{
    OPAL_LIST_EACH (receive, &ompi_unhashed, ompi_request, transfer.node.link) {
        opal_list_remove(&receive->transfer.node.link);
        receive->transfer.stamp = ++stamps;
        receives_with[pattern_of(&receive->transfer.node.envelope)]++;
        insert(&receives, &receive->transfer.node);
    }
    ompi_hashed_count = receives.count;
}

void ompi_match_unhash(ompi_request *receive)
{
    receives_with[pattern_of(&receive->transfer.node.envelope)]--;
    ompi_hashed_count = --receives.count;
}

static ompi_request *find_receive(const ompi_envelope *key)
{
    ompi_match_node *node = find(&receives, key);
    return node ? OPAL_CONTAINER(node, ompi_request, transfer.node) : NULL;
}

ompi_request *ompi_match_hashed(const ompi_envelope *message)
{
    hash_receives();
    ompi_request *first = find_receive(message);
    for (int pattern = 1; receives.count != receives_with[0] && pattern < OMPI_PATTERNS;
         pattern++) {
        ompi_envelope key = under(*message, pattern);
        ompi_request *other = receives_with[pattern] ? find_receive(&key) : NULL;
        if (other && (!first || other->transfer.stamp < first->transfer.stamp))
            first = other;
    }
    return first;
}

/* Messages */

static void file_message(ompi_message *message, int pattern)
{
    message->nodes[pattern].envelope = under(message->nodes[0].envelope, pattern);
    insert(&messages, &message->nodes[pattern]);
}

void ompi_match_add_unexpected(ompi_message *message)
{
    opal_list_append(&ompi_unexpected, &message->arrival);
    for (int pattern = 0; pattern < OMPI_PATTERNS; pattern++)
        if (filed_under[pattern])
            file_message(message, pattern);
    unexpected_level->value++;
}

void ompi_match_remove_unexpected(ompi_message *message)
{
    opal_list_remove(&message->arrival);
    for (int pattern = 0; pattern < OMPI_PATTERNS; pattern++)
        if (filed_under[pattern]) {
            opal_list_remove(&message->nodes[pattern].link);
            messages.count--;
        }
    unexpected_level->value--;
}

ompi_message *ompi_match_message(const ompi_envelope *receive)
{
    if (!messages.count)
        return NULL;
    int pattern = pattern_of(receive);
    if (OPAL_UNLIKELY(!filed_under[pattern])) {
        filed_under[pattern] = true;
        OPAL_LIST_EACH (message, &ompi_unexpected, ompi_message, arrival)
            file_message(message, pattern);
    }
    ompi_match_node *node = find(&messages, receive);
    return node ? OPAL_CONTAINER(node - pattern, ompi_message, nodes) : NULL;
}

ompi_message *ompi_match_rts(const ompi_envelope *envelope, const opal_peer *from, uint64_t token)
{
    OPAL_LIST_EACH (node, chain_of(&messages, envelope), ompi_match_node, link) {
        if (!same(&node->envelope, envelope))
            continue;
        ompi_message *message = OPAL_CONTAINER(node, ompi_message, nodes);
        if (message->is_rendezvous && message->from == from && ompi_rts_of(message)->token == token)
            return message;
    }
    return NULL;
}

/* Frees the previous message and keeps this one. The last of a batch then keeps malloc from
 * trimming the heap, whose pages the next batch would fault in again, at several times the cost of
 * its copies. */
void ompi_match_free(ompi_message *message)
{
    static ompi_message *last;
    free(last);
    last = message;
}

void ompi_match_open(void)
{
    ompi_posted_level = opal_counter_named("p2p_posted_receives", OPAL_COUNTER_LEVEL,
                                           "Receives that wait for a message");
    unexpected_level = opal_counter_named("p2p_unexpected_messages", OPAL_COUNTER_LEVEL,
                                          "Messages that wait for a receive");
    filed_under[0] = true;
    resize(&receives, FIRST_BITS);
    resize(&messages, FIRST_BITS);
}

void ompi_match_close(void)
{
    OPAL_ASSERT(receives.count == 0 && messages.count == 0 && opal_list_empty(&ompi_unhashed));
    ompi_match_free(NULL);
    free(receives.chains);
    free(messages.chains);
    receives = messages = (table){0};
}

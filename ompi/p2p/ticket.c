/* Tickets, by which a sender cancels an RTS with no help from its receiver.
 *
 * A ticket names a claim word that both processes can reach, and is greater than all earlier
 * tickets. The sender's cancellation and the receiver's match each try to raise the word to the
 * ticket, and the one that does wins. A word is reused only once its last ticket is decided or
 * dropped. */
#include "ompi/p2p/protocol.h"

enum { BITS = 64 };

static _Atomic uint64_t *our_word(opal_peer *to, uint64_t ticket)
{
    const opal_transport_ops *transport = to->transport;
    _Atomic uint64_t *words =
        transport && transport->claim_words ? transport->claim_words(to, true) : NULL;
    return words ? &words[ticket % OPAL_CLAIM_WORDS] : NULL;
}

static _Atomic uint64_t *senders_word(opal_peer *from, uint64_t ticket)
{
    _Atomic uint64_t *words = opal_peer_claim_words(from);
    return words ? &words[ticket % OPAL_CLAIM_WORDS] : NULL;
}

static bool raise_to(_Atomic uint64_t *word, uint64_t ticket)
{
    for (uint64_t seen = *word; seen < ticket;)
        if (atomic_compare_exchange_weak(word, &seen, ticket))
            return true;
    return false;
}

uint64_t ompi_ticket_issue(ompi_channel *channel)
{
    static uint64_t issued;
    uint64_t first = (issued + 1) * OPAL_CLAIM_WORDS;
    if (first >> OMPI_TICKET_BITS || !our_word(channel->peer, 0))
        return 0;
    if (!channel->words_in_use)
        channel->words_in_use = opal_alloc(OPAL_CLAIM_WORDS / BITS, sizeof(uint64_t));
    for (uint64_t i = 0; i < OPAL_CLAIM_WORDS / BITS; i++) {
        uint64_t unused = ~channel->words_in_use[i];
        if (!unused)
            continue;
        int bit = __builtin_ctzll(unused);
        channel->words_in_use[i] |= UINT64_C(1) << bit;
        issued++;
        return first + i * BITS + bit;
    }
    return 0;
}

void ompi_ticket_retire(ompi_channel *channel, uint64_t ticket)
{
    uint64_t index = ticket % OPAL_CLAIM_WORDS;
    OPAL_ASSERT(channel->words_in_use[index / BITS] >> index % BITS & 1);
    channel->words_in_use[index / BITS] &= ~(UINT64_C(1) << index % BITS);
}

bool ompi_ticket_cancel(opal_peer *to, uint64_t ticket)
{
    _Atomic uint64_t *word = our_word(to, ticket);
    return word && raise_to(word, ticket);
}

bool ompi_ticket_match(opal_peer *from, uint64_t ticket)
{
    _Atomic uint64_t *word = senders_word(from, ticket);
    return !word || raise_to(word, ticket);
}

bool ompi_ticket_is_cancelled(opal_peer *from, uint64_t ticket)
{
    _Atomic uint64_t *word = senders_word(from, ticket);
    return word && *word >= ticket;
}

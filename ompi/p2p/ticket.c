/* Tickets, by which a sender cancels an RTS with no help from its receiver.
 *
 * A ticket is a random number that names one of the receiver's claim words, which all its senders
 * share. The sender stores the ticket there if the word is free. Its cancellation and the
 * receiver's match each try to clear the word, and the one that does wins. */
#include "ompi/p2p/protocol.h"

/* With half of the words in use, so many all fail once in 2^32 times. */
enum { ATTEMPTS = 32 };

static _Atomic uint64_t *words_for(opal_peer *to)
{
    const opal_transport_ops *transport = to->transport;
    return transport && transport->claim_words ? transport->claim_words(to, true) : NULL;
}

static bool replace(_Atomic uint64_t *words, uint64_t ticket, uint64_t old, uint64_t new)
{
    return atomic_compare_exchange_strong(&words[ticket % OPAL_CLAIM_WORDS], &old, new);
}

bool ompi_ticket_must_wait(opal_peer *to)
{
    return to->transport->claim_words && !words_for(to);
}

uint64_t ompi_ticket_issue(opal_peer *to)
{
    static uint64_t drawn;
    _Atomic uint64_t *words = words_for(to);
    for (int attempt = 0; words && attempt < ATTEMPTS; attempt++) {
        uint64_t ticket = opal_mix(opal_oob_self()->id, drawn++) >> (64 - OMPI_TICKET_BITS);
        if (ticket && replace(words, ticket, 0, ticket))
            return ticket;
    }
    return 0;
}

bool ompi_ticket_cancel(opal_peer *to, uint64_t ticket)
{
    _Atomic uint64_t *words = words_for(to);
    return words && replace(words, ticket, ticket, 0);
}

bool ompi_ticket_match(opal_peer *from, uint64_t ticket)
{
    _Atomic uint64_t *words = opal_peer_claim_words(from);
    return !words || replace(words, ticket, ticket, 0);
}

bool ompi_ticket_is_cancelled(opal_peer *from, uint64_t ticket)
{
    _Atomic uint64_t *words = opal_peer_claim_words(from);
    return words && words[ticket % OPAL_CLAIM_WORDS] != ticket;
}

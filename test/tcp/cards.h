/* Lets a test change what this rank knows of a peer whose card names one transport. */
#ifndef TEST_CARDS_H
#define TEST_CARDS_H

#include <mpi.h>

#include "check.h"
#include "opal/framework/pm.h"
#include "opal/peer/peer.h"
#include "opal/progress/lock.h"

/* What follows the fixed part of the card. */
typedef struct card_entry {
    uint64_t name;
    int32_t priority;
    uint32_t address_bytes;
    _Alignas(8) char address[];
} card_entry;

/* It has room to grow. */
static inline opal_card *card_of(int rank)
{
    opal_lock_mutex();
    opal_peer *peer = opal_peer_get((opal_name){opal_process.job, rank});
    opal_peer_card(peer);
    CHECK((peer->card = realloc(peer->card, OPAL_CARD_MAX)));
    opal_unlock_mutex();
    return peer->card;
}

static inline void *address_in_card(int rank)
{
    return ((card_entry *)(card_of(rank) + 1))->address;
}

#endif

/* Lets a test change what this rank knows of a peer whose endpoint address names one transport. */
#ifndef TEST_ENDPOINTS_H
#define TEST_ENDPOINTS_H

#include <mpi.h>

#include "check.h"
#include "opal/framework/pm.h"
#include "opal/peer/peer.h"
#include "opal/progress/lock.h"

/* What follows the fixed part of the endpoint address. */
typedef struct endpoint_entry {
    uint64_t name;
    int32_t priority;
    uint32_t address_bytes;
    _Alignas(8) char address[];
} endpoint_entry;

/* It has room to grow. */
static inline opal_endpoint *endpoint_of(int rank)
{
    opal_lock_mutex();
    opal_peer *peer = opal_peer_get((opal_name){opal_process.job, rank});
    opal_peer_endpoint(peer);
    CHECK((peer->endpoint = realloc(peer->endpoint, OPAL_ENDPOINT_MAX)));
    opal_unlock_mutex();
    return peer->endpoint;
}

static inline void *address_in_endpoint(int rank)
{
    return ((endpoint_entry *)(endpoint_of(rank) + 1))->address;
}

#endif

/* The collectives in which each block has one sender and one receiver. Private to ompi/coll. */
#ifndef OMPI_COLL_EXCHANGE_H
#define OMPI_COLL_EXCHANGE_H

#include "ompi/coll/algorithms.h"

enum { COLL_NOBODY = -1, COLL_EVERYBODY = -2 };

/* Our blocks in one direction, indexed by the rank at the other end. */
typedef struct coll_side {
    coll_blocks blocks;
    int peer; /* the one rank for which there is a block, or one of the two above */
} coll_side;

typedef struct coll_exchange {
    coll_side send, recv;
    bool in_place;    /* the two sides are the same memory */
    bool sends_empty; /* otherwise neither end waits for an empty block */

    /* Of blocks that have gone in bundles: the most bytes, and which have come. */
    int64_t bundled;
    bool *has_arrived;
} coll_exchange;

/* exchange.c. Moves every block but our own in a message of its own, and does not wait. */
void coll_exchange_directly(coll_schedule *schedule, const coll_exchange *exchange);

/* One stage in the journey of bundles: the ranks that get one from us, and that send us one. */
typedef struct coll_stage {
    int out_count, in_count;
    int *out, *in;
} coll_stage;

enum { COLL_STAYS = -1 };

/* How bundles travel. The state must hold no pointer into the caller's stack. */
typedef struct coll_router {
    /* Describes a stage, in scratch memory. Returns false if there is no such one, or no memory. */
    bool (*describe)(coll_schedule *schedule, void *state, int index, coll_stage *stage);
    /* The index in `out` of the next hop in the latest stage for a block, or COLL_STAYS. */
    int (*route)(const void *state, coll_place destination);
} coll_router;

/* bundle.c. Blocks of up to `limit` bytes travel together, each with its address, so the ranks that
 * forward them need not know their sizes. The rest then go directly. Only a block's sender decides,
 * so a receiver may give a larger count than it gets. */
void coll_exchange_in_bundles(coll_schedule *schedule, const coll_exchange *exchange, int64_t limit,
                              const coll_router *router, const void *state, size_t state_bytes);

/* bruck.c. The same for an all-to-all, with its router. */
void coll_exchange_by_bruck(coll_schedule *schedule, const coll_exchange *exchange, int64_t limit);

#endif

/* Moves blocks straight from their senders to their receivers. */
#include "ompi/coll/exchange.h"

static inline bool is_sent(const coll_exchange *exchange, coll_data block)
{
    return coll_bytes(block) > exchange->bundled || exchange->sends_empty;
}

static inline void send_block(coll_schedule *schedule, const coll_exchange *exchange, int rank)
{
    coll_data block = coll_block(&exchange->send.blocks, rank);
    if (is_sent(exchange, block))
        coll_send_across(schedule, block, rank);
}

static inline void recv_block(coll_schedule *schedule, const coll_exchange *exchange, int rank)
{
    coll_data block = coll_block(&exchange->recv.blocks, rank);
    bool has_arrived = exchange->has_arrived && exchange->has_arrived[rank];
    if ((coll_bytes(block) && !has_arrived) || exchange->sends_empty)
        coll_recv_across(schedule, block, rank);
}

/* Pairs swap their blocks in turn, which takes room for only one. */
static void swap_blocks(coll_schedule *schedule, const coll_exchange *exchange)
{
    const coll_blocks *blocks = &exchange->recv.blocks;
    int64_t largest = 0;
    for (int rank = 0; rank < schedule->size; rank++)
        if (rank != schedule->rank)
            largest = OPAL_MAX(largest, coll_bytes(coll_block(blocks, rank)));
    coll_data spare = coll_scratch_bytes(schedule, largest);

    for (int64_t turn = 0; turn < schedule->size; turn++) {
        int partner = (int)((turn + schedule->size - schedule->rank) % schedule->size);
        coll_data block = coll_block(blocks, partner);
        if (partner == schedule->rank || !is_sent(exchange, block))
            continue;
        coll_data leaving = coll_slice(spare, 0, coll_bytes(block));
        coll_copy(schedule, leaving, block);
        coll_send(schedule, leaving, partner);
        coll_recv(schedule, block, partner);
        coll_wait(schedule);
    }
}

/* In turn k every rank sends to the one k places ahead, so no rank or host is flooded. */
static void take_turns(coll_schedule *schedule, const coll_exchange *exchange)
{
    enum { BATCH = 16 }; /* its sends come first, so that those of one block share it */
    int peers = schedule->across.comm->peer_count, turns = OPAL_MAX(schedule->size, peers);
    int rank = schedule->rank;
    for (int first = !coll_is_inter(schedule), end; first < turns; first = end) {
        end = first + OPAL_MIN(BATCH, turns - first);
        for (int turn = first; exchange->send.peer == COLL_EVERYBODY && turn < end; turn++) {
            int to = turn < turns - rank ? rank + turn : turn - (turns - rank);
            if (to < peers)
                send_block(schedule, exchange, to);
        }
        for (int turn = first; exchange->recv.peer == COLL_EVERYBODY && turn < end; turn++) {
            int from = turn <= rank ? rank - turn : turns - (turn - rank);
            if (from < peers)
                recv_block(schedule, exchange, from);
        }
        coll_pace(schedule);
    }
}

void coll_exchange_directly(coll_schedule *schedule, const coll_exchange *exchange)
{
    if (exchange->in_place)
        swap_blocks(schedule, exchange);
    else if (exchange->send.peer >= 0)
        send_block(schedule, exchange, exchange->send.peer);
    else if (exchange->recv.peer >= 0)
        recv_block(schedule, exchange, exchange->recv.peer);
    else
        take_turns(schedule, exchange);
}

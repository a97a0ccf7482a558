/* The blocks of shared memory in which a process lends data to others. Nobody waits for a block:
 * readers count themselves off, and the owner looks for free blocks when it needs one. */
#include "ompi/coll/mailbox.h"

/* A ticket is a serial number times COLL_POOL_UNITS, plus the block's first unit. A block's state
 * has the ticket in its upper half, and the number of readers in its lower. */
enum { TICKET_SHIFT = 32 };
_Static_assert(COLL_POOL_UNITS == 64, "the units are the bits of a word");

static uint64_t used_units, first_units;
static uint32_t serial;

static struct {
    uint64_t units;
    uint64_t context;
} lent[COLL_POOL_UNITS];

static _Atomic uint64_t *state_of(coll_loan loan)
{
    return &loan.segment->blocks[loan.ticket % COLL_POOL_UNITS].state;
}

static void take_back(int first)
{
    used_units &= ~lent[first].units;
    first_units &= ~lent[first].units;
}

static void reclaim(void)
{
    for (uint64_t rest = first_units; rest; rest &= rest - 1) {
        int first = __builtin_ctzll(rest);
        if ((uint32_t)atomic_load(&coll_own_segment->blocks[first].state) == 0)
            take_back(first);
    }
}

/* The lowest free units are the likeliest to be in a cache. */
coll_loan coll_pool_lend(int64_t bytes, const ompi_comm *comm)
{
    if (!coll_own_segment || bytes > (int64_t)COLL_BLOCK_UNITS * COLL_UNIT_BYTES)
        return (coll_loan){0};
    reclaim();
    int units = (int)(bytes + COLL_UNIT_BYTES - 1) / COLL_UNIT_BYTES;
    uint64_t starts = ~used_units;
    for (int i = 1; i < units; i++)
        starts &= ~used_units >> i;
    if (!starts)
        return (coll_loan){0};

    int first = __builtin_ctzll(starts);
    lent[first].units = ((UINT64_C(1) << units) - 1) << first;
    lent[first].context = comm->context;
    used_units |= lent[first].units;
    first_units |= UINT64_C(1) << first;
    coll_loan loan = {coll_own_segment, ++serial * COLL_POOL_UNITS + first, (uint32_t)bytes};
    /* Relaxed, since readers learn of the block from a cell, which is released later. */
    atomic_store_explicit(state_of(loan), (uint64_t)loan.ticket << TICKET_SHIFT | 1,
                          memory_order_relaxed);
    return loan;
}

void coll_pool_add_reader(coll_loan loan)
{
    atomic_fetch_add(state_of(loan), 1);
}

bool coll_loan_is_valid(coll_loan loan)
{
    return loan.bytes <= (COLL_POOL_UNITS - loan.ticket % COLL_POOL_UNITS) * COLL_UNIT_BYTES;
}

bool coll_loan_return(coll_loan *loan)
{
    _Atomic uint64_t *state = state_of(*loan);
    loan->segment = NULL;
    /* Guessing that we are the last reader saves fetching the line twice. */
    uint64_t seen = (uint64_t)loan->ticket << TICKET_SHIFT | 1;
    while (!atomic_compare_exchange_weak(state, &seen, seen - 1))
        if (seen >> TICKET_SHIFT != loan->ticket || (uint32_t)seen == 0)
            return false;
    return true;
}

void coll_pool_recall(const ompi_comm *comm)
{
    for (uint64_t rest = first_units; rest; rest &= rest - 1) {
        int first = __builtin_ctzll(rest);
        if (lent[first].context == comm->context) {
            atomic_store(&coll_own_segment->blocks[first].state, 0);
            take_back(first);
        }
    }
}

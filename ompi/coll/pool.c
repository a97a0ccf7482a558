/* The blocks of shared memory in which a process lends data to others. Nobody waits for a block:
 * readers count themselves off, and the owner looks for free blocks when it needs one. */
#include "ompi/coll/mailbox.h"

/* A block's state has its ticket in the upper half. Below are a flag, which says that it has been
 * reused since its owner lent it, and the number of its readers. It is 0 in the free pool. */
enum { TICKET_SHIFT = 32, READERS = 0xffff, REUSED = READERS + 1 };

_Static_assert(COLL_POOL_UNITS == 64, "the units are the bits of a word");

static uint64_t used_units, first_units;
static uint32_t serial = 1; /* odd, so that no ticket is 0 */

static struct {
    uint64_t units;
    uint64_t context;
} lent[COLL_POOL_UNITS];

static _Atomic uint64_t *state_of(coll_loan loan)
{
    return &loan.segment->blocks[loan.ticket % COLL_POOL_UNITS].state;
}

static void take_back_unless(int first, uint64_t forbidden)
{
    _Atomic uint64_t *state = &coll_own_segment->blocks[first].state;
    uint64_t seen = atomic_load(state);
    while (!(seen & forbidden)) {
        if (atomic_compare_exchange_weak(state, &seen, 0)) {
            used_units &= ~lent[first].units;
            first_units &= ~lent[first].units;
            return;
        }
    }
}

/* The lowest free units are the likeliest to be in a cache. */
coll_loan coll_pool_lend(int64_t bytes, const ompi_comm *comm)
{
    if (!coll_own_segment || bytes > (int64_t)COLL_BLOCK_UNITS * COLL_UNIT_BYTES)
        return (coll_loan){0};
    for (uint64_t rest = first_units; rest; rest &= rest - 1)
        take_back_unless(__builtin_ctzll(rest), READERS);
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
    serial += 2;
    uint32_t ticket = (serial * COLL_BLOCK_UNITS + units - 1) * COLL_POOL_UNITS + first;
    coll_loan loan = {coll_own_segment, ticket, (uint32_t)bytes};
    atomic_store(state_of(loan), (uint64_t)ticket << TICKET_SHIFT | 1);
    return loan;
}

void coll_pool_add_reader(coll_loan loan)
{
    atomic_fetch_add(state_of(loan), 1);
}

bool coll_loan_is_valid(coll_loan loan)
{
    int64_t start = (int64_t)(loan.ticket % COLL_POOL_UNITS) * COLL_UNIT_BYTES;
    return loan.bytes <= coll_loan_room(loan) &&
           start + coll_loan_room(loan) <= (int64_t)sizeof loan.segment->pool;
}

bool coll_loan_return(coll_loan loan)
{
    /* Guessing the state saves fetching its line twice. */
    uint64_t seen = (uint64_t)loan.ticket << TICKET_SHIFT | 1;
    while (!atomic_compare_exchange_weak(state_of(loan), &seen, seen - 1))
        if (seen >> TICKET_SHIFT != loan.ticket || !(seen & READERS))
            return false;
    return true;
}

bool coll_loan_renew(coll_loan loan)
{
    uint64_t idle = (uint64_t)loan.ticket << TICKET_SHIFT, seen = idle | REUSED;
    while (!atomic_compare_exchange_weak(state_of(loan), &seen, idle | REUSED | 1))
        if ((seen & ~(uint64_t)REUSED) != idle)
            return false;
    return true;
}

/* Another process may be writing to a block that has been reused. */
void coll_pool_recall(const ompi_comm *comm)
{
    for (uint64_t rest = first_units; rest; rest &= rest - 1)
        if (lent[__builtin_ctzll(rest)].context == comm->context)
            take_back_unless(__builtin_ctzll(rest), REUSED);
}

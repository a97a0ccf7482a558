/* Times the two ways of a very long message. */
#include "ompi/p2p/race.h"

enum {
    SHORTEST = 512 * OPAL_KIB,
    LENGTHS = 8, /* the last takes all that are longer */
    TRIALS = 2,  /* messages in a row; the first meets caches that the other way has left */
    PERIOD = 64,
    FEW = 8, /* so many messages do not repay a ring's first use, unless they add up to */
    WORTH_A_RING = 64 * OPAL_MIB,
    WARMING = 8 * OPAL_MIB, /* before a new ring has its pool and its kernel */
    AFTERMATH = 5,          /* times a message's own cost */
    PAGE = 4 * OPAL_KIB,
};

ompi_race *ompi_race_for(ompi_race **races, int64_t bytes, bool sending)
{
    if (!*races)
        *races = opal_alloc(LENGTHS, 2 * sizeof **races);
    int length = 0;
    while (length < LENGTHS - 1 && bytes >> (length + 1) >= SHORTEST)
        length++;
    ompi_race *race = *races + 2 * length + sending;
    race->ring_from = OPAL_MIN(OPAL_MAX(WORTH_A_RING / SHORTEST >> length, TRIALS), FEW);
    race->ring_until = race->ring_from + OPAL_MAX(WARMING / SHORTEST >> length, TRIALS);
    return race;
}

/* In nanoseconds a page, and never 0. */
static int64_t cost_until(const ompi_race *race, ompi_race_clock now)
{
    int64_t pages = (int64_t)((now.bytes - race->start.bytes) / PAGE);
    return (now.nanoseconds - race->start.nanoseconds) / (pages + 1) + 1;
}

/* A way leaves the buffers in other caches, which the program pays for afterwards. So a message is
 * charged until the next starts, within a limit. A delay says little, so a cost rises slowly. */
static void charge(ompi_race *race, ompi_race_clock now)
{
    int64_t cost = OPAL_MIN(cost_until(race, now), AFTERMATH * race->own_cost);
    int64_t *known = &race->costs[race->way];
    *known = *known ? OPAL_MIN(cost, *known + *known / 16 + 1) : cost;
}

/* Two ranks that exchange messages count alike, so their trials coincide, as a fair one needs. */
static ompi_way way_at(const ompi_race *race, int64_t turn)
{
    if (turn < race->ring_until)
        return turn < race->ring_from ? OMPI_BY_SINGLE_COPY : OMPI_BY_RING;
    bool ring_leads = race->costs[OMPI_BY_RING] < race->costs[OMPI_BY_SINGLE_COPY];
    bool is_trial = turn % PERIOD >= PERIOD - TRIALS;
    return ring_leads != is_trial ? OMPI_BY_RING : OMPI_BY_SINGLE_COPY;
}

ompi_way ompi_race_start(ompi_race *race, const void *runner, ompi_race_clock now)
{
    if (race->own_cost)
        charge(race, now);
    race->way = way_at(race, race->turns++);
    race->start = now;
    race->runner = runner;
    race->own_cost = 0;
    return race->way;
}

void ompi_race_finish(ompi_race *race, const void *runner, ompi_race_clock now)
{
    if (race->runner != runner)
        return;
    race->own_cost = cost_until(race, now);
    race->runner = NULL;
}

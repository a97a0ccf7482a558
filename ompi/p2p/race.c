/* Times the ways of copying very large messages, and picks the fastest. */
#include "ompi/p2p/race.h"

enum {
    SHORTEST = 512 * OPAL_KIB,
    LENGTHS = 8, /* the last takes all that are longer */
    TRIALS = 2,  /* messages in a row; the first finds the caches as another way left them */
    PERIOD = 64,
    AFTERMATH = 5, /* the most that a message is charged, in multiples of its own cost */
    PAGE = 4 * OPAL_KIB,

    /* In bytes from one sender. Less than RING_FROM does not repay the ring's first use. The ring
     * then needs until RACES_FROM to get its pool of blocks and to choose its copy kernel. */
    RING_FROM = 16 * OPAL_MIB,
    RACES_FROM = 24 * OPAL_MIB,
};

typedef struct race {
    int64_t turns;
    int64_t costs[OMPI_WAYS];

    /* The latest message. */
    ompi_way way;
    ompi_race_clock start;
    const void *runner; /* until it has arrived */
    int64_t own_cost;   /* once it has */
} race;

struct ompi_races {
    int64_t bytes;
    race kinds[LENGTHS][2];
};

static race *race_of(ompi_races *races, int64_t bytes, bool sending)
{
    int length = 0;
    while (length < LENGTHS - 1 && bytes >> (length + 1) >= SHORTEST)
        length++;
    return &races->kinds[length][sending];
}

/* In nanoseconds per page, and never 0. */
static int64_t cost_until(const race *kind, ompi_race_clock now)
{
    int64_t pages = (int64_t)((now.bytes - kind->start.bytes) / PAGE);
    return (now.nanoseconds - kind->start.nanoseconds) / (pages + 1) + 1;
}

/* Each way leaves the buffers in different caches, which the program pays for afterwards. So a
 * message is charged for the time until the next starts, within a limit. One slow sample may be
 * noise, so a cost rises by at most a sixteenth each time. */
static void charge(race *kind, ompi_race_clock now)
{
    int64_t cost = OPAL_MIN(cost_until(kind, now), AFTERMATH * kind->own_cost);
    int64_t *known = &kind->costs[kind->way];
    *known = *known ? OPAL_MIN(cost, *known + *known / 16 + 1) : cost;
}

/* Each way gets a trial at first, and later one of the slower ways gets one in each period. Two
 * ranks that exchange messages count alike, so they try the same way at the same time, which a fair
 * trial needs. */
static ompi_way next_way(race *kind, int ways)
{
    int64_t turn = kind->turns++;
    if (turn / TRIALS < ways)
        return turn / TRIALS;
    int best = 0;
    for (int way = 1; way < ways; way++)
        best = kind->costs[way] < kind->costs[best] ? way : best;
    bool is_trial = turn % PERIOD >= PERIOD - TRIALS;
    return is_trial ? (best + 1 + turn / PERIOD % (ways - 1)) % ways : best;
}

ompi_way ompi_race_start(ompi_races **races, ompi_runner runner, ompi_race_clock now)
{
    if (!*races)
        *races = opal_alloc(1, sizeof **races);
    (*races)->bytes += runner.bytes;
    if ((*races)->bytes < RACES_FROM)
        return (*races)->bytes < RING_FROM ? OMPI_BY_SINGLE_COPY : OMPI_BY_RING;

    race *kind = race_of(*races, runner.bytes, runner.sending);
    if (kind->own_cost)
        charge(kind, now);
    kind->way = next_way(kind, runner.bytes < OMPI_BEYOND_CACHES ? OMPI_WAYS : OMPI_BY_RING);
    kind->start = now;
    kind->runner = runner.name;
    kind->own_cost = 0;
    return kind->way;
}

void ompi_race_finish(ompi_races *races, ompi_runner runner, ompi_race_clock now)
{
    for (int sending = 0; sending < 2; sending++) {
        race *kind = race_of(races, runner.bytes, sending);
        if (kind->runner == runner.name) {
            kind->own_cost = cost_until(kind, now);
            kind->runner = NULL;
        }
    }
}

/* Which way very long messages take, on a simulated clock. */
/* test: ranks=0 */
#include "ompi/p2p/race.c" // NOLINT(bugprone-suspicious-include): it is not exported

#include "check.h"

enum { BYTES = 4 * OPAL_MIB, MICROSECOND = 1000, SETTLED = 8 * PERIOD };

/* In microseconds: the message itself, and what follows until the next. */
typedef struct prices {
    int64_t own[OMPI_WAYS], after[OMPI_WAYS];
} prices;

void *opal_alloc(size_t count, size_t size)
{
    return allocate(count, size);
}

static ompi_race *races;
static ompi_race_clock now;

static ompi_way receive(int64_t bytes, bool sending, prices price)
{
    ompi_race *race = ompi_race_for(&races, bytes, sending);
    ompi_way way = ompi_race_start(race, &now, now);
    now.nanoseconds += price.own[way] * MICROSECOND;
    now.bytes += bytes;
    ompi_race_finish(race, &now, now);
    now.nanoseconds += price.after[way] * MICROSECOND;
    return way;
}

static int by_ring(int count, int64_t bytes, bool sending, prices price)
{
    int found = 0;
    while (count--)
        found += receive(bytes, sending, price) == OMPI_BY_RING;
    return found;
}

/* How many of a period's messages take the ring in the end. */
static int settles_on(prices price)
{
    by_ring(SETTLED, BYTES, false, price);
    return by_ring(PERIOD, BYTES, false, price);
}

static const prices ring_wins = {.own = {500, 400}}, ring_loses = {.own = {500, 600}};

static void the_faster_way_takes_all_but_the_trials_and_a_change_is_followed(void)
{
    CHECK_EQ(by_ring(FEW, BYTES, false, ring_wins), 0);
    CHECK_EQ(settles_on(ring_wins), PERIOD - TRIALS);
    CHECK_EQ(settles_on(ring_loses), TRIALS);
    CHECK_EQ(settles_on(ring_wins), PERIOD - TRIALS);
}

static void what_follows_a_message_counts_unless_it_is_long(void)
{
    CHECK_EQ(settles_on((prices){{400, 500}, {300, 100}}), PERIOD - TRIALS);
    CHECK_EQ(settles_on((prices){{400, 500}, {900000, 800000}}), TRIALS);
}

static void a_delay_changes_nothing(void)
{
    settles_on(ring_wins);
    CHECK_EQ(receive(BYTES, false, (prices){.own = {900000, 900000}}), OMPI_BY_RING);
    CHECK_EQ(by_ring(PERIOD, BYTES, false, ring_wins), PERIOD - TRIALS);
}

static void each_kind_has_its_own_winner(void)
{
    settles_on(ring_wins);
    by_ring(SETTLED, BYTES, true, ring_loses);
    by_ring(SETTLED, INT64_C(1) << 40, false, (prices){.own = {500000000, 600000000}});
    CHECK_EQ(by_ring(PERIOD, BYTES, true, ring_loses), TRIALS);
    CHECK_EQ(by_ring(PERIOD, 2 * BYTES - 1, false, (prices){.own = {1000, 800}}), PERIOD - TRIALS);
}

static void only_the_latest_message_is_timed(void)
{
    int first, second;
    ompi_race *race = ompi_race_for(&races, 1, false);
    ompi_race_start(race, &first, now);
    ompi_race_start(race, &second, now);
    ompi_race_finish(race, &first, now);
    CHECK_EQ(race->own_cost, 0);
    ompi_race_finish(race, &second, now);
    CHECK(race->own_cost > 0);
}

int main(void)
{
    the_faster_way_takes_all_but_the_trials_and_a_change_is_followed();
    what_follows_a_message_counts_unless_it_is_long();
    a_delay_changes_nothing();
    each_kind_has_its_own_winner();
    only_the_latest_message_is_timed();
    free(races);
    return 0;
}

/* Which way very long messages take, on a simulated clock. */
/* test: ranks=0 */
#include "ompi/p2p/race.c" // NOLINT(bugprone-suspicious-include): it is not exported

#include "check.h"

enum { BYTES = 4 * OPAL_MIB, MICROSECOND = 1000, SETTLED = 8 * PERIOD, MOST = PERIOD - TRIALS };

/* In microseconds: the message itself, and what follows until the next. */
typedef struct prices {
    int64_t own[OMPI_WAYS], after[OMPI_WAYS];
} prices;

void *opal_alloc(size_t count, size_t size)
{
    return allocate(count, size);
}

static ompi_races *races;
static ompi_race_clock now;
static const ompi_runner usual = {&now, BYTES, false};

/* How many of so many messages take this way. */
static int taking(ompi_way wanted, int count, ompi_runner runner, prices price)
{
    int found = 0;
    while (count--) {
        ompi_way way = ompi_race_start(&races, runner, now);
        now.nanoseconds += price.own[way] * MICROSECOND;
        now.bytes += runner.bytes;
        ompi_race_finish(races, runner, now);
        now.nanoseconds += price.after[way] * MICROSECOND;
        found += way == wanted;
    }
    return found;
}

static bool settles_on(ompi_way way, ompi_runner runner, prices price)
{
    taking(way, SETTLED, runner, price);
    return taking(way, PERIOD, runner, price) == MOST;
}

static prices favouring(ompi_way way)
{
    prices price = {.own = {500, 500, 500}};
    price.own[way] = 400;
    return price;
}

static void a_few_messages_leave_the_ring_alone(void)
{
    int few = RING_FROM / BYTES - 1;
    CHECK_EQ(taking(OMPI_BY_SINGLE_COPY, few, usual, favouring(OMPI_BY_RING)), few);
}

static void the_fastest_way_takes_all_but_the_trials_and_a_change_is_followed(void)
{
    static const ompi_way winners[] = {0, 1, 2, 0, 2, 1, 0};
    for (int i = 0; i < (int)LENGTH(winners); i++)
        CHECK(settles_on(winners[i], usual, favouring(winners[i])));
}

static void what_follows_a_message_counts_unless_it_is_long(void)
{
    CHECK(settles_on(OMPI_BY_RING, usual, (prices){{400, 400, 500}, {300, 300, 100}}));
    CHECK(settles_on(OMPI_BY_SINGLE_COPY, usual, (prices){{400, 500, 500}, {9000, 8000, 8000}}));
}

static void a_delay_changes_nothing(void)
{
    CHECK(settles_on(OMPI_BY_RING, usual, favouring(OMPI_BY_RING)));
    CHECK(taking(OMPI_BY_RING, TRIALS + 1, usual, (prices){.own = {900000, 900000, 900000}}));
    CHECK_EQ(taking(OMPI_BY_RING, PERIOD, usual, favouring(OMPI_BY_RING)), MOST);
}

static void each_kind_has_its_own_winner(void)
{
    CHECK(settles_on(OMPI_BY_RING, usual, favouring(OMPI_BY_RING)));
    CHECK(settles_on(OMPI_BY_SINGLE_COPY, (ompi_runner){&now, BYTES, true},
                     favouring(OMPI_BY_SINGLE_COPY)));
    CHECK(settles_on(OMPI_BY_SINGLE_COPY, (ompi_runner){&now, BYTES - 1, false},
                     favouring(OMPI_BY_SINGLE_COPY)));
    CHECK_EQ(taking(OMPI_BY_RING, PERIOD, usual, favouring(OMPI_BY_RING)), MOST);
}

static void the_longest_never_go_through_the_caches(void)
{
    prices price = {.own = {600000000, 500000000, 1}};
    CHECK(
        settles_on(OMPI_BY_RING_PAST_CACHES, (ompi_runner){&now, INT64_C(1) << 40, false}, price));
}

static void only_the_latest_message_is_timed(void)
{
    ompi_runner other = {&races, BYTES, false};
    ompi_race_start(&races, other, now);
    ompi_race_start(&races, usual, now);
    ompi_race_finish(races, other, now);
    CHECK_EQ(race_of(races, BYTES, false)->own_cost, 0);
    ompi_race_finish(races, usual, now);
    CHECK(race_of(races, BYTES, false)->own_cost > 0);
}

int main(void)
{
    a_few_messages_leave_the_ring_alone();
    the_fastest_way_takes_all_but_the_trials_and_a_change_is_followed();
    what_follows_a_message_counts_unless_it_is_long();
    a_delay_changes_nothing();
    each_kind_has_its_own_winner();
    the_longest_never_go_through_the_caches();
    only_the_latest_message_is_timed();
    free(races);
    return 0;
}

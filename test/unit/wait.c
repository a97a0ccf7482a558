/* When a rank yields and when it sleeps, on a simulated clock and scheduler. */
/* test: ranks=0 */
#include <sched.h>
#include <sys/resource.h>

static int simulated_yield(void);
static int simulated_usage(int who, struct rusage *usage);
#define sched_yield simulated_yield
#define getrusage simulated_usage
// NOLINTBEGIN(bugprone-suspicious-include): these are not exported
#include "opal/progress/leader.c"
#include "opal/progress/lock.c"
#include "opal/progress/oversubscription.c"
#include "opal/progress/shared.c"
#include "opal/progress/wait.c"
// NOLINTEND(bugprone-suspicious-include)

#include "check.h"

enum { SLICE = 3 * MILLISECOND, TURN = 50 };

static int64_t clock_now, yield_takes, waking_takes;
static long yield_count, switch_count, sleep_count;
static bool has_news;

__typeof__(opal_process) opal_process = {.rank = -1}; /* so that no quota is read */
int opal_event_urgent;
_Atomic uint32_t opal_progress_thread_on_duty;
int64_t opal_outstanding_work;

static void ignore_long_wait(int64_t since, int64_t now)
{
}

const opal_hook_table opal_hooks = {.long_wait = ignore_long_wait};

int64_t opal_now(void)
{
    return ++clock_now;
}

static int simulated_yield(void)
{
    yield_count++;
    switch_count += yield_takes > 0;
    clock_now += yield_takes;
    return 0;
}

static int simulated_usage(int who, struct rusage *usage)
{
    usage->ru_nivcsw = switch_count;
    return 0;
}

/* Each sleep ends with a ring. */
bool opal_event_gather(int64_t timeout)
{
    sleep_count += timeout > 0;
    clock_now += timeout ? MILLISECOND + waking_takes : 0;
    return timeout > 0;
}

int opal_event_dispatch(void)
{
    opal_note_waking(slept_until - waking_takes);
    return 1;
}

void opal_event_interrupt(void)
{
}
void opal_progress_thread_summon(void)
{
}
void opal_progress_thread_relieve(void)
{
}
double opal_core_quota(void)
{
    return 1;
}
void opal_param_declare_core(const opal_param *declared)
{
}

static int take_news(void)
{
    clock_now += TURN;
    bool had = has_news;
    has_news = false;
    return had;
}

/* Returns how many of these yields were made, each after a time of our own. */
static long yields_made(int count, int64_t own, int64_t others)
{
    long before = yield_count;
    yield_takes = others;
    for (int i = 0; i < count; i++)
        opal_yield(clock_now += own, false);
    return yield_count - before;
}

static void begin(int64_t others)
{
    clock_now += 10L * SECOND;
    yields_made(2 * SAMPLE, MICROSECOND, others);
}

static int64_t time_until_sleep(void)
{
    int64_t began = clock_now;
    opal_waiter waiter = {0};
    for (long before = sleep_count; sleep_count == before;)
        opal_wait(&waiter);
    return (slept_from - began) / MILLISECOND;
}

static void a_daemon_and_ranks_that_compute_starve_nobody(void)
{
    begin(MICROSECOND);
    for (int i = 0; i < 20; i++)
        CHECK_EQ(yields_made(1, MICROSECOND, SLICE) + yields_made(5000, MICROSECOND, MICROSECOND),
                 5001);
    CHECK_EQ(yields_made(100, SLICE, 3L * SLICE / 2), 100);
    CHECK_EQ(opal_own_core, OPAL_OVERSUBSCRIBED);
}

static void a_program_that_keeps_the_core_is_not_fed_until_it_leaves(void)
{
    begin(MICROSECOND);
    CHECK_EQ(yields_made(100, MICROSECOND, SLICE), RUN);
    CHECK_EQ(opal_own_core, OPAL_STARVED);
    CHECK(yields_made(100 * MOST_SLICES, SLICE / 10, SLICE) <= 12);
    CHECK_EQ(yields_made(1, (int64_t)MOST_SLICES * SLICE, 0) + yields_made(100, MICROSECOND, 0),
             101);
    CHECK(opal_own_core != OPAL_STARVED);
}

static void tests_in_a_crowd_yield_soon_after_news_and_then_seldom(void)
{
    begin(MICROSECOND);
    long before = yield_count;
    for (int i = 0; i < 1600; i++)
        CHECK(!opal_poll());
    CHECK(yield_count - before >= 100 && yield_count - before <= 105);
    while (polls_until_clock)
        opal_poll();
    has_news = true;
    CHECK(opal_poll());
    before = yield_count;
    for (int i = 0; i < 4; i++)
        opal_poll();
    CHECK_EQ(yield_count - before, 3);
}

static void tests_on_a_core_of_their_own_yield_now_and_then(void)
{
    begin(0);
    long before = yield_count;
    for (int64_t end = clock_now + 10L * LONE_SPIN; clock_now < end;)
        CHECK(!opal_poll());
    CHECK(yield_count - before >= 9 && yield_count - before <= 10);
}

static void a_rank_that_is_slow_to_wake_polls_longer(void)
{
    begin(0);
    waking_takes = 50L * MICROSECOND;
    CHECK_EQ(time_until_sleep(), 3);
    waking_takes = MILLISECOND;
    CHECK_EQ(time_until_sleep(), 3);
    waking_takes = SECOND;
    CHECK_EQ(time_until_sleep(), 16);
    waking_takes = 0;
    CHECK_EQ(time_until_sleep(), 48);
    for (int i = 0; i < 30; i++)
        time_until_sleep();
    CHECK_EQ(time_until_sleep(), 3);
    opal_note_waking(INT64_MIN);
    opal_note_waking(INT64_MAX);
    CHECK_EQ(time_until_sleep(), 3);
}

static void only_a_wait_with_cheap_turns_is_brief(void)
{
    static const opal_poller socket = {.poll = take_news, .slow = true};
    for (int slow = 1; slow >= 0; slow--) {
        (slow ? opal_poller_add : opal_poller_remove)(&socket);
        opal_wait(&(opal_waiter){0});
        CHECK_EQ(opal_turn_is_brief, !slow);
    }
    opal_poll();
    CHECK(!opal_turn_is_brief);
}

int main(void)
{
    static const opal_poller news = {.poll = take_news};
    sleep_after = 3000;
    opal_lock();
    opal_poller_add(&news);
    a_daemon_and_ranks_that_compute_starve_nobody();
    a_program_that_keeps_the_core_is_not_fed_until_it_leaves();
    tests_in_a_crowd_yield_soon_after_news_and_then_seldom();
    tests_on_a_core_of_their_own_yield_now_and_then();
    a_rank_that_is_slow_to_wake_polls_longer();
    only_a_wait_with_cheap_turns_is_brief();
    return 0;
}

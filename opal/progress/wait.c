/* The progress loop, and how a thread rests between its turns. */
#include "opal/progress/wait.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "opal/param/param.h"
#include "opal/progress/event.h"
#include "opal/progress/leader.h"
#include "opal/progress/lock.h"
#include "opal/progress/oversubscription.h"
#include "opal/progress/shared.h"
#include "opal/progress/spinlock.h"
#include "opal/progress/thread.h"
#include "opal/util/hooks.h"
#include "opal/util/message.h"

enum { MICROSECOND = 1000, MILLISECOND = 1000000, SECOND = 1000000000 };

enum {
    SPIN = 20 * MICROSECOND,       /* before the first yield, unless oversubscribed */
    LONE_SPIN = 8 * SPIN,          /* between yields in a loop of tests on an unshared core */
    LOOK_EVERY = 50 * MICROSECOND, /* between polls of the descriptors, each a system call */
    OVERSUBSCRIBED_LOOK_EVERY = 8 * LOOK_EVERY,
    SHARED_LOOK_EVERY = 8 * LOOK_EVERY, /* as each look stops the threads that share the lock */
    SHARED_WAIT = 5 * SPIN,             /* the longest stretch of a wait in shared mode */
    TIGHT = 2 * MICROSECOND,            /* between readings of the clock in opal_poll() */
    POLLS_PER_CLOCK = 15,
    TURNS_PER_CLOCK = 32, /* idle turns between readings of the clock */
    BUSY_TURNS_PER_LOOK = 1024,
    WAKINGS_PER_WAIT = 16, /* sleep only after this many times the wake-up latency */
    MOST_PATIENCE = 16,    /* the longest polling, in units of wait_sleep_after */
};

static int64_t sleep_after;

static const opal_param params[] = {
    {"wait_sleep_after", OPAL_PARAM_INT, &sleep_after, "3000", .min = 0, .max = 1000000000,
     .unit = "microseconds", .level = 4,
     .help = "How long an idle rank polls before it sleeps. On a machine that is slow to "
             "wake it, it polls for up to 16 times as long"},
    {0}};
OPAL_CORE_PARAMS(params)

static const opal_poller *pollers[32];
static int poller_count, slow_pollers;
static bool armed; /* the pollers have asked to be woken */
static int64_t longest_sleep, last_look;
static int64_t slept_from, slept_until, waking_cost;
static _Atomic uint32_t wakings; /* a futex, for the threads that do not watch the descriptors */

/* Both are hints, which the progress thread reads without the lock. So relaxed accesses do. */
static atomic_bool progressed;
static atomic_int yielding_threads;

static int idling_threads; /* those of opal_sleeping_threads that poll in shared mode */

atomic_int opal_exclusive_pollers;
int opal_sleeping_threads, opal_progressing;
unsigned opal_busy_turns, opal_idle_polls;
bool opal_turn_is_brief, opal_turn_spins;

/* Relaxed, since the lock orders it for those who need more than a hint. */
static void count_exclusive(const opal_poller *poller, int change)
{
    if (!poller->poll_shared)
        atomic_store_explicit(&opal_exclusive_pollers, opal_exclusive_pollers + change,
                              memory_order_relaxed);
}

void opal_poller_add(const opal_poller *poller)
{
    for (int i = 0; i < poller_count; i++)
        if (pollers[i] == poller)
            return;
    if (poller_count == OPAL_LENGTH(pollers))
        opal_fatal("has more components that poll than the %d there can be.", poller_count);
    opal_wake_threads();
    pollers[poller_count++] = poller;
    slow_pollers += poller->slow;
    count_exclusive(poller, 1);
}

void opal_poller_remove(const opal_poller *poller)
{
    for (int i = 0; i < poller_count; i++)
        if (pollers[i] == poller) {
            pollers[i] = pollers[--poller_count];
            slow_pollers -= poller->slow;
            count_exclusive(poller, -1);
            opal_wake_threads(); /* the one that moved misses this turn, so no sleep may follow */
        }
}

static void arm(bool sleeping)
{
    armed = sleeping;
    longest_sleep = SECOND;
    for (int i = 0; i < poller_count; i++) {
        int64_t limit = pollers[i]->arm ? pollers[i]->arm(sleeping) : 0;
        if (limit)
            longest_sleep = OPAL_MIN(longest_sleep, limit);
    }
}

void opal_wake_threads(void)
{
    if (armed)
        arm(false);
    if (!opal_sleeping_threads)
        return;
    wakings++;
    if (opal_sleeping_threads > idling_threads) {
        syscall(SYS_futex, &wakings, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
        opal_event_interrupt();
    }
    opal_sleeping_threads = idling_threads = 0;
}

static inline int run_pollers(bool brief)
{
    int events = 0;
    opal_turn_is_brief = brief;
    opal_progressing++;
    for (int i = 0; i < poller_count;) {
        const opal_poller *poller = pollers[i];
        events += poller->poll();
        i += pollers[i] == poller; /* another has its place if it has been removed */
    }
    opal_progressing--;
    OPAL_ASSERT(opal_progressing >= 0 && opal_outstanding_work >= 0);
    if (events && OPAL_UNLIKELY(armed || opal_sleeping_threads))
        opal_wake_threads();
    return events;
}

static int run_watches(void)
{
    opal_progressing++;
    int events = opal_event_dispatch();
    opal_progressing--;
    if (!events)
        return 0;
    opal_busy_turns++;
    opal_wake_threads();
    return events + run_pollers(false); /* not a brief turn, as a peer may have ended */
}

static int look(void)
{
    return opal_event_gather(0) ? run_watches() : 0;
}

static int look_if_due(int64_t now)
{
    if (now - last_look < LOOK_EVERY)
        return 0;
    last_look = now;
    return look();
}

static inline int progress(bool brief)
{
    atomic_store_explicit(&progressed, true, memory_order_relaxed);
    int events = run_pollers(brief);
    bool look_is_due = events && ++opal_busy_turns % BUSY_TURNS_PER_LOOK == 0;
    if (OPAL_UNLIKELY(look_is_due || opal_event_urgent > 0))
        events += look();
    return events;
}

bool opal_program_has_progressed(void)
{
    return atomic_exchange_explicit(&progressed, false, memory_order_relaxed) ||
           atomic_load_explicit(&yielding_threads, memory_order_relaxed);
}

/* On an oversubscribed core a yield may outlast the progress thread's period. The count keeps that
 * thread from taking over meanwhile. */
static bool yield(int64_t now, bool always)
{
    atomic_fetch_add_explicit(&yielding_threads, 1, memory_order_relaxed);
    bool yielded = opal_yield(now, always);
    atomic_fetch_sub_explicit(&yielding_threads, 1, memory_order_relaxed);
    return yielded;
}

static void sleep_on_futex(int64_t timeout)
{
    uint32_t before = wakings;
    struct timespec limit = {timeout / SECOND, timeout % SECOND};
    opal_sleeping_threads++;
    opal_unlock();
    syscall(SYS_futex, &wakings, FUTEX_WAIT_PRIVATE, before, &limit, NULL, 0);
    opal_lock();
    if (wakings == before)
        opal_sleeping_threads--;
}

/* This and the next return whether an event on a descriptor woke us. */
static bool sleep_for(int64_t timeout)
{
    uint32_t before = wakings;
    opal_sleeping_threads++;
    int64_t began = opal_now();
    bool watched = opal_event_gather(timeout);
    if (wakings == before)
        opal_sleeping_threads--;
    if (!watched) {
        sleep_on_futex(timeout);
        return false;
    }
    slept_from = began;
    slept_until = opal_now();
    if (opal_sleeping_threads)
        opal_wake_threads(); /* we may return, and another must then watch the descriptors */
    return run_watches();
}

/* The event loop's timers are too coarse for a sleep of less than a millisecond, and a descriptor
 * can wait that long. */
static bool nap_for(int64_t timeout)
{
    sleep_on_futex(timeout);
    return opal_event_gather(0) && run_watches();
}

/* Going to sleep takes two turns. The first raises the sleep flags, and returns so that the pollers
 * and the caller look again; see opal/progress/sleep.h. No wake-up can then be missed, and a sleep
 * is limited only so that opal_hooks.long_wait is called. */
static void doze(opal_waiter *waiter, int64_t waited)
{
    if (!armed || (waiter->flag && !atomic_load(waiter->flag))) {
        arm(true);
        if (waiter->flag)
            opal_sleep_flag_raise(waiter->flag);
        return;
    }
    int64_t timeout = longest_sleep;
    if (!waiter->idler) {
        timeout = OPAL_MIN(waited < OPAL_LONG_WAIT ? OPAL_LONG_WAIT - waited : waited, timeout);
        opal_progress_thread_relieve();
    }
    bool is_brief = !waiter->idler && longest_sleep < MILLISECOND;
    if (waiter->nap)
        timeout = OPAL_MIN(timeout, waiter->nap);
    if (is_brief ? nap_for(timeout) : sleep_for(timeout))
        waiter->since = 0;
}

void opal_note_waking(int64_t rung_at)
{
    if (rung_at >= slept_from && rung_at <= slept_until)
        waking_cost = OPAL_MAX(slept_until - rung_at, waking_cost / 4 * 3);
}

/* How long to poll before sleeping. A busy host takes milliseconds to wake a virtual machine's idle
 * core. The peer would fall asleep while it waits for us, and every later message would pay that
 * latency again. */
static int64_t patience(void)
{
    int64_t least = sleep_after * MICROSECOND;
    if (opal_own_core == OPAL_STARVED || opal_ranks_outnumber_cores)
        return least;
    return OPAL_MAX(least, OPAL_MIN(WAKINGS_PER_WAIT * waking_cost, MOST_PATIENCE * least));
}

/* Waiting in shared mode */

/* If another thread is polling, we leave it to that. */
static int run_shared_pollers(void)
{
    static _Alignas(OPAL_CACHE_LINE) opal_spinlock polling;
    if (opal_exclusive_pollers || opal_event_urgent > 0)
        return OPAL_NEEDS_EXCLUSIVE;
    if (!atomic_load_explicit(&progressed, memory_order_relaxed))
        atomic_store_explicit(&progressed, true, memory_order_relaxed);
    if (!opal_spin_try(&polling))
        return 0;
    int events = 0;
    for (int i = 0; i < poller_count && events != OPAL_NEEDS_EXCLUSIVE; i++) {
        int more = pollers[i]->poll_shared();
        events = more == OPAL_NEEDS_EXCLUSIVE ? more : events + more;
    }
    opal_spin_unlock(&polling);
    return events;
}

/* Returns false once the wait has been long. A yield now and then costs little, and needs no
 * knowledge of whether the core is shared. */
static bool rest_shared(opal_thread *self, opal_waiter *waiter, bool idle)
{
    int64_t now = opal_now();
    self->turns_until_clock = now - self->clock_read_at < SPIN ? TURNS_PER_CLOCK : 0;
    self->clock_read_at = now;
    if (!waiter->since)
        waiter->since = now;
    if (now - last_look >= SHARED_LOOK_EVERY) {
        opal_unlock_shared(self);
        opal_lock();
        look_if_due(now);
        opal_progress_hand_over();
        opal_unlock();
        opal_relock_shared(self);
    } else if (idle && (now - self->yielded_at >= 2 * SPIN || opal_spinning_harms())) {
        opal_unlock_shared(self);
        sched_yield();
        self->yielded_at = now;
        opal_relock_shared(self);
    }
    return now - waiter->since < SHARED_WAIT;
}

bool opal_wait_shared(opal_thread *self, opal_waiter *waiter)
{
    int events = run_shared_pollers();
    if (events == OPAL_NEEDS_EXCLUSIVE)
        return false;
    if (OPAL_UNLIKELY(!self->admitted)) {
        opal_unlock_shared(self);
        opal_relock_shared(self);
    }
    if (--self->turns_until_clock < 0 || (!events && opal_own_core == OPAL_OVERSUBSCRIBED))
        return rest_shared(self, waiter, !events);
    if (!events)
        opal_pause();
    return true;
}

/* Spends a stretch of an idle wait in shared mode, so that other threads can go on in parallel.
 * Returns whether that was cut short, by opal_wake_threads() or by work for the exclusive lock. */
static bool idle_in_shared_mode(void)
{
    opal_thread *self = opal_thread_enrol(opal_thread_pointer());
    uint32_t before = wakings;
    opal_sleeping_threads++;
    idling_threads++;
    opal_unlock();
    opal_relock_shared(self);
    opal_waiter stretch = {.since = opal_now()};
    while (wakings == before && opal_wait_shared(self, &stretch))
        continue;
    opal_unlock_shared(self);
    opal_lock();
    if (wakings != before)
        return true;
    opal_sleeping_threads--;
    idling_threads--;
    return opal_now() - stretch.since < SHARED_WAIT;
}

/* Returns whether the waiter has rested, and should check its condition again. */
static bool rest_among_threads(opal_waiter *waiter, int64_t waited, bool tired)
{
    if (waiter->by_name && waited >= SHARED_WAIT && !opal_lead_or_follow(waiter))
        return true;
    return !tired && !waiter->flag && !waiter->nap && !opal_exclusive_pollers &&
           opal_own_core != OPAL_STARVED && idle_in_shared_mode();
}

/* Waiting under the exclusive lock */

static void rest(opal_waiter *waiter)
{
    int64_t now = opal_now();
    if (!waiter->since)
        waiter->since = now;
    int64_t waited = now - waiter->since;
    /* On an oversubscribed core most waits end with the first yield, while `waited` is still 0. So
     * the descriptors are also polled when that is overdue. */
    bool overdue =
        opal_own_core == OPAL_OVERSUBSCRIBED && now - last_look >= OVERSUBSCRIBED_LOOK_EVERY;
    if ((waited || overdue || waiter->idler) && look_if_due(now)) {
        waiter->since = 0;
        return;
    }
    if (OPAL_UNLIKELY(waited >= OPAL_LONG_WAIT) && !waiter->idler)
        opal_hooks.long_wait(waiter->since, now);
    bool tired = waiter->idler || waited >= patience();
    if (OPAL_UNLIKELY(opal_threaded) && rest_among_threads(waiter, waited, tired))
        return;
    if (!tired && waited < SPIN && !opal_spinning_harms())
        return;
    waiter->turns = TURNS_PER_CLOCK - 1; /* spinning is over: rest again on the next turn */
    if (tired || !yield(now, false))
        doze(waiter, waited);
}

void opal_wait(opal_waiter *waiter)
{
    opal_turn_spins = !waiter->idler && opal_has_own_core();
    if (progress(!slow_pollers)) {
        waiter->since = 0;
        waiter->turns = 0;
    } else if (++waiter->turns % TURNS_PER_CLOCK == 0 || opal_own_core == OPAL_OVERSUBSCRIBED ||
               waiter->idler) {
        rest(waiter);
    }
    opal_lock_share();
}

void opal_progress(void)
{
    static unsigned calls;
    opal_turn_spins = false;
    progress(false);
    if (++calls % POLLS_PER_CLOCK == 0)
        look_if_due(opal_now());
}

static int64_t polling_since; /* when a tight loop of fruitless polls began, or 0 */
static unsigned polls_until_clock, stride;

/* Only a tight loop of polls is a wait. A caller that works between them keeps the core. */
static OPAL_NOINLINE int rest_between_polls(void)
{
    static int64_t polled_at;
    int64_t now = opal_now();
    /* Reading the clock costs more than a poll, so a tight loop does it seldom. On an
     * oversubscribed core each reading leads to a yield. The first yields after an event are the
     * likeliest to bring another, so the stride starts again from 0 there. */
    bool tight = now - polled_at < TIGHT && (polling_since || opal_own_core != OPAL_OVERSUBSCRIBED);
    if (!polling_since || now - polled_at > SPIN)
        polling_since = now;
    polls_until_clock = stride = tight ? OPAL_MIN(2 * stride + 1, POLLS_PER_CLOCK) : 0;
    polled_at = now;
    opal_idle_polls++;

    int events = look_if_due(now);
    int64_t spin = opal_own_core == OPAL_ALONE ? LONE_SPIN : SPIN;
    if (events || (opal_own_core != OPAL_OVERSUBSCRIBED && now - polling_since <= spin))
        return events;
    yield(now, true);
    if (opal_own_core == OPAL_ALONE)
        polling_since = 0;
    polled_at = opal_now();
    return run_pollers(false);
}

bool opal_poll(void)
{
    opal_turn_spins = stride == POLLS_PER_CLOCK && opal_has_own_core();
    int events = progress(false);
    if (OPAL_LIKELY(!events && polls_until_clock))
        polls_until_clock--;
    else if (!events)
        events = rest_between_polls();
    if (events)
        polling_since = 0;
    opal_lock_share();
    return events;
}

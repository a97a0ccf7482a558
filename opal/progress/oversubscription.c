/* Learns from the scheduler whether the core is shared. Counting ranks against cores would miss
 * spawned jobs, threads and other programs. */
#include "opal/progress/oversubscription.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "opal/progress/lock.h"
#include "opal/util/process.h"
#include "opal/util/resources.h"

enum {
    LONG_YIELD = 700000, /* ns: another task ran for a time slice */
    RUN = 4,             /* this many such slices show that we are starved */
    MOST_SLICES = 8,     /* the most slices that pass before we yield again */
    RANKS_PER_SLICE = 4,
    LONGEST_SLICE = 10000000,
    SAMPLE = 64, /* yields between checks that the core is still oversubscribed */
};

opal_core_load opal_own_core;
bool opal_ranks_outnumber_cores;

/* This thread's involuntary context switches since it last asked. */
static long recent_switches(void)
{
    static _Thread_local long before;
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    long switches = usage.ru_nivcsw - before;
    before = usage.ru_nivcsw;
    return switches;
}

/* Counts a long yield, and returns for how long we should not yield again. A daemon that wakes for
 * a moment takes one slice. Ranks that compute take many, but then we mostly compute between them
 * too. Only a run of slices with little time of our own shows a program that keeps the core. */
static int64_t starvation(int64_t began, int64_t away)
{
    static int64_t ended, slices;
    if (began < ended)
        return 0; /* another thread has counted it */
    int64_t slice = OPAL_MIN(away, LONGEST_SLICE), forgiven = 2 * (began - ended) / slice;
    slices = OPAL_MIN(OPAL_MAX(slices - forgiven, 0) + 1, MOST_SLICES);
    int64_t time = slices < RUN ? 0 : slices * slice;
    ended = began + away + time;
    return time;
}

bool opal_yield(int64_t now, bool always)
{
    static bool quota_read;
    static int64_t starved_until, long_yield = LONG_YIELD;
    static unsigned yields;
    if (!quota_read && opal_process.rank >= 0) {
        quota_read = true;
        long cores = OPAL_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
        opal_ranks_outnumber_cores = opal_process.local_size > cores;
        /* The turns of many ranks of our own add up to a slice, with no rank keeping the core. */
        long_yield *= OPAL_MAX(opal_process.local_size / cores / RANKS_PER_SLICE, 1);
        if (opal_core_quota() < opal_process.local_size) {
            opal_own_core = OPAL_STARVED;
            starved_until = INT64_MAX;
        }
        now = opal_now();
    }
    if (now < starved_until && !always)
        return false;

    opal_unlock();
    sched_yield();
    int64_t away = opal_now() - now;
    opal_lock();

    if (now < starved_until)
        return true;
    int64_t hunger = away > long_yield ? starvation(now, away) : 0;
    if (hunger) {
        opal_own_core = OPAL_STARVED;
        starved_until = now + away + hunger;
    } else if (opal_own_core != OPAL_OVERSUBSCRIBED) {
        opal_own_core = recent_switches() ? OPAL_OVERSUBSCRIBED : OPAL_ALONE;
        yields = 0;
    } else if (++yields % SAMPLE == 0 && recent_switches() < SAMPLE / 16) {
        opal_own_core = OPAL_ALONE;
    }
    return true;
}

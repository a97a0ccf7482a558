/* Whether this process has a core to itself, and so how it should wait. Callers hold the lock. */
#ifndef OPAL_PROGRESS_OVERSUBSCRIPTION_H
#define OPAL_PROGRESS_OVERSUBSCRIPTION_H

#include "opal/util/base.h"

typedef enum opal_core_load {
    OPAL_ALONE,          /* spinning harms nobody */
    OPAL_OVERSUBSCRIBED, /* others want the core, and give it back soon */
    OPAL_STARVED, /* a yield would lose a whole time slice, or spinning would spend a quota */
} opal_core_load;

/* What the latest yields have shown. */
extern opal_core_load opal_own_core;
extern bool opal_ranks_outnumber_cores;

/* Whether a short spin would keep another rank from running. */
static inline bool opal_spinning_harms(void)
{
    return opal_own_core == OPAL_OVERSUBSCRIBED ||
           (opal_own_core == OPAL_STARVED && opal_ranks_outnumber_cores);
}

/* Whether this rank and a peer can count on running at the same time. */
static inline bool opal_has_own_core(void)
{
    return opal_own_core == OPAL_ALONE ||
           (opal_own_core == OPAL_OVERSUBSCRIBED && !opal_ranks_outnumber_cores);
}

/* Yields, without the lock, and learns from the outcome. While starved it does so only now and
 * then, to see whether that is over, unless `always`. Returns whether it yielded. */
bool opal_yield(int64_t now, bool always);

#endif

/* Which of the threads that wait for requests keeps polling. That one is the leader. The others,
 * its followers, each sleep until a request of their own completes. Callers hold the lock. */
#ifndef OPAL_PROGRESS_LEADER_H
#define OPAL_PROGRESS_LEADER_H

#include "opal/progress/wait.h"

/* For wait.c. Makes the waiter the leader if there is none. Otherwise sleeps without the lock,
 * until the thread is woken or is to take over. Returns whether the waiter leads. */
bool opal_lead_or_follow(opal_waiter *waiter);

/* If the caller is the leader, has a follower take over. */
void opal_resign(void);

/* Ends a wait whose waiter has `by_name` set. */
static inline void opal_wait_end(opal_waiter *waiter)
{
    if (OPAL_UNLIKELY(waiter->leads))
        opal_resign();
}

/* Wakes the thread with this opal_thread_pointer() if it is a follower, or keeps it from becoming
 * one before it has checked its condition again. */
void opal_wake_follower(void *id);
void opal_wake_followers(void);

#endif

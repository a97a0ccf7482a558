/* The leader and the followers among waiting threads. */
#include "opal/progress/leader.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "opal/progress/lock.h"
#include "opal/progress/shared.h"

static opal_waiter *leader;
static void *leaders_thread;
static opal_list followers = OPAL_LIST_INIT(followers);

static void wake(opal_thread *thread)
{
    thread->woken = true;
    if (opal_list_empty(&thread->in_followers))
        return;
    opal_list_remove(&thread->in_followers);
    syscall(SYS_futex, &thread->woken, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void opal_wake_follower(void *id)
{
    wake(opal_thread_enrol(id));
}

void opal_wake_followers(void)
{
    OPAL_LIST_EACH (thread, &followers, opal_thread, in_followers)
        wake(thread);
}

/* The sleep is limited, because the leader may be held up in a callback of the program's. */
static void follow(opal_thread *self)
{
    if (!self->woken) {
        struct timespec limit = {.tv_nsec = OPAL_LONG_WAIT};
        opal_list_append(&followers, &self->in_followers);
        opal_unlock();
        syscall(SYS_futex, &self->woken, FUTEX_WAIT_PRIVATE, false, &limit, NULL, 0);
        opal_lock();
        opal_list_remove(&self->in_followers);
    }
    self->woken = false;
}

bool opal_lead_or_follow(opal_waiter *waiter)
{
    if (leader && !waiter->leads)
        follow(opal_thread_enrol(opal_thread_pointer()));
    /* A follower that was woken to take over does so even if its own wait is over. It then resigns,
     * and so passes the role on. */
    bool led_before = waiter->leads;
    if (!leader) {
        leader = waiter;
        leaders_thread = opal_thread_pointer();
        waiter->leads = true;
    }
    return led_before;
}

void opal_resign(void)
{
    if (!leader || leaders_thread != opal_thread_pointer())
        return;
    leader->leads = false;
    leader = NULL;
    if (!opal_list_empty(&followers))
        wake(OPAL_CONTAINER(followers.next, opal_thread, in_followers));
}

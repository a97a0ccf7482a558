/* The threads' records, and their admission to the shared mode of the lock. */
#include "opal/progress/shared.h"

#include "opal/progress/spinlock.h"
#include "opal/progress/thread.h"

opal_thread *_Atomic opal_threads[1 << OPAL_THREAD_BITS];

static opal_thread *admitted;

opal_thread *opal_thread_enrol(void *id)
{
    opal_thread *thread = opal_thread_find(id);
    if (thread)
        return thread;
    thread = opal_alloc_lines(1, sizeof *thread);
    thread->id = id;
    thread->next_in_bucket = *opal_thread_bucket(id);
    opal_list_init(&thread->in_followers);
    *opal_thread_bucket(id) = thread;
    return thread;
}

void opal_flush_changes(opal_thread *self)
{
    /* Relaxed, since the counters are read only after this thread has left the shared mode. */
    for (int i = 0; i < self->change_count; i++)
        if (self->changes[i].amount)
            __atomic_fetch_add(self->changes[i].counter, self->changes[i].amount, __ATOMIC_RELAXED);
    self->change_count = 0;
}

static void enter_list(opal_thread *thread)
{
    thread->next_admitted = admitted;
    admitted = thread;
}

void opal_admit(opal_thread *self)
{
    OPAL_ASSERT(!self->admitted && !self->inside);
    enter_list(self);
    /* Relaxed, since other threads use both only under the mutex. */
    atomic_store_explicit(&self->admitted, true, memory_order_relaxed);
    atomic_store_explicit(&self->inside, true, memory_order_relaxed);
}

void opal_end_admissions(const void *caller)
{
    for (opal_thread *thread = admitted; thread; thread = thread->next_admitted)
        if (thread->id != caller)
            thread->admitted = false;

    opal_thread *next = admitted;
    admitted = NULL;
    for (opal_thread *thread; (thread = next);) {
        next = thread->next_admitted;
        OPAL_ASSERT(thread->id != caller || !thread->inside);
        for (unsigned turns = 0; thread->inside;)
            opal_back_off(&turns);
        opal_flush_changes(thread);
        opal_outstanding_work += thread->work;
        thread->work = 0;
        if (thread->id == caller)
            enter_list(thread);
    }
}

void opal_forget_admissions(void)
{
    for (; admitted; admitted = admitted->next_admitted)
        admitted->admitted = admitted->inside = false;
}

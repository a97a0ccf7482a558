/* The global lock's slow paths: its mutex, the revoking of its bias, lending it and sharing it. */
#include "opal/progress/lock.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "opal/progress/leader.h"
#include "opal/progress/shared.h"
#include "opal/progress/wait.h"

opal_lock_state opal_the_lock;
atomic_bool opal_threaded;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool claimed;      /* there is, or has been, a favourite */
static void *sole_caller; /* the former favourite, once a loan has ended the bias */
static atomic_int wanting;
static atomic_uint handovers;

/* While the lock is borrowed, there is no favourite. */
static struct loan {
    void *borrower;
    void *lender; /* the previous favourite, or NULL */
    void (*recall)(void);
} loan;

enum { SPINS = 200, YIELDS = 4 };

void opal_lock_prepare_lending(void)
{
    syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

/* Makes the favourite take the mutex from now on. It may still hold the lock. Returns whether
 * membarrier() worked; without it this takes 50 ms. */
static bool suspend_favour(void)
{
    atomic_store(&opal_the_lock.favourite, NULL);
    /* This orders every other thread's earlier stores before its later loads. */
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0)
        return true;
    for (int64_t end = opal_now() + 50000000; opal_now() < end;)
        usleep(10000); /* every core takes a timer interrupt meanwhile, which is a fence too */
    return false;
}

static void await_former_favourite(void)
{
    while (atomic_load(&opal_the_lock.skipped))
        usleep(50);
}

bool opal_lock_borrow(void (*recall)(void))
{
    if (atomic_load(&opal_the_lock.skipped) || pthread_mutex_trylock(&mutex) != 0)
        return false;
    void *lender = opal_the_lock.favourite;
    if (lender && !suspend_favour()) {
        await_former_favourite();
        sole_caller = lender;
        lender = NULL; /* a mutex costs less than such a wait each time */
    }
    if (lender && atomic_load(&opal_the_lock.skipped)) {
        opal_the_lock.favourite = lender;
        pthread_mutex_unlock(&mutex);
        return false;
    }
    opal_end_admissions(NULL);
    loan = (struct loan){.borrower = opal_thread_pointer(), .lender = lender, .recall = recall};
    opal_the_lock.mutex_held = true;
    return true;
}

void opal_lock_give_back(void)
{
    void *lender = loan.lender;
    loan = (struct loan){0};
    opal_the_lock.mutex_held = false;
    opal_the_lock.favourite = lender;
    pthread_mutex_unlock(&mutex);
}

static void call_in_loan(void *self)
{
    if (loan.lender && loan.lender != self) {
        loan.lender = NULL;
        opal_threaded = true;
    }
    if (loan.recall)
        loan.recall();
    loan.recall = NULL;
}

bool opal_is_threaded(void)
{
    return opal_threaded;
}

/* The lock is mostly held for less time than a sleep would take. */
static void acquire(void)
{
    for (int attempt = 0; attempt < SPINS + YIELDS; attempt++) {
        if (pthread_mutex_trylock(&mutex) == 0)
            return;
        if (attempt < SPINS)
            opal_pause();
        else
            sched_yield();
    }
    pthread_mutex_lock(&mutex);
}

static void take_mutex(void)
{
    if (pthread_mutex_trylock(&mutex) != 0) {
        wanting++;
        acquire();
        wanting--;
        handovers++;
    }
}

static void hold_as_mutex(void *self)
{
    if (opal_the_lock.favourite) {
        opal_lock_prepare_lending();
        suspend_favour();
        await_former_favourite();
        opal_threaded = true;
    }
    if (sole_caller && self != sole_caller && self != loan.borrower) {
        sole_caller = NULL;
        opal_threaded = true;
    }
    opal_end_admissions(self);
    claimed = opal_the_lock.mutex_held = true;
    if (loan.borrower && loan.borrower != self)
        call_in_loan(self);
}

void opal_lock_mutex(void)
{
    take_mutex();
    hold_as_mutex(opal_thread_pointer());
}

void opal_lock_slowly(void)
{
    void *self = opal_thread_pointer();
    take_mutex();
    /* The favourite comes here only if the lock was on loan when it first looked. */
    if (claimed && opal_the_lock.favourite != self) {
        hold_as_mutex(self);
        return;
    }
    claimed = true;
    opal_the_lock.skipped = true;
    opal_the_lock.favourite = self;
    pthread_mutex_unlock(&mutex);
}

void opal_unlock_mutex(void)
{
    opal_the_lock.mutex_held = false;
    pthread_mutex_unlock(&mutex);
}

opal_thread *opal_lock_shared_slowly(bool insisting)
{
    if (!insisting && opal_exclusive_pollers)
        return NULL;
    take_mutex();
    /* The progress thread is recalled by a caller that takes the lock exclusively. */
    opal_thread *self = insisting || !loan.recall ? opal_thread_enrol(opal_thread_pointer()) : NULL;
    if (self)
        opal_admit(self);
    pthread_mutex_unlock(&mutex);
    return self;
}

void opal_lock_suspend(void)
{
    opal_thread *self = opal_thread_find(opal_thread_pointer());
    if (self && (self->suspended = self->inside)) {
        opal_unlock_shared(self);
    } else {
        opal_resign(); /* since it stops polling */
        opal_unlock_mutex();
    }
}

void opal_lock_resume(void)
{
    opal_thread *self = opal_thread_find(opal_thread_pointer());
    if (self && self->suspended)
        opal_relock_shared(self);
    else
        opal_lock_mutex();
}

/* A thread that held the lock is not in the child, whose exit handlers may call MPI_Finalize. */
static void reset_in_child(void)
{
    pthread_mutex_init(&mutex, NULL);
    opal_the_lock.favourite = NULL;
    opal_the_lock.skipped = false;
    opal_the_lock.mutex_held = claimed = false;
    opal_threaded = false;
    sole_caller = NULL;
    opal_forget_admissions();
    loan = (struct loan){0};
    wanting = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}

void opal_lock_hand_over(void)
{
    if (opal_the_lock.mutex_held && !wanting)
        return;
    unsigned before = handovers;
    opal_unlock();
    /* The mutex is not fair: without this we would take it back before a sleeper woke. */
    for (int turn = 0; wanting && handovers == before; turn++)
        if (turn < SPINS)
            opal_pause();
        else
            sched_yield();
    opal_lock();
}

/* The one lock, once it is a mutex, and how it becomes one. */
#include "opal/lock.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

opal_lock_state opal_the_lock;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool claimed; /* there is, or has been, a favourite */
static atomic_int wanting;
static atomic_uint handovers;

enum { SPINS = 200, YIELDS = 4 };

/* Orders every other thread's earlier stores before its later loads. */
static void fence_all_threads(void)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0 ||
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0)
        for (int64_t end = opal_now() + 50000000; opal_now() < end;)
            usleep(10000); /* every core takes a timer interrupt meanwhile, which is a fence too */
}

static void revoke_favour(void)
{
    atomic_store(&opal_the_lock.favourite, NULL);
    fence_all_threads();
    while (atomic_load(&opal_the_lock.skipped))
        usleep(50);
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

void opal_lock_mutex(void)
{
    if (pthread_mutex_trylock(&mutex) != 0) {
        wanting++;
        acquire();
        wanting--;
        handovers++;
    }
    if (!claimed) {
        claimed = true;
        opal_the_lock.skipped = true;
        opal_the_lock.favourite = opal_thread_pointer();
        pthread_mutex_unlock(&mutex);
        return;
    }
    if (opal_the_lock.favourite)
        revoke_favour();
    opal_the_lock.mutex_held = true;
}

void opal_unlock_mutex(void)
{
    opal_the_lock.mutex_held = false;
    pthread_mutex_unlock(&mutex);
}

/* A thread that held the lock is not in the child, whose exit handlers may call MPI_Finalize. */
static void reset_in_child(void)
{
    pthread_mutex_init(&mutex, NULL);
    opal_the_lock.favourite = NULL;
    opal_the_lock.skipped = false;
    opal_the_lock.mutex_held = claimed = false;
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

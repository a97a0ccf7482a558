/* The passive-target lock. An origin updates a target's lock words itself if they are in shared
 * memory. Otherwise it sends a packet, and the target runs the same code on its behalf.
 *
 * The first origin to find the lock taken claims the next turn, so a loop of locks starves nobody.
 * But a holder may be waiting for a rank that could share the lock with it and is held back only by
 * such a claim. So after PATIENCE_NS, a waiter bypasses claims. */
#include "ompi/rma/batch.h"

enum { EXCLUSIVE = -1, PATIENCE_NS = 10 * 1000 * 1000 };

static void withdraw_claim(ompi_rma_control *lock, const ompi_rma_member *origin)
{
    int claim = origin->rank + 1;
    if (atomic_load(&lock->claimant) == claim)
        atomic_store(&lock->claimant, 0);
}

static bool try_lock(ompi_rma_control *lock, const ompi_rma_member *origin, int lock_type,
                     bool bypasses)
{
    int claimant = atomic_load(&lock->claimant);
    if (claimant && claimant != origin->rank + 1 && !bypasses)
        return false;
    bool shared = lock_type == MPI_LOCK_SHARED;
    int holders = atomic_load(&lock->holders);
    while (shared ? holders != EXCLUSIVE : holders == 0) {
        if (atomic_compare_exchange_weak(&lock->holders, &holders,
                                         shared ? holders + 1 : EXCLUSIVE)) {
            withdraw_claim(lock, origin);
            return true;
        }
    }
    if (!claimant)
        atomic_compare_exchange_strong(&lock->claimant, &claimant, origin->rank + 1);
    return false;
}

static void unlock(ompi_rma_control *lock)
{
    int holders = atomic_load(&lock->holders);
    OPAL_ASSERT(holders == EXCLUSIVE || holders > 0);
    if (holders == EXCLUSIVE)
        atomic_store(&lock->holders, 0);
    else
        atomic_fetch_sub(&lock->holders, 1);
}

static void grant_waiting(ompi_win *win)
{
    OPAL_LIST_EACH (origin, &win->lock_queue, ompi_rma_member, waiting) {
        OPAL_ASSERT(!origin->holds_lock);
        if (try_lock(win->self->control, origin, origin->lock_type, origin->bypasses)) {
            opal_list_remove(&origin->waiting);
            origin->holds_lock = true;
            ompi_rma_notify(win->comm, origin->rank, origin->grant_tag);
        }
    }
}

bool ompi_rma_serve_lock(ompi_win *win, ompi_rma_member *origin, int lock_type, int tag)
{
    if (origin->holds_lock || !opal_list_empty(&origin->waiting))
        return false;
    origin->lock_type = lock_type;
    origin->grant_tag = tag;
    origin->bypasses = false;
    opal_list_append(&win->lock_queue, &origin->waiting);
    grant_waiting(win);
    return true;
}

void ompi_rma_serve_bypass(ompi_win *win, ompi_rma_member *origin)
{
    origin->bypasses = true;
    grant_waiting(win);
}

/* An unlock from an origin that is still queued withdraws its lock request. */
void ompi_rma_serve_unlock(ompi_win *win, ompi_rma_member *origin)
{
    if (origin->holds_lock)
        unlock(win->self->control);
    origin->holds_lock = false;
    opal_list_remove(&origin->waiting);
    withdraw_claim(win->self->control, origin);
    grant_waiting(win);
}

static void wake_waiters(ompi_win *win, ompi_rma_control *lock)
{
    if (atomic_load(&lock->waiters) == 0)
        return;
    for (int rank = 0; rank < win->size; rank++)
        if (rank != win->self->rank)
            opal_peer_wake(ompi_comm_peer(win->comm, rank), &win->controls[rank].sleeping);
}

typedef struct lock_waiter {
    opal_waiter waiter;
    int64_t deadline;
    bool bypasses;
} lock_waiter;

static lock_waiter start_waiting(opal_sleep_flag *flag)
{
    return (lock_waiter){.waiter = {.flag = flag, .nap = PATIENCE_NS},
                         .deadline = opal_now() + PATIENCE_NS};
}

/* Waits once. After PATIENCE_NS it fails if any member has died, since that one may hold the
 * lock. */
static int wait_a_turn(ompi_win *win, lock_waiter *wait)
{
    opal_wait(&wait->waiter);
    wait->bypasses = wait->bypasses || opal_now() > wait->deadline;
    for (int rank = 0; wait->bypasses && rank < win->size; rank++)
        if (ompi_group_has_failed(win->comm->group, rank))
            return ompi_rma_failed(rank);
    return MPI_SUCCESS;
}

static int acquire_shared_words(ompi_win *win, ompi_rma_control *lock, int lock_type)
{
    if (OPAL_LIKELY(try_lock(lock, win->self, lock_type, false)))
        return MPI_SUCCESS;
    lock_waiter wait = start_waiting(&win->self->control->sleeping);
    int error = MPI_SUCCESS;
    atomic_fetch_add(&lock->waiters, 1);
    while (!error && !try_lock(lock, win->self, lock_type, wait.bypasses))
        error = wait_a_turn(win, &wait);
    atomic_fetch_sub(&lock->waiters, 1);
    withdraw_claim(lock, win->self);
    wake_waiters(win, lock); /* our claim may have held back others who can share the lock */
    return error;
}

static int acquire_by_packet(ompi_win *win, ompi_rma_member *target, int lock_type)
{
    int tag = ompi_rma_next_tag(win);
    ompi_request *grant = ompi_rma_expect_notice(win, target->rank, tag);
    bool shared = lock_type == MPI_LOCK_SHARED;
    ompi_rma_signal(win, target, shared ? OMPI_RMA_LOCK_SHARED : OMPI_RMA_LOCK_EXCLUSIVE, tag);
    lock_waiter wait = start_waiting(NULL);
    int error = MPI_SUCCESS;
    while (!grant->complete && !error) {
        bool bypassed = wait.bypasses;
        error = wait_a_turn(win, &wait);
        if (wait.bypasses && !bypassed)
            ompi_rma_signal(win, target, OMPI_RMA_BYPASS, 0);
    }
    if (grant->complete)
        return ompi_request_retire(grant, NULL);
    ompi_rma_signal(win, target, OMPI_RMA_UNLOCK, 0);
    ompi_request_cancel(grant);
    ompi_request_abandon(grant);
    return error;
}

int ompi_rma_acquire(ompi_win *win, ompi_rma_member *target, int lock_type)
{
    return win->controls ? acquire_shared_words(win, target->control, lock_type)
                         : acquire_by_packet(win, target, lock_type);
}

void ompi_rma_release(ompi_win *win, ompi_rma_member *target)
{
    OPAL_ASSERT(target->epoch == OMPI_RMA_LOCKED);
    if (win->controls) {
        unlock(target->control);
        wake_waiters(win, target->control);
    } else if (target == win->self) { /* no packet, as we may not run progress again soon */
        ompi_rma_serve_unlock(win, target);
    } else {
        ompi_rma_signal(win, target, OMPI_RMA_UNLOCK, 0);
    }
}

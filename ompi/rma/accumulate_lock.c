/* Takes a target's accumulate lock, and waits for the atomic sections on that target to end. */
#include "ompi/rma/accumulate_lock.h"

#include <sched.h>
#include <time.h>

enum { SPINS = 128, YIELDS = 1024, NAP_NS = 100 * 1000 };

/* Backs off while a rank finishes its accumulate. Returns false if that rank has died. */
static bool give_time(const ompi_win *win, int rank, int64_t turn)
{
    if (turn < SPINS)
        return true;
    if (turn < SPINS + YIELDS) {
        sched_yield();
        return true;
    }
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    opal_peer *peer = ompi_comm_peer(win->comm, rank);
    return !peer->failed && opal_oob_alive(&opal_peer_endpoint(peer)->oob);
}

static void await_atomic_section(const ompi_win *win, int local_rank, int target)
{
    atomic_int *atomic_target = &ompi_rma_control_of(win, local_rank)->atomic_target;
    for (int64_t turn = 0; atomic_load(atomic_target) == target + 1; turn++)
        if (!give_time(win, ompi_host_member(&win->host, local_rank), turn))
            atomic_store(atomic_target, 0);
}

void ompi_rma_accumulate_lock_take(ompi_rma_member *target)
{
    const ompi_win *win = target->win;
    atomic_int *accumulate_lock = &target->control->accumulate_lock;
    int holder = 0;
    for (int64_t turn = 0;
         !atomic_compare_exchange_strong(accumulate_lock, &holder, win->self->rank + 1);) {
        /* A dead holder stays in `holder`, so the next attempt takes the lock from it. */
        while (holder && give_time(win, holder - 1, turn++))
            holder = atomic_load(accumulate_lock);
    }
    _Atomic uint64_t *origins = ompi_rma_atomic_origins(target->control);
    for (int word = 0; word < ompi_rma_bitmap_words(win->host.size); word++) {
        uint64_t bits = atomic_load(&origins[word]) ? atomic_exchange(&origins[word], 0) : 0;
        for (; bits; bits &= bits - 1)
            await_atomic_section(win, word * OMPI_RMA_WORD_BITS + __builtin_ctzll(bits),
                                 target->rank);
    }
}

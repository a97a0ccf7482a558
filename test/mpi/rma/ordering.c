/* A flush puts the program's own stores to shared memory before its later loads. */
/* test: ranks=2 */
#include "windows.h"

enum { ROUNDS = 200000, BYTES = 4096, SCRATCH = BYTES / 2 };

/* Each rank stores its round and loads the other's. Of two such rounds, one sees the other. */
static void a_flush_after_an_atomic_still_orders_stores(const window *w)
{
    volatile int *ours = w->memory, *theirs;
    MPI_Aint bytes;
    int unit, other = 1 - rank, one = 1, old;
    MPI_Win_shared_query(w->win, other, &bytes, &unit, (void *)&theirs);
    if (!bytes)
        return;
    int *seen = allocate(ROUNDS + 1, sizeof *seen),
        *seen_there = allocate(ROUNDS + 1, sizeof *seen);
    MPI_Win_lock_all(0, w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 1; round <= ROUNDS; round++) {
        MPI_Fetch_and_op(&one, &old, MPI_INT, rank, SCRATCH, MPI_SUM, w->win);
        *ours = round;
        MPI_Win_flush(rank, w->win);
        seen[round] = *theirs;
    }
    MPI_Win_unlock_all(w->win);
    MPI_Sendrecv(seen, ROUNDS + 1, MPI_INT, other, 0, seen_there, ROUNDS + 1, MPI_INT, other, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int round = 1; round <= ROUNDS; round++)
        CHECK(seen[round] == ROUNDS || seen_there[seen[round] + 1] >= round);
    free(seen);
    free(seen_there);
}

int main(void)
{
    start_mpi();
    for (int i = 0; i < 2; i++) {
        window w =
            open_window(i ? MPI_WIN_FLAVOR_ALLOCATE : MPI_WIN_FLAVOR_SHARED, BYTES, MPI_INFO_NULL);
        a_flush_after_an_atomic_still_orders_stores(&w);
        close_window(&w);
    }
    MPI_Finalize();
    return 0;
}

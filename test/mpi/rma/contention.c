/* Atomicity, locks and progress when ranks compete. In the last form, rank 1 alone has no single
 * copies, so packets and direct accumulates meet in one target. */
/* test: ranks=4 */
/* test: ranks=3 SONDE_MCA_rma_direct=false */
/* test: ranks=3 args=mixed */
#include <complex.h>
#include <sys/resource.h>

#include "windows.h"

enum { ROUNDS = 200, CELLS = 64, BYTES = 4096 };

static long fetch(const window *w, int target, int cell, long operand, MPI_Op op)
{
    long old;
    MPI_Fetch_and_op(&operand, &old, MPI_LONG, target, w->starts[target] + cell * sizeof(long), op,
                     w->win);
    MPI_Win_flush(target, w->win);
    return old;
}

static void each_ticket_is_drawn_once(const window *w)
{
    int *drawn = allocate((size_t)size * ROUNDS, sizeof *drawn);
    MPI_Win_lock_all(0, w->win);
    for (int i = 0; i < ROUNDS; i++) {
        long ticket = fetch(w, 0, 0, 1, MPI_SUM);
        CHECK(ticket >= 0 && ticket < (long)size * ROUNDS);
        drawn[ticket]++;
    }
    MPI_Win_unlock_all(w->win);
    MPI_Allreduce(MPI_IN_PLACE, drawn, size * ROUNDS, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < size * ROUNDS; i++)
        CHECK_EQ(drawn[i], 1);
    free(drawn);
}

/* Single words are CPU atomics where the window is mapped, and the rest are not. */
static void short_and_long_accumulates_lose_nothing(const window *w)
{
    enum { ODD = CELLS * sizeof(double) + 3, WIDE = 1024 };
    int rounds = w->flavour == MPI_WIN_FLAVOR_SHARED ? 100 * ROUNDS : ROUNDS;
    double ones[CELLS];
    for (int i = 0; i < CELLS; i++)
        ones[i] = 1;
    long double complex step = 1 + 2 * I;
    MPI_Aint start = w->starts[0];
    MPI_Win_lock_all(0, w->win);
    for (int i = 0; i < rounds; i++) {
        MPI_Accumulate(ones, CELLS, MPI_DOUBLE, 0, start, CELLS, MPI_DOUBLE, MPI_SUM, w->win);
        for (int again = 0; again < 4; again++)
            MPI_Accumulate(ones, 1, MPI_DOUBLE, 0, start, 1, MPI_DOUBLE, MPI_SUM, w->win);
        MPI_Accumulate(ones, 1, MPI_DOUBLE, 0, start + ODD, 1, MPI_DOUBLE, MPI_SUM, w->win);
        MPI_Accumulate(&step, 1, MPI_C_LONG_DOUBLE_COMPLEX, 0, start + WIDE, 1,
                       MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, w->win);
    }
    MPI_Win_unlock_all(w->win);
    settle(w);
    if (rank != 0)
        return;
    double total = (double)size * rounds, odd;
    long double complex wide;
    memcpy(&odd, (char *)w->memory + ODD, sizeof odd);
    memcpy(&wide, (char *)w->memory + WIDE, sizeof wide);
    CHECK(odd == total && wide == total * step);
    for (int i = 0; i < CELLS; i++)
        CHECK(((double *)w->memory)[i] == (i == 0 ? 5 * total : total));
}

static void add_one_unatomically(const window *w, int cell)
{
    long value;
    MPI_Aint disp = w->starts[0] + cell * sizeof value;
    MPI_Get(&value, 1, MPI_LONG, 0, disp, 1, MPI_LONG, w->win);
    MPI_Win_flush(0, w->win);
    value++;
    MPI_Put(&value, 1, MPI_LONG, 0, disp, 1, MPI_LONG, w->win);
    MPI_Win_flush(0, w->win);
}

static void compare_and_swap_makes_a_mutex(const window *w)
{
    long vacant = 0, me = rank + 1, holder;
    MPI_Win_lock_all(0, w->win);
    for (int i = 0; i < ROUNDS / 4; i++) {
        do {
            MPI_Compare_and_swap(&me, &vacant, &holder, MPI_LONG, 0, w->starts[0], w->win);
            MPI_Win_flush(0, w->win);
        } while (holder != vacant);
        add_one_unatomically(w, 1);
        CHECK_EQ(fetch(w, 0, 0, vacant, MPI_REPLACE), me);
    }
    MPI_Win_unlock_all(w->win);
    settle(w);
    CHECK(rank != 0 || ((long *)w->memory)[1] == size * ROUNDS / 4);
}

static void an_exclusive_lock_keeps_out_writers_and_readers(const window *w)
{
    for (int i = 0; i < ROUNDS / 4; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        add_one_unatomically(w, 0);
        add_one_unatomically(w, 1);
        MPI_Win_unlock(0, w->win);

        long both[2];
        MPI_Win_lock_all(0, w->win);
        MPI_Get(both, 2, MPI_LONG, 0, w->starts[0], 2, MPI_LONG, w->win);
        MPI_Win_unlock_all(w->win);
        CHECK_EQ(both[0], both[1]);
    }
    settle(w);
    CHECK(rank != 0 || *(long *)w->memory == size * ROUNDS / 4);
}

static void polling_under_locks_starves_no_writer(const window *w)
{
    for (int round = 1; round <= 2; round++) {
        long seen = 0;
        while (rank != 1 && seen < round) {
            MPI_Win_lock(round == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
            MPI_Get(&seen, 1, MPI_LONG, 0, w->starts[0], 1, MPI_LONG, w->win);
            MPI_Win_unlock(0, w->win);
        }
        if (rank == 1) {
            usleep(5000);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
            add_one_unatomically(w, 0);
            MPI_Win_unlock(0, w->win);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK(rank == 1 || seen == round);
    }
}

/* The readers take turns to renew their locks, so one always holds it, for longer than a waiter's
 * first patience. They stop when they see what the writer has written. */
static void overlapping_readers_starve_no_writer(const window *w)
{
    enum { HOLD_US = 24 * 1000 };
    if (rank == 0) {
        usleep(HOLD_US);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        add_one_unatomically(w, 0);
        MPI_Win_unlock(0, w->win);
    }
    usleep(rank * HOLD_US / (size - 1));
    for (long seen = rank == 0; !seen;) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
        seen = fetch(w, 0, 0, 0, MPI_NO_OP);
        usleep(HOLD_US);
        MPI_Win_unlock(0, w->win);
    }
}

/* The window has seen no exclusive lock yet, so MPI_Win_lock_all takes a host's locks together. */
static void the_first_writer_waits_for_lock_all(const window *w)
{
    if (rank == 1) {
        MPI_Win_lock_all(0, w->win);
        fetch(w, 0, 0, 0, MPI_NO_OP);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        usleep(20 * 1000);
        CHECK_EQ(fetch(w, 0, 0, 1, MPI_SUM), 0);
        MPI_Win_unlock_all(w->win);
    } else if (rank == 2) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        CHECK_EQ(fetch(w, 0, 0, 1, MPI_SUM), 1);
        MPI_Win_unlock(0, w->win);
    }
}

/* Rank 0 keeps its shared lock until rank 2 has had many, although rank 1 asked earlier. */
static void a_waiting_writer_does_not_deadlock_readers(const window *w)
{
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        CHECK_EQ(fetch(w, 0, 0, 0, MPI_NO_OP), 1);
    } else if (rank == 2) {
        usleep(5000);
        for (int i = 0; i < ROUNDS / 8; i++) {
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
            MPI_Win_unlock(0, w->win);
        }
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->win);
        fetch(w, 0, 0, 1, MPI_SUM);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    if (rank <= 2)
        MPI_Win_unlock(0, w->win);
}

/* Rank 1 answers only after its synchronous send, which needs rank 0 to make progress. */
static void polling_a_window_makes_progress(const window *w)
{
    MPI_Win_lock_all(0, w->win);
    for (long round = 1; round <= 2; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 0)
            MPI_Irecv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1) {
            MPI_Ssend(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
            CHECK_EQ(fetch(w, 0, 0, round, MPI_REPLACE), round - 1);
        }
        while (rank == 0 && round == 1 && *(volatile long *)w->memory < round)
            MPI_Win_sync(w->win);
        while (rank == 0 && fetch(w, 0, 0, 0, MPI_NO_OP) < round)
            continue;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Win_unlock_all(w->win);
}

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* 64 MiB of operations go to a target that starts late. */
static void a_flood_takes_bounded_memory(void)
{
    static long operand[BYTES / sizeof(long)] = {1};
    enum { OPERATIONS = 16 * 1024 };
    window w = open_window(MPI_WIN_FLAVOR_CREATE, BYTES, MPI_INFO_NULL);
    long before = peak_kib();
    MPI_Win_fence(0, w.win);
    if (rank == 0)
        usleep(50 * 1000);
    for (int i = 0; rank == 1 && i < OPERATIONS; i++)
        MPI_Accumulate(operand, LENGTH(operand), MPI_LONG, 0, 0, LENGTH(operand), MPI_LONG, MPI_SUM,
                       w.win);
    MPI_Win_fence(0, w.win);
    CHECK(rank != 0 || *(long *)w.memory == OPERATIONS);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* they keep freed memory */
    CHECK(peak_kib() - before < 16 * 1024);
#endif
    (void)before;
    close_window(&w);
}

int main(int argc, char **argv)
{
    const char *launched_as = getenv("PMI_RANK");
    if (argc > 1 && launched_as && strcmp(launched_as, "1") == 0)
        setenv("SONDE_MCA_smsc", "^cma", true);
    start_mpi();
    a_flood_takes_bounded_memory();
    void (*tests[])(const window *) = {each_ticket_is_drawn_once,
                                       short_and_long_accumulates_lose_nothing,
                                       compare_and_swap_makes_a_mutex,
                                       an_exclusive_lock_keeps_out_writers_and_readers,
                                       polling_under_locks_starves_no_writer,
                                       the_first_writer_waits_for_lock_all,
                                       a_waiting_writer_does_not_deadlock_readers,
                                       polling_a_window_makes_progress};
    for (int i = 0; i < LENGTH(tests); i++)
        on_each_flavour(tests[i], BYTES, MPI_INFO_NULL);
    window w = open_window(MPI_WIN_FLAVOR_CREATE, BYTES, MPI_INFO_NULL);
    overlapping_readers_starve_no_writer(&w);
    close_window(&w);
    MPI_Finalize();
    return 0;
}

/* A window's puts and gets go by the one-sided operations of the transport that the argument names.
 * Its atomics do so only under the hint, and then lose nothing, whatever their operator. */
#include "mpi/rma/windows.h"

enum { ITEMS = 64 * 1024, ROUNDS = 50 };

static const char *transport;
static MPI_T_pvar_session session;

static MPI_T_pvar_handle start_counter(const char *suffix)
{
    char name[64];
    int index;
    MPI_T_pvar_handle handle;
    snprintf(name, sizeof name, "transport_%s_%s", transport, suffix);
    CHECK_EQ(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0});
    MPI_T_pvar_start(session, handle);
    return handle;
}

static unsigned long long read_counter(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    CHECK_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
}

static void puts_and_gets_use_rdma(const window *w)
{
    static long given[ITEMS], fetched[ITEMS];
    int next = (rank + 1) % size;
    for (int i = 0; i < ITEMS; i++)
        given[i] = rank + i;
    MPI_T_pvar_handle put = start_counter("put_bytes"), got = start_counter("get_bytes");
    MPI_Win_fence(0, w->win);
    MPI_Put(given, ITEMS, MPI_LONG, next, 0, ITEMS, MPI_LONG, w->win);
    MPI_Win_fence(0, w->win);
    CHECK_EQ(((long *)w->memory)[ITEMS - 1], (rank + size - 1) % size + ITEMS - 1);
    MPI_Get(fetched, ITEMS, MPI_LONG, next, 0, ITEMS, MPI_LONG, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    CHECK(memcmp(given, fetched, sizeof given) == 0);
    CHECK(read_counter(put) >= sizeof given && read_counter(got) >= sizeof fetched);
}

/* Returns how many atomics the transport carried. No adapter is asked to add doubles. */
static unsigned long long update_rank_0(const window *w)
{
    enum { TICKET = 0, TOTAL = 8, NARROW = 16 };
    MPI_T_pvar_handle atomics = start_counter("atomics");
    long tickets = 0, ticket;
    MPI_Win_lock_all(0, w->win);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Fetch_and_op(&(long){1}, &ticket, MPI_LONG, 0, TICKET, MPI_SUM, w->win);
        MPI_Accumulate(&(double){0.5}, 1, MPI_DOUBLE, 0, TOTAL, 1, MPI_DOUBLE, MPI_SUM, w->win);
        MPI_Accumulate(&(int){1}, 1, MPI_INT, 0, NARROW, 1, MPI_INT, MPI_SUM, w->win);
        MPI_Win_flush(0, w->win);
        tickets += ticket;
    }
    MPI_Win_unlock_all(w->win);
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    long count = (long)size * ROUNDS;
    CHECK_EQ(tickets, count * (count - 1) / 2);
    settle(w);
    const char *memory = w->memory;
    CHECK(rank != 0 || *(const double *)(memory + TOTAL) == 0.5 * count);
    CHECK(rank != 0 || *(const int *)(memory + NARROW) == count);
    return read_counter(atomics);
}

int main(int argc, char **argv)
{
    start_mpi();
    transport = argv[1];
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    MPI_T_pvar_session_create(&session);
    window w = open_window(MPI_WIN_FLAVOR_CREATE, ITEMS * sizeof(long), MPI_INFO_NULL);
    CHECK_EQ(update_rank_0(&w), 0);
    puts_and_gets_use_rdma(&w);
    close_window(&w);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    w = open_window(MPI_WIN_FLAVOR_ALLOCATE, ITEMS * sizeof(long), info);
    unsigned long long atomics = update_rank_0(&w);
    /* A provider of libfabric may have no atomics. */
    CHECK(atomics >= 2 * ROUNDS || (atomics == 0 && strcmp(transport, "ofi") == 0));
    close_window(&w);
    MPI_Info_free(&info);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Finalize();
    return 0;
}

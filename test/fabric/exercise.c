/* A short tour of what a transport must do. Prints the counters that the arguments name, summed
 * over the ranks. */
/* test: ranks=3 */
#include <mpi.h>
#include <sys/mman.h>

#include "check.h"

enum { LONG = 300000 };

static int rank, size, left, right;

static unsigned char byte_of(int sender, int round, size_t at)
{
    return (unsigned char)(sender * 31 + round * 7 + at + (at >> 8));
}

static void fill(unsigned char *data, size_t bytes, int round)
{
    for (size_t at = 0; at < bytes; at++)
        data[at] = byte_of(rank, round, at);
}

static void check_from_left(const unsigned char *data, size_t bytes, int round)
{
    for (size_t at = 0; at < bytes; at++)
        CHECK_EQ(data[at], byte_of(left, round, at));
}

static void pass_on(const unsigned char *out, unsigned char *in, int bytes, int round)
{
    MPI_Sendrecv(out, bytes, MPI_BYTE, right, round, in, bytes, MPI_BYTE, left, round,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_from_left(in, bytes, round);
}

static void each_size_arrives(void)
{
    static const int sizes[] = {0, 1, 200, 8320, 8321, 16256, 16257, 65536, 65537, LONG};
    unsigned char *out = allocate(LONG, 1), *in = allocate(LONG, 1);
    for (int i = 0; i < LENGTH(sizes); i++) {
        fill(out, sizes[i], i);
        pass_on(out, in, sizes[i], i);
    }
    free(out);
    free(in);
}

static void a_burst_keeps_its_order_while_the_receiver_is_away(void)
{
    enum { COUNT = 300 };
    int values[COUNT], got;
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, right, 0, MPI_COMM_WORLD, &requests[i]);
    }
    if (rank == 0)
        usleep(100000);
    for (int i = 0; i < COUNT; i++) {
        MPI_Recv(&got, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(got, i);
    }
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
}

/* More than the receiver has receives posted, and each longer than a library's own buffers. */
static void a_burst_of_the_longest_eager_messages_arrives(void)
{
    enum { COUNT = 40, BYTES = 65536 };
    unsigned char *out = allocate(BYTES, 1), *in = allocate(BYTES, 1);
    MPI_Request requests[COUNT];
    fill(out, BYTES, 0);
    for (int i = 0; i < COUNT; i++)
        MPI_Isend(out, BYTES, MPI_BYTE, right, 0, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < COUNT; i++) {
        MPI_Recv(in, BYTES, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(in[0] == byte_of(left, 0, 0) && in[BYTES - 1] == byte_of(left, 0, BYTES - 1));
        in[0] = in[BYTES - 1] = ~in[0];
    }
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    free(out);
    free(in);
}

/* The receiver declines the library's transfer for these, and asks for packets. */
static void long_messages_arrive_in_strided_and_in_short_buffers(void)
{
    unsigned char *out = allocate(LONG, 1), *in = allocate(LONG + 1, 1);
    MPI_Datatype gapped;
    MPI_Comm comm;
    MPI_Type_vector(2, LONG / 2, LONG / 2 + 1, MPI_BYTE, &gapped);
    MPI_Type_commit(&gapped);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    fill(out, LONG, 1);
    MPI_Sendrecv(out, LONG, MPI_BYTE, right, 0, in, 1, gapped, left, 0, comm, MPI_STATUS_IGNORE);
    memmove(in + LONG / 2, in + LONG / 2 + 1, LONG / 2);
    check_from_left(in, LONG, 1);
    memset(in, 0, LONG);
    CHECK_CLASS(MPI_Sendrecv(out, LONG, MPI_BYTE, right, 0, in, LONG / 2, MPI_BYTE, left, 0, comm,
                             MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
    check_from_left(in, LONG / 2, 1);
    CHECK_EQ(in[LONG / 2], 0);
    MPI_Comm_free(&comm);
    MPI_Type_free(&gapped);
    free(out);
    free(in);
}

/* A stale registration would send the old pages, or fill them. */
static void new_memory_at_an_old_address_is_used(void)
{
    unsigned char *place = NULL;
    for (int round = 0; round < 4; round++) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED_NOREPLACE : 0);
        unsigned char *both = mmap(place, 2 << 20, PROT_READ | PROT_WRITE, flags, -1, 0);
        CHECK(both != MAP_FAILED && (!place || both == place));
        place = both;
        fill(both, LONG, round);
        if (round == 3)
            CHECK_EQ(mprotect(both, 1 << 20, PROT_READ), 0);
        pass_on(both, both + (1 << 20), LONG, round);
        CHECK_EQ(munmap(both, 2 << 20), 0);
    }
}

static void collectives_agree(void)
{
    enum { COUNT = 40000 };
    int *numbers = allocate(COUNT, sizeof *numbers), *all = allocate(size, sizeof *all);
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i + rank;
    MPI_Alltoall(numbers, 1, MPI_INT, all, 1, MPI_INT, MPI_COMM_WORLD);
    for (int other = 0; other < size; other++)
        CHECK_EQ(all[other], rank + other);
    MPI_Allreduce(MPI_IN_PLACE, numbers, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(numbers[i], i * size + size * (size - 1) / 2);
    free(numbers);
    free(all);
}

static void windows_take_puts_and_gets(void)
{
    unsigned char *base, *data = allocate(LONG, 1);
    MPI_Win win;
    MPI_Win_allocate(LONG, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    fill(data, LONG, 0);
    MPI_Win_fence(0, win);
    MPI_Put(data, LONG, MPI_BYTE, right, 0, LONG, MPI_BYTE, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    check_from_left(base, LONG, 0);
    fill(base, LONG, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, left, 0, win);
    MPI_Get(data, LONG, MPI_BYTE, left, 0, LONG, MPI_BYTE, win);
    MPI_Win_unlock(left, win);
    check_from_left(data, LONG, 1);
    MPI_Win_free(&win);
    free(data);
}

static MPI_T_pvar_handle start_counter(MPI_T_pvar_session session, const char *name)
{
    int index;
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    if (MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS) {
        CHECK_EQ(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0}), MPI_SUCCESS);
        CHECK_EQ(MPI_T_pvar_start(session, handle), MPI_SUCCESS);
    }
    return handle;
}

static void print_counter(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const char *name)
{
    unsigned long long value = 0, sum;
    if (handle != MPI_T_PVAR_HANDLE_NULL)
        CHECK_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    MPI_Reduce(&value, &sum, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%s %llu\n", name, sum);
}

int main(int argc, char **argv)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle counters[argc];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    MPI_T_pvar_session_create(&session);
    for (int i = 1; i < argc; i++)
        counters[i] = start_counter(session, argv[i]);
    each_size_arrives();
    a_burst_keeps_its_order_while_the_receiver_is_away();
    a_burst_of_the_longest_eager_messages_arrives();
    new_memory_at_an_old_address_is_used();
    collectives_agree();
    windows_take_puts_and_gets();
    long_messages_arrive_in_strided_and_in_short_buffers();
    for (int i = 1; i < argc; i++)
        print_counter(session, counters[i], argv[i]);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Finalize();
}

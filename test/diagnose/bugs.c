/* Classic mistakes, one for each name on the command line. The tests find a line by its "@" mark.
 */
#include <mpi.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { LONG = 1 << 20 };

static int rank, size, next, previous;
static int ints[LONG], more_ints[LONG];

/* Deadlocks */

static void both_receive_first(void)
{
    MPI_Recv(ints, 1, MPI_INT, next, 3, WORLD, IGNORE); /* @receive_first */
}

static void long_sends_in_a_ring(void)
{
    MPI_Send(ints, LONG, MPI_INT, next, 0, WORLD); /* @long_send */
}

static void endless_short_sends(void)
{
    while (rank == 0)
        MPI_Send(ints, 1000, MPI_INT, 1, 0, WORLD); /* @endless */
    MPI_Barrier(WORLD);
}

static void wrong_tag(void)
{
    if (rank == 0)
        MPI_Send(ints, 1, MPI_INT, 1, 8, WORLD);
    else
        MPI_Recv(ints, 1, MPI_INT, 0, 7, WORLD, IGNORE); /* @wrong_tag */
}

static void wrong_communicator(void)
{
    MPI_Comm halo;
    MPI_Comm_dup(WORLD, &halo);
    MPI_Comm_set_name(halo, "halo\n\033[2J");
    MPI_Request requests[2];
    MPI_Isend(ints, LONG, MPI_INT, next, 1, rank ? WORLD : halo, &requests[0]);
    MPI_Irecv(more_ints, LONG, MPI_INT, next, 1, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); /* @waitall */
}

static void wrong_source_in_a_split(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "reversed");
    if (rank == 1)
        MPI_Send(ints, 1, MPI_INT, 2, 0, reversed);
    if (rank == 0)
        MPI_Probe(0, MPI_ANY_TAG, reversed, IGNORE); /* @probe */
}

static void barrier_in_a_branch(void)
{
    if (rank != 2)
        MPI_Barrier(WORLD); /* @barrier */
}

static void one_receive_too_many(void)
{
    if (rank > 0)
        MPI_Send(ints, 1, MPI_INT, 0, 0, WORLD);
    for (int i = 0; rank == 0 && i < size; i++)
        MPI_Recv(ints, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE); /* @any_source */
}

static void fence_against_barrier(void)
{
    MPI_Win window;
    MPI_Win_create(ints, sizeof(int), 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_name(window, "grid");
    MPI_Request request;
    if (rank == 0)
        MPI_Win_fence(0, window); /* @fence */
    MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, IGNORE); /* @wait */
}

static MPI_File open_data(void)
{
    MPI_File file;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    return file;
}

static void split_collective_in_a_branch(void)
{
    MPI_File file = open_data();
    if (rank == 0) {
        MPI_File_write_all_begin(file, ints, 1, MPI_INT);
        MPI_File_write_all_end(file, ints, MPI_STATUS_IGNORE); /* @end */
    }
}

static void put_to_a_locked_rank(void)
{
    MPI_Win window;
    MPI_Win_create(ints, sizeof(int), 1, MPI_INFO_NULL, WORLD, &window);
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Win_lock_all(0, window);
        MPI_Put(more_ints, 1, MPI_INT, 1, 0, 1, MPI_INT, window); /* @put */
    }
}

static char *self;

static void parent_and_child_receive(void)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(self, (char *[]){"parent_and_child_receive", NULL}, 1, MPI_INFO_NULL, 0,
                       WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Comm_set_name(other, "family");
    MPI_Recv(ints, 1, MPI_INT, 0, 0, other, IGNORE); /* @family */
}

/* Stalls. Each rank says when it is about to stay where it is. */

static void one_rank_is_away(void)
{
    MPI_Request request;
    int done = 0;
    MPI_Irecv(ints, 1, MPI_INT, 0, 5, WORLD, &request);
    MPI_Barrier(WORLD);
    puts("ready");
    while (rank == 0 && access("go", F_OK) != 0)
        usleep(10000);
    for (int other = 0; rank == 0 && other < size; other++)
        MPI_Send(ints + 1, 1, MPI_INT, other, 5, WORLD);
    while (rank == 1 && !done && usleep(50000) == 0) /* the progress thread takes over */
        MPI_Test(&request, &done, IGNORE);           /* @test */
    MPI_Wait(&request, IGNORE);                      /* @stalled */
}

/* Collectives that disagree */

static void different_operations(void)
{
    if (rank == 0)
        MPI_Bcast(ints, 1, MPI_INT, 0, WORLD); /* @bcast */
    else
        MPI_Reduce(ints, more_ints, 1, MPI_INT, MPI_SUM, 0, WORLD); /* @reduce */
}

static void different_roots(void)
{
    MPI_Bcast(ints, 1, MPI_INT, rank, WORLD); /* @roots */
}

static void different_operators(void)
{
    MPI_Request request;
    MPI_Op op = rank ? MPI_MAX : MPI_SUM;
    MPI_Iallreduce(ints, more_ints, 1, MPI_INT, op, WORLD, &request); /* @operators */
    MPI_Wait(&request, IGNORE);
}

static void different_counts(void)
{
    MPI_Bcast(ints, rank ? 20 : 10, MPI_INT, 0, WORLD); /* @counts */
}

static void different_datatypes(void)
{
    MPI_Allreduce(ints, more_ints, 2, rank ? MPI_FLOAT : MPI_INT, MPI_SUM, WORLD); /* @datatypes */
}

static void gather_counts_the_whole_buffer(void)
{
    MPI_Gather(ints, 3, MPI_INT, more_ints, 3 * size, MPI_INT, 0, WORLD); /* @gather */
}

static void one_bad_count_of_many(void)
{
    int counts[] = {1, 2, 3}, displacements[] = {0, 10, 20}, own = rank == 2 ? 2 : rank + 1;
    MPI_Gatherv(ints, own, MPI_INT, more_ints, counts, displacements, MPI_INT, 0, WORLD); /* @v */
}

static void empty_on_one_side(void)
{
    MPI_Bcast(ints, rank == 0, MPI_INT, 0, WORLD); /* @empty */
}

static void write_against_read(void)
{
    MPI_File file = open_data();
    if (rank == 0)
        MPI_File_write_all(file, ints, 1, MPI_INT, IGNORE); /* @write_all */
    else
        MPI_File_read_all(file, ints, 1, MPI_INT, IGNORE); /* @read_all */
}

static void fence_against_free(void)
{
    MPI_Win window;
    MPI_Win_create(ints, sizeof(int), 1, MPI_INFO_NULL, WORLD, &window);
    if (rank == 0)
        MPI_Win_fence(0, window); /* @extra_fence */
    MPI_Win_free(&window);        /* @win_free */
}

/* Programs that happen to run */

static void int_received_as_float(void)
{
    for (int i = 0; i < 3; i++) {
        MPI_Request request;
        if (rank == 0)
            MPI_Isend(ints, 4, MPI_INT, 1, 2, WORLD, &request); /* @send_int */
        else
            MPI_Irecv(ints, 9, MPI_FLOAT, MPI_ANY_SOURCE, 2, WORLD, &request); /* @receive_float */
        MPI_Barrier(WORLD);
        MPI_Wait(&request, IGNORE);
    }
}

static void members_in_another_order(void)
{
    MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE, MPI_INT}, record;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, types + rank, &record);
    MPI_Type_commit(&record);
    if (rank == 0)
        MPI_Ssend(ints, 5, record, 1, 0, WORLD); /* @send_record */
    else
        MPI_Recv(ints, 5, record, 0, 0, WORLD, IGNORE); /* @receive_record */
    MPI_Type_free(&record);
}

static void short_sends_in_a_ring(void)
{
    for (int i = 0; i < 100; i++) {
        MPI_Send(ints, 1, MPI_INT, next, 0, WORLD); /* @short_send */
        MPI_Recv(ints, 1, MPI_INT, previous, 0, WORLD, IGNORE);
    }
}

static void send_completed_before_a_barrier(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Isend(ints, 1, MPI_INT, 1, 4, WORLD, &request);
    MPI_Wait(&request, IGNORE); /* @early_wait */
    MPI_Barrier(WORLD);         /* @late_barrier */
    if (rank == 1)
        MPI_Recv(ints, 1, MPI_INT, 0, 4, WORLD, IGNORE);
}

static void things_left_behind(void)
{
    MPI_Comm copy;
    MPI_Datatype row;
    MPI_Request request;
    for (int i = 0; i < 3; i++)
        MPI_Comm_dup(WORLD, &copy); /* @dup */
    MPI_Comm_free(&copy);
    MPI_Type_contiguous(4, MPI_INT, &row); /* @contiguous */
    if (rank == 0)
        MPI_Isend(ints, 1, MPI_INT, 1, 6, WORLD, &request); /* @forgotten */
    MPI_Barrier(WORLD);
}

static void info_left_behind(void)
{
    MPI_Info info;
    MPI_Info_create(&info); /* @info */
}

#if MPI_VERSION >= 4 /* this file is also built with older MPIs */
static MPI_Session session = MPI_SESSION_NULL;

static void communicator_left_beside_a_session(void)
{
    MPI_Comm copy;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Comm_dup(WORLD, &copy); /* @beside */
}
#endif

/* No mistake: the child ends the wait of rank 1, which then receives from rank 0. */
static void a_slow_child_is_awaited(void)
{
    MPI_Comm other, all;
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn(self, (char *[]){"a_slow_child_is_awaited", NULL}, 1, MPI_INFO_NULL, 0,
                       WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, is_child, &all);
    if (is_child) {
        sleep(2);
        MPI_Ssend(ints, 1, MPI_INT, 1, 1, all);
    } else if (rank == 0) {
        MPI_Send(ints, 1, MPI_INT, 1, 0, WORLD);
    } else {
        MPI_Recv(ints, 1, MPI_INT, MPI_ANY_SOURCE, 1, all, IGNORE);
        MPI_Recv(ints, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    }
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
}

#define BUG(name)                                                                                  \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    void (*commit)(void);
} bugs[] = {
    BUG(both_receive_first),
    BUG(long_sends_in_a_ring),
    BUG(endless_short_sends),
    BUG(wrong_tag),
    BUG(wrong_communicator),
    BUG(wrong_source_in_a_split),
    BUG(barrier_in_a_branch),
    BUG(one_receive_too_many),
    BUG(fence_against_barrier),
    BUG(parent_and_child_receive),
    BUG(one_rank_is_away),
    BUG(different_operations),
    BUG(different_roots),
    BUG(different_operators),
    BUG(different_counts),
    BUG(different_datatypes),
    BUG(gather_counts_the_whole_buffer),
    BUG(one_bad_count_of_many),
    BUG(empty_on_one_side),
    BUG(int_received_as_float),
    BUG(members_in_another_order),
    BUG(short_sends_in_a_ring),
    BUG(send_completed_before_a_barrier),
    BUG(things_left_behind),
    BUG(split_collective_in_a_branch),
    BUG(put_to_a_locked_rank),
    BUG(write_against_read),
    BUG(fence_against_free),
    BUG(info_left_behind),
#if MPI_VERSION >= 4
    BUG(communicator_left_beside_a_session),
#endif
    BUG(a_slow_child_is_awaited),
};

int main(int count, char **arguments)
{
    int chosen = 0;
    while (chosen < LENGTH(bugs) && strcmp(bugs[chosen].name, arguments[1]) != 0)
        chosen++;
    CHECK(chosen < LENGTH(bugs));
    self = arguments[0];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    bugs[chosen].commit();
    MPI_Finalize(); /* @finalize */
#if MPI_VERSION >= 4
    if (session != MPI_SESSION_NULL)
        MPI_Session_finalize(&session);
#endif
    return 0;
}

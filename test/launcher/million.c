/* One of a few real ranks in a job that claims a million. The first argument names what to do, and
 * the rest are the real ranks. It prints the most memory that it has had. */
#include <mpi.h>

#include "check.h"

enum { MOST_REAL = 32 };

static int real[MOST_REAL], real_count, place; /* ours among them */
static int me, all;

static void pass_round_ring(MPI_Comm comm, const int *ranks)
{
    int next = (place + 1) % real_count, previous = (place + real_count - 1) % real_count, got;
    MPI_Sendrecv(&me, 1, MPI_INT, ranks ? ranks[next] : next, 0, &got, 1, MPI_INT,
                 ranks ? ranks[previous] : previous, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQ(got, real[previous]);
}

static MPI_Group range(MPI_Group from, int first, int last, int stride)
{
    MPI_Group group;
    MPI_Group_range_incl(from, 1, (int[][3]){{first, last, stride}}, &group);
    return group;
}

static int compare(MPI_Group a, MPI_Group b)
{
    int result;
    MPI_Group_compare(a, b, &result);
    return result;
}

static int translate(MPI_Group from, int rank, MPI_Group to)
{
    MPI_Group_translate_ranks(from, 1, &rank, to, &rank);
    return rank;
}

/* Nothing is freed, so a group that held its members would show in the memory. */
static void regular_groups_are_small(MPI_Group world)
{
    for (int i = 0; i < 20; i++) {
        MPI_Group even = range(world, 0, all - 1, 2), odd = range(world, 1, all - 1, 2), made;
        MPI_Group_union(even, odd, &made);
        CHECK_EQ(compare(made, world), MPI_SIMILAR);
        CHECK_EQ(translate(world, all - 1, made), all - 1);
        CHECK_EQ(translate(made, all / 2, world), 1);
        MPI_Group_difference(world, even, &made);
        CHECK_EQ(compare(made, odd), MPI_IDENT);
        MPI_Group_range_excl(world, 1, (int[][3]){{1, all - 1, 2}}, &made);
        CHECK_EQ(compare(made, even), MPI_IDENT);
        MPI_Group_intersection(even, range(world, 0, all - 1, 3), &made);
        CHECK_EQ(compare(made, range(world, 0, all - 1, 6)), MPI_IDENT);
        MPI_Group_excl(world, 3, (int[]){7, 5000, 300}, &made);
        CHECK_EQ(translate(world, all - 1, made), all - 4);
        CHECK_EQ(translate(world, 300, made), MPI_UNDEFINED);
        CHECK_EQ(translate(range(world, all - 1, 0, -1), 1, odd), MPI_UNDEFINED);
    }
}

static void constructors_work_among_the_real_ranks(MPI_Comm comm)
{
    MPI_Comm copy, grid, shared, half, inter, merged;
    MPI_Comm_dup(comm, &copy);
    MPI_Cart_create(copy, 1, &real_count, &(int){1}, 0, &grid);
    MPI_Comm_split_type(grid, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    pass_round_ring(shared, NULL);
    int upper = place >= real_count / 2;
    MPI_Comm_split(comm, upper, 0, &half);
    MPI_Intercomm_create(half, 0, comm, upper ? 0 : real_count / 2, 0, &inter);
    MPI_Intercomm_merge(inter, upper, &merged);
    pass_round_ring(merged, NULL);
    MPI_Barrier(comm);
}

static void find_place(MPI_Group world)
{
    MPI_Group_rank(world, &me);
    MPI_Group_size(world, &all);
    while (real[place] != me)
        place++;
}

static void use_session(int constructs)
{
    MPI_Session session;
    MPI_Group world, group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    find_place(world);
    MPI_Group_incl(world, real_count, real, &group);
    MPI_Comm_create_from_group(group, "real", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    pass_round_ring(comm, NULL);
    if (constructs)
        constructors_work_among_the_real_ranks(comm);
    MPI_Session_finalize(&session);
}

/* The stand-in holds its answer back until we have printed. */
static void a_send_does_not_wait_for_an_address(void)
{
    int done, got;
    MPI_Request request;
    if (place == 1)
        MPI_Recv(&got, 1, MPI_INT, real[0], 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (place != 0)
        return;
    MPI_Isend(&me, 1, MPI_INT, real[1], 0, MPI_COMM_WORLD, &request);
    MPI_Sendrecv(&me, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    fputs("posted\n", stderr);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void use_world(const char *task)
{
    MPI_Group world, group;
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    find_place(world);
    if (strcmp(task, "late") == 0)
        a_send_does_not_wait_for_an_address();
    else
        pass_round_ring(MPI_COMM_WORLD, real);
    if (strcmp(task, "groups") == 0) {
        regular_groups_are_small(world);
        MPI_Group_incl(world, real_count, real, &group);
        MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &comm);
        constructors_work_among_the_real_ranks(comm);
    }
    MPI_Finalize();
}

static long peak_kib(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    long peak = -1;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strstr(line, "VmHWM:"))
            peak = strtol(strchr(line, ':') + 1, NULL, 10);
    fclose(status);
    return peak;
}

int main(int argc, char **argv)
{
    for (; real_count + 2 < argc; real_count++)
        real[real_count] = (int)strtol(argv[real_count + 2], NULL, 10);
    if (strcmp(argv[1], "session") == 0) {
        use_session(0);
    } else if (strcmp(argv[1], "sessions") == 0) {
        use_session(1);
        use_session(1);
    } else {
        use_world(argv[1]);
    }
    printf("%ld\n", peak_kib());
    return 0;
}

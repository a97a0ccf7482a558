/* Ranks close and reopen their transports at different times, and still reach each other. With no
 * prefetching, each address is looked up at first use, as in a large job. */
/* test: ranks=6 */
/* test: ranks=6 SONDE_MCA_comm_prefetch_limit=0 */
/* test: ranks=6 SONDE_MCA_comm_prefetch_limit=0 SONDE_MCA_transport=tcp */
/* test: ranks=6 SONDE_MCA_comm_prefetch_limit=0 args=world */
#include <mpi.h>
#include <stdbool.h>

#include "check.h"

enum { ROUNDS = 6, MOST = 16 };

static int me, all;

static void all_reach_all(MPI_Comm comm, int round)
{
    int inter, size, rank, got[MOST];
    MPI_Comm_test_inter(comm, &inter);
    (inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &size);
    MPI_Comm_rank(comm, &rank);
    int sent = round * MOST + rank;
    MPI_Request sends[MOST];
    for (int other = 0; other < size; other++)
        MPI_Isend(&sent, 1, MPI_INT, other, 0, comm, &sends[other]);
    for (int other = 0; other < size; other++) {
        MPI_Recv(&got[other], 1, MPI_INT, other, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(got[other], round * MOST + other);
    }
    MPI_Waitall(size, sends, MPI_STATUSES_IGNORE);
}

/* It comes first, so that it has to look its peers up. */
static void a_collective_reaches_all(MPI_Comm comm, int round)
{
    enum { COUNT = 4096 };
    int numbers[COUNT];
    for (int i = 0; i < COUNT; i++)
        numbers[i] = i + round;
    MPI_Allreduce(MPI_IN_PLACE, numbers, COUNT, MPI_INT, MPI_SUM, comm);
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(numbers[i], (long long)all * (i + round));
}

/* The two ranks are not neighbours in the tree on which the communicator was made. */
static void a_short_send_does_not_wait_for_a_receiver_outside_mpi(MPI_Comm comm, int round)
{
    char sign[32];
    snprintf(sign, sizeof sign, "sent-%d", round);
    if (me == 1) {
        MPI_Send(&round, 1, MPI_INT, all - 1, 1, comm);
        CHECK_EQ(symlink(".", sign), 0);
    } else if (me == all - 1) {
        while (access(sign, F_OK) != 0)
            usleep(1000);
        MPI_Recv(&round, 1, MPI_INT, 1, 1, comm, MPI_STATUS_IGNORE);
    }
}

static void meet_as_one_group(MPI_Group world, int round)
{
    MPI_Comm comm;
    MPI_Comm_create_from_group(world, "one", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    if (round % 4 == 0)
        a_collective_reaches_all(comm, round);
    else if (!getenv("TEST_SPANS_HOSTS"))
        a_short_send_does_not_wait_for_a_receiver_outside_mpi(comm, round);
    all_reach_all(comm, round);
    MPI_Comm_disconnect(&comm);
}

static void meet_as_two_groups(MPI_Group world, int round)
{
    MPI_Group halves[2];
    for (int i = 0; i < 2; i++)
        MPI_Group_range_incl(world, 1, (int[][3]){{i, all - 1, 2}}, &halves[i]);
    MPI_Comm inter;
    MPI_Intercomm_create_from_groups(halves[me % 2], 1, halves[!(me % 2)], 1, "two", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    all_reach_all(inter, round);
    MPI_Comm_disconnect(&inter);
    MPI_Group_free(&halves[0]);
    MPI_Group_free(&halves[1]);
}

int main(int argc, char **argv)
{
    uint64_t seed = test_seed();
    MPI_Session session = MPI_SESSION_NULL;
    for (int round = 0; round < ROUNDS; round++) {
        if (argc > 1 && round == ROUNDS / 2) {
            MPI_Init(NULL, NULL);
            all_reach_all(MPI_COMM_WORLD, round);
            MPI_Finalize();
        }
        if (session == MPI_SESSION_NULL)
            MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group world;
        MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
        MPI_Group_rank(world, &me);
        MPI_Group_size(world, &all);
        (round % 2 ? meet_as_two_groups : meet_as_one_group)(world, round);
        MPI_Group_free(&world);
        bool closes = random_below(&seed, 1 << all) >> me & 1;
        if (closes || round == ROUNDS - 1)
            MPI_Session_finalize(&session);
    }
}

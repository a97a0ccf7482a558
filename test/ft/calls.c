/* What each call of failure mitigation means, on six ranks, of which 4, 0 and 2 die in that order.
 * Each survivor prints "done". */
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

static int rank;

static MPI_Comm duplicate(void)
{
    MPI_Comm comm;
    CHECK_EQ(MPI_Comm_dup(WORLD, &comm), MPI_SUCCESS);
    return comm;
}

static MPI_Comm evens_and_odds(void)
{
    MPI_Comm local, inter;
    MPI_Comm_split(WORLD, rank % 2, 0, &local);
    CHECK_EQ(MPI_Intercomm_create(local, 0, WORLD, !(rank % 2), 0, &inter), MPI_SUCCESS);
    MPI_Comm_free(&local);
    return inter;
}

/* Compares the world ranks of a group, as digits, with a text, and frees the group. */
static bool holds(MPI_Group group, const char *expected)
{
    MPI_Group world;
    char digits[8] = "";
    int size, translated;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &size);
    for (int i = 0; i < size; i++) {
        MPI_Group_translate_ranks(group, 1, &i, world, &translated);
        digits[i] = '0' + translated;
    }
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return strcmp(digits, expected) == 0;
}

static MPI_Group group_from(int (*get)(MPI_Comm, MPI_Group *), MPI_Comm comm)
{
    MPI_Group group;
    CHECK_EQ(get(comm, &group), MPI_SUCCESS);
    return group;
}

/* An agreement keeps the victim from dying while others are still in an earlier call. */
static void lose(int victim, const char *failed)
{
    int flag = 0;
    MPIX_Comm_agree(WORLD, &flag);
    if (rank == victim)
        raise(SIGKILL);
    while (!holds(group_from(MPIX_Comm_get_failed, WORLD), failed))
        usleep(1000);
}

static void with_no_failure_agree_is_an_and_and_shrink_a_copy(MPI_Comm inter)
{
    MPI_Comm copy;
    MPI_Request requests[3];
    int flags[] = {~(1 << rank), ~(1 << rank)}, acknowledged;
    MPIX_Comm_iagree(WORLD, &flags[0], &requests[0]);
    MPIX_Comm_ishrink(WORLD, &copy, &requests[1]);
    MPIX_Comm_iagree(inter, &flags[1], &requests[2]);
    CHECK_EQ(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    CHECK_EQ(flags[0], ~0x3f);
    CHECK_EQ(flags[1], rank % 2 ? ~0x15 : ~0x2a);
    CHECK(holds(group_from(MPI_Comm_group, copy), "012345"));
    CHECK_EQ(MPI_Barrier(copy), MPI_SUCCESS);
    MPI_Comm_free(&copy);

    CHECK(holds(group_from(MPIX_Comm_get_failed, WORLD), ""));
    MPIX_Comm_ack_failed(WORLD, 6, &acknowledged);
    CHECK_EQ(acknowledged, 0);
    CHECK_CLASS(MPIX_Comm_ack_failed(WORLD, -1, &acknowledged), MPI_ERR_ARG);
    CHECK_CLASS(MPIX_Comm_agree(WORLD, NULL), MPI_ERR_ARG);
}

static void revoking_ends_every_wait_but_agreement(MPI_Comm comm)
{
    static int large[100000], sums[LENGTH(large)];
    int flag = 1;
    MPI_Request request;
    CHECK_EQ(MPI_Barrier(comm), MPI_SUCCESS);
    MPIX_Comm_is_revoked(comm, &flag);
    CHECK(!flag);
    MPI_Barrier(WORLD);

    if (rank == 0) {
        usleep(20000);
        CHECK_EQ(MPIX_Comm_revoke(comm), MPI_SUCCESS);
    } else if (rank == 1) {
        CHECK_CLASS(MPI_Recv(&flag, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    } else if (rank == 2) {
        CHECK_CLASS(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    } else if (rank == 3) {
        MPI_Iallreduce(large, sums, LENGTH(large), MPI_INT, MPI_SUM, comm, &request);
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    }
    while (!flag)
        MPIX_Comm_is_revoked(comm, &flag);
    CHECK_CLASS(MPI_Send(&flag, 1, MPI_INT, 0, 0, comm), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Allreduce(&rank, &flag, 1, MPI_INT, MPI_SUM, comm), MPIX_ERR_REVOKED);

    MPI_Comm fresh;
    CHECK_EQ(MPIX_Comm_agree(comm, &flag), MPI_SUCCESS);
    CHECK_EQ(MPIX_Comm_shrink(comm, &fresh), MPI_SUCCESS);
    CHECK_EQ(MPI_Barrier(fresh), MPI_SUCCESS);
    MPI_Comm_free(&fresh);
    MPI_Comm_free(&comm);
}

static void a_revocation_may_come_before_its_communicator(void)
{
    MPI_Comm comm = rank == 0 ? duplicate() : MPI_COMM_NULL;
    if (rank == 0)
        MPIX_Comm_revoke(comm);
    MPI_Barrier(WORLD);
    if (rank != 0)
        comm = duplicate();
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Comm_free(&comm);
}

/* The first ranks never call, so ranks 3 and 5 wait for the living as well. */
static void a_death_ends_collectives_under_way(MPI_Comm comm)
{
    int sum;
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 3 || rank == 5)
        MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    lose(4, "4");
    if (request != MPI_REQUEST_NULL)
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_Barrier(comm), MPIX_ERR_PROC_FAILED);
    MPI_Comm_free(&comm);
}

static void agreement_fails_until_all_have_acknowledged(void)
{
    for (int turn = 0; turn < 3; turn++) {
        if (turn == (rank == 3 ? 2 : 1))
            MPIX_Comm_failure_ack(WORLD);
        int flag = ~(1 << rank);
        CHECK_CLASS(MPIX_Comm_agree(WORLD, &flag), turn < 2 ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS);
        CHECK_EQ(flag, ~0x2f);
    }
}

static void failures_are_listed_and_acknowledged_in_order(void)
{
    int acknowledged, flag;
    MPI_Request request;
    lose(0, "40");
    CHECK(holds(group_from(MPIX_Comm_failure_get_acked, WORLD), "4"));
    MPIX_Comm_ack_failed(WORLD, 0, &acknowledged);
    CHECK_EQ(acknowledged, 1);

    MPI_Irecv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    MPIX_Comm_ack_failed(WORLD, 6, &acknowledged);
    CHECK_EQ(acknowledged, 2);
    CHECK(holds(group_from(MPIX_Comm_failure_get_acked, WORLD), "40"));
    MPI_Send(&rank, 1, MPI_INT, rank, 0, WORLD);
    CHECK_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQ(flag, rank);
}

static void an_intercommunicator_shrinks_on_both_sides(MPI_Comm inter)
{
    MPI_Comm smaller;
    int sum, flag = ~(1 << rank);
    CHECK_CLASS(MPI_Barrier(inter), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPIX_Comm_agree(inter, &flag), MPIX_ERR_PROC_FAILED);
    CHECK_EQ(flag, rank % 2 ? ~0x4 : ~0x2a);
    CHECK_EQ(MPIX_Comm_shrink(inter, &smaller), MPI_SUCCESS);
    CHECK(holds(group_from(MPI_Comm_group, smaller), rank % 2 ? "135" : "2"));
    CHECK(holds(group_from(MPI_Comm_remote_group, smaller), rank % 2 ? "2" : "135"));
    CHECK_EQ(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, smaller), MPI_SUCCESS);
    CHECK_EQ(sum, rank % 2 ? 2 : 9);
    MPI_Comm_free(&smaller);

    lose(2, "402");
    CHECK_EQ(MPIX_Comm_shrink(inter, &smaller), MPI_SUCCESS);
    CHECK(smaller == MPI_COMM_NULL);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm inter = evens_and_odds();
    with_no_failure_agree_is_an_and_and_shrink_a_copy(inter);
    revoking_ends_every_wait_but_agreement(duplicate());
    revoking_ends_every_wait_but_agreement(evens_and_odds());
    a_revocation_may_come_before_its_communicator();
    a_death_ends_collectives_under_way(duplicate());
    agreement_fails_until_all_have_acknowledged();
    failures_are_listed_and_acknowledged_in_order();
    an_intercommunicator_shrinks_on_both_sides(inter);
    MPI_Comm_free(&inter);
    puts("done");
    return MPI_Finalize();
}

/* Partitioned sends from each rank to the next. */
/* test: ranks=1,2 */
#include "payload.h"

static int rank, next, previous;

static void await_partition(MPI_Request request, int partition)
{
    for (int arrived = 0; !arrived;)
        MPI_Parrived(request, partition, &arrived);
}

static void the_two_sides_may_cut_differently(int bytes, int sent_parts, int received_parts)
{
    unsigned char *out = allocate(bytes, 1), *in = allocate(bytes, 1);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Psend_init(out, sent_parts, bytes / sent_parts, MPI_BYTE, next, 4, WORLD, MPI_INFO_NULL,
                   &requests[0]);
    MPI_Precv_init(in, received_parts, bytes / received_parts, MPI_BYTE, previous, 4, WORLD,
                   MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, requests);
        for (int at = 0; at < bytes; at++)
            out[at] = payload_byte(rank + round, at);
        for (int part = sent_parts - 1; part >= 0 && round == 0; part--)
            MPI_Pready(part, requests[0]);
        if (round == 1)
            MPI_Pready_range(0, sent_parts - 1, requests[0]);
        for (int part = 0; part < sent_parts && round == 2; part++)
            MPI_Pready_list(1, &part, requests[0]);
        await_partition(requests[1], 0);
        payload_check(in, previous + round, bytes / received_parts);
        MPI_Waitall(2, requests, statuses);
        payload_check(in, previous + round, bytes);
        CHECK(statuses[1].MPI_SOURCE == previous && statuses[1].MPI_TAG == 4);
        CHECK_EQ(count_of(&statuses[1], MPI_BYTE), bytes);
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    free(out), free(in);
}

static void empty_partitions_arrive_one_by_one(void)
{
    MPI_Request requests[2];
    int arrived;
    MPI_Psend_init(&rank, 2, 0, MPI_INT, next, 5, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(&arrived, 4, 0, MPI_INT, previous, 5, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready(0, requests[0]);
    await_partition(requests[1], 1);
    MPI_Parrived(requests[1], 2, &arrived);
    CHECK(!arrived);
    MPI_Barrier(WORLD);
    MPI_Pready(1, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static void pairs_form_in_order_of_init_and_partitions_arrive_early(void)
{
    int out[2][2] = {{1, 2}, {3, 4}}, in[2][2] = {0}, flag;
    MPI_Request sends[2], receives[2];
    for (int i = 0; i < 2; i++) {
        MPI_Psend_init_c(out[i], 2, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &sends[i]);
        MPI_Precv_init_c(in[i], 2, 1, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &receives[i]);
    }
    MPI_Start(&sends[1]), MPI_Start(&sends[0]);
    MPI_Startall(2, receives);
    MPI_Pready(1, sends[1]);
    await_partition(receives[1], 1);
    MPI_Parrived(receives[1], 0, &flag);
    CHECK(!flag && in[1][1] == 4 && in[0][1] == 0);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Pready(1, sends[1]), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pready(2, sends[1]), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pready(0, receives[1]), MPI_ERR_REQUEST);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);

    MPI_Barrier(WORLD);
    MPI_Pready(0, sends[1]);
    MPI_Pready_range(0, 1, sends[0]);
    MPI_Waitall(2, receives, MPI_STATUSES_IGNORE);
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
    CHECK(memcmp(in, out, sizeof in) == 0);
    for (int i = 0; i < 2; i++)
        MPI_Request_free(&sends[i]), MPI_Request_free(&receives[i]);
}

static void bad_arguments_are_refused_and_change_nothing(void)
{
    int out[2] = {5, 6}, in[2] = {0};
    MPI_Request requests[2];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int parts = -1; parts <= 0; parts++) {
        CHECK_CLASS(MPI_Psend_init(out, parts, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, requests),
                    MPI_ERR_ARG);
        CHECK_CLASS(
            MPI_Precv_init(in, parts, 1, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, requests),
            MPI_ERR_ARG);
    }
    MPI_Psend_init(out, 2, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 2, 1, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    CHECK_CLASS(MPI_Pready_list(0, NULL, requests[1]), MPI_ERR_REQUEST);
    MPI_Pready(1, requests[0]);
    CHECK_CLASS(MPI_Pready_range(0, 1, requests[0]), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pready_list(2, ((int[]){0, 1}), requests[0]), MPI_ERR_ARG);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Pready(0, requests[0]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(memcmp(in, out, sizeof in) == 0);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* The empty messages use up the credit, after which any other send would wait for its receive. */
static void a_request_that_never_pairs_does_not_hold_up_the_end(void)
{
    enum { MESSAGES = 40000 };
    MPI_Comm comm;
    MPI_Request unpaired, *sends = allocate(MESSAGES, sizeof *sends);
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(NULL, 0, MPI_BYTE, next, 0, comm, &sends[i]);
    MPI_Psend_init(&rank, 1, 1, MPI_INT, next, 0, comm, MPI_INFO_NULL, &unpaired);
    MPI_Request_free(&unpaired);
    MPI_Barrier(WORLD);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Recv(NULL, 0, MPI_BYTE, previous, 0, comm, MPI_STATUS_IGNORE);
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    CHECK_EQ(MPI_Comm_disconnect(&comm), MPI_SUCCESS);
    free(sends);
}

int main(int argc, char **argv)
{
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    the_two_sides_may_cut_differently(0, 2, 3);
    the_two_sides_may_cut_differently(120, 8, 3);
    the_two_sides_may_cut_differently(1200000, 3, 8);
    empty_partitions_arrive_one_by_one();
    pairs_form_in_order_of_init_and_partitions_arrive_early();
    bad_arguments_are_refused_and_change_nothing();
    a_request_that_never_pairs_does_not_hold_up_the_end();
    return MPI_Finalize();
}

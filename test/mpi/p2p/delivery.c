/* A send that has completed arrives with no further call by its sender, and a completed receive
 * frees its sender with no further call by the receiver. */
/* test: ranks=2 */
/* test: ranks=2 SONDE_MCA_smsc=^cma */
#include <pthread.h>

#include "outside.h"
#include "payload.h"

#define IGNORE MPI_STATUS_IGNORE

enum { MIB = 1 << 20 };

static int rank;

static void receive(int key, int bytes)
{
    unsigned char *data = allocate(bytes, 1);
    MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, IGNORE);
    payload_check(data, key, bytes);
    free(data);
}

static void send_with(__typeof__(MPI_Send) *call, int key, int bytes)
{
    unsigned char *data = payload_new(key, bytes);
    call(data, bytes, MPI_BYTE, 1, 0, WORLD);
    free(memset(data, 0, bytes));
}

static void sends_arrive_while_their_sender_computes(__typeof__(MPI_Send) *call, int count,
                                                     int bytes)
{
    for (int i = 0; i < count; i++)
        rank == 0 ? send_with(call, i, bytes) : receive(i, bytes);
    rank == 0 ? compute_until_sign() : give_sign();
}

/* Nothing has connected the two yet. */
static void a_first_send_needs_no_call_by_either_rank(void)
{
    if (rank == 0) {
        send_with(MPI_Send, 0, 8);
        give_sign();
        compute_until_sign();
    } else {
        compute_until_sign();
        receive(0, 8);
        give_sign();
    }
}

/* The answers to these are more than the way back holds while rank 0 does not read it. */
static void answers_leave_while_the_receiver_computes(void)
{
    enum { COUNT = 400, FILLERS = 400 };
    MPI_Request sends[COUNT], fillers[FILLERS];
    if (rank == 0) {
        for (int i = 0; i < COUNT; i++)
            MPI_Issend(NULL, 0, MPI_BYTE, 1, 0, WORLD, &sends[i]);
        compute_until_sign();
        MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE);
        give_sign();
        for (int i = 0; i < FILLERS; i++)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, IGNORE);
    } else {
        for (int i = 0; i < FILLERS; i++)
            MPI_Isend(NULL, 0, MPI_BYTE, 0, 1, WORLD, &fillers[i]);
        for (int i = 0; i < COUNT; i++)
            receive(0, 0);
        give_sign();
        compute_until_sign();
        MPI_Waitall(FILLERS, fillers, MPI_STATUSES_IGNORE);
    }
}

static pthread_t program;
static int operator_calls;

static void add_in_the_programs_thread(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(pthread_equal(pthread_self(), program));
    operator_calls++;
    *(int *)inout += *(int *)in;
}

/* Rank 0's buffered send keeps work outstanding, while the data for its operator arrive. */
static void an_operator_runs_only_in_the_programs_calls(void)
{
    int one = 1, sum = 0;
    MPI_Op op;
    MPI_Request request;
    program = pthread_self();
    MPI_Op_create(add_in_the_programs_thread, 1, &op);
    if (rank == 0) {
        MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, WORLD, &request);
        send_with(MPI_Bsend, 1, MIB);
        give_sign();
        compute_until_sign();
    } else {
        compute_until_sign();
        MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, WORLD, &request);
        receive(1, MIB);
        give_sign();
    }
    MPI_Wait(&request, IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &operator_calls, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == 2 && operator_calls > 0);
    MPI_Op_free(&op);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    a_first_send_needs_no_call_by_either_rank();
    for (int bytes = 1; bytes <= 100000; bytes *= 10)
        sends_arrive_while_their_sender_computes(MPI_Send, 150, bytes);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    sends_arrive_while_their_sender_computes(MPI_Bsend, 3000, 100);
    sends_arrive_while_their_sender_computes(MPI_Bsend, 3, 4 * MIB);
    answers_leave_while_the_receiver_computes();
    an_operator_runs_only_in_the_programs_calls();
    return MPI_Finalize();
}

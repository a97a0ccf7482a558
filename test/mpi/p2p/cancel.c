/* The wait for a cancelled send needs no call by the receiver, and the two agree on the outcome. */
/* test: ranks=2 */
/* test: ranks=2 SONDE_MCA_smsc=^cma */
#include "outside.h"
#include "payload.h"

#define IGNORE MPI_STATUS_IGNORE

enum { MIB = 1 << 20, LAST = 1 };

typedef __typeof__(MPI_Isend) *send_call;
typedef enum receiver_state { UNAWARE, HOLDS_THEM, HAS_POSTED, HAS_MATCHED } receiver_state;

static int rank;

/* Returns whether it was cancelled. */
static int finish_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void send_and_cancel(send_call call, int count, int bytes, receiver_state state)
{
    MPI_Request *requests = allocate(count, sizeof *requests);
    unsigned char *data = payload_new(bytes, bytes);
    int sent = 0;
    if (state == UNAWARE || state == HAS_POSTED)
        compute_until_sign();
    for (int i = 0; i < count; i++)
        call(data, bytes, MPI_BYTE, 1, 0, WORLD, &requests[i]);
    if (state == HOLDS_THEM || state == HAS_MATCHED) {
        MPI_Send(NULL, 0, MPI_BYTE, 1, LAST, WORLD);
        compute_until_sign();
    }
    for (int i = count - 1; i >= 0; i--)
        MPI_Cancel(&requests[i]);
    for (int i = 0; i < count; i++)
        sent += !finish_cancelled(&requests[i]);
    memset(data, 0, bytes);
    give_sign();
    if (state == HAS_MATCHED)
        CHECK(sent > 0);
    else if (state != HAS_POSTED && (call == MPI_Issend || bytes >= MIB))
        CHECK_EQ(sent, 0);
    MPI_Send(&sent, 1, MPI_INT, 1, LAST, WORLD);
    free(data);
    free(requests);
}

static void receive_the_rest(int bytes, receiver_state state)
{
    unsigned char *data = allocate(bytes, 1);
    MPI_Request early = MPI_REQUEST_NULL;
    int sent, found;
    if (state == HOLDS_THEM || state == HAS_MATCHED)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, LAST, WORLD, IGNORE);
    if (state == HAS_POSTED || state == HAS_MATCHED)
        MPI_Irecv(data, bytes, MPI_BYTE, 0, 0, WORLD, &early);
    give_sign();
    compute_until_sign();
    MPI_Recv(&sent, 1, MPI_INT, 0, LAST, WORLD, IGNORE);
    if (early != MPI_REQUEST_NULL && sent == 0) {
        MPI_Cancel(&early);
        CHECK(finish_cancelled(&early));
    }
    for (int i = 0; i < sent; i++) {
        if (early != MPI_REQUEST_NULL)
            MPI_Wait(&early, IGNORE);
        else
            MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, IGNORE);
        payload_check(data, bytes, bytes);
        memset(data, 0, bytes);
    }
    MPI_Iprobe(0, 0, WORLD, &found, IGNORE);
    CHECK(!found);
    free(data);
}

static void the_wait_is_local(send_call call, int count, int bytes)
{
    for (receiver_state state = UNAWARE; state <= HAS_MATCHED; state++) {
        if (rank == 0)
            send_and_cancel(call, count, bytes, state);
        else
            receive_the_rest(bytes, state);
        MPI_Barrier(WORLD);
    }
}

/* Each message carries its number. Those that were not cancelled come, in order, and no other. */
static void a_cancel_that_races_with_the_match_has_one_winner(void)
{
    enum { ROUNDS = 2000 };
    uint64_t seed = test_seed();
    int64_t sum = 0, senders_sum;
    for (int i = 0; rank == 0 && i < ROUNDS; i++) {
        MPI_Request request;
        MPI_Issend(&i, 1, MPI_INT, 1, 0, WORLD, &request);
        for (volatile int64_t spin = random_below(&seed, 2000); spin > 0; spin--)
            continue;
        MPI_Cancel(&request);
        sum += finish_cancelled(&request) ? 0 : (int64_t)i * i + 1;
    }
    if (rank == 0)
        MPI_Send(&(int){ROUNDS}, 1, MPI_INT, 1, 0, WORLD);
    for (int got = -1, last = -1; rank == 1 && got < ROUNDS; last = got) {
        MPI_Message message;
        if (random_below(&seed, 2)) {
            MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, IGNORE);
        } else {
            MPI_Mprobe(0, 0, WORLD, &message, IGNORE);
            MPI_Mrecv(&got, 1, MPI_INT, &message, IGNORE);
        }
        CHECK(got > last);
        sum += got == ROUNDS ? 0 : (int64_t)got * got + 1;
    }
    senders_sum = sum;
    MPI_Bcast(&senders_sum, 1, MPI_INT64_T, 0, WORLD);
    CHECK_EQ(sum, senders_sum);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    the_wait_is_local(MPI_Isend, 1, 4 * MIB);
    the_wait_is_local(MPI_Issend, 1, 4);
    the_wait_is_local(MPI_Issend, 3000, 4);
    the_wait_is_local(MPI_Isend, 40, 30000); /* one of these has left in part */
    a_cancel_that_races_with_the_match_has_one_winner();
    return MPI_Finalize();
}

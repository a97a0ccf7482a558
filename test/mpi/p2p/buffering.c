/* Short blocking sends are buffered for as long as the alternative is a deadlock. */
/* test: ranks=1,2 args=100000 timeout=120 */
/* test: ranks=3 args=20000 SONDE_MCA_p2p_window=256K SONDE_MCA_smsc=^cma timeout=120 */
/* test: ranks=62 args=1500 timeout=240 */
#include "payload.h"

#define IGNORE MPI_STATUS_IGNORE

static int rank, size;

static void wait_blocked(MPI_Comm comm)
{
    MPI_Barrier(comm);
}

static void wait_polling(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Ibarrier(comm, &request);
    for (int done = 0; !done;)
        MPI_Test(&request, &done, IGNORE);
}

static void wait_polling_seldom(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Ibarrier(comm, &request);
    for (int done = 0; !done; usleep(50 * 1000))
        MPI_Test(&request, &done, IGNORE);
}

static void send_all(int count, int bytes, MPI_Comm comm)
{
    unsigned char *data = payload_new(rank, bytes);
    for (int i = 0; i < count; i++)
        MPI_Send(memcpy(data, &i, sizeof i), bytes, MPI_BYTE, 0, 0, comm);
    free(data);
}

static void all_send_before_any_is_received(int count, int bytes, void (*wait)(MPI_Comm))
{
    send_all(count, bytes, WORLD);
    wait(WORLD);
    unsigned char *data = allocate(bytes, 1);
    int *next = allocate(size, sizeof *next);
    for (int i = 0; rank == 0 && i < count * size; i++) {
        MPI_Status status;
        MPI_Recv(data, bytes, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, &status);
        CHECK_EQ(count_of(&status, MPI_BYTE), bytes);
        CHECK_EQ(*(int *)data, next[status.MPI_SOURCE]++);
        CHECK(bytes == sizeof i || data[bytes - 1] == payload_byte(status.MPI_SOURCE, bytes - 1));
    }
    MPI_Barrier(WORLD);
    free(next);
    free(data);
}

static void unreceived_ones_go_with_their_communicator(int count)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    send_all(count, sizeof(int), comm);
    MPI_Barrier(WORLD);
    MPI_Comm_free(&comm);
}

/* Rank 0 is never idle, as it keeps talking to rank 1 until rank 2's last message has come. */
static void a_busy_receiver_lets_the_sender_go_on(void)
{
    enum { COUNT = 3000, LAST = 1, CHAT = 2 };
    int over = 0;
    if (rank == 2) {
        send_all(COUNT, sizeof(int), WORLD);
        MPI_Send(NULL, 0, MPI_BYTE, 0, LAST, WORLD);
    }
    while (rank < 2 && !over) {
        if (rank == 0) {
            MPI_Iprobe(2, LAST, WORLD, &over, IGNORE);
            MPI_Ssend(&over, 1, MPI_INT, 1, CHAT, WORLD);
        } else {
            MPI_Recv(&over, 1, MPI_INT, 0, CHAT, WORLD, IGNORE);
        }
    }
    for (int i = 0; rank == 0 && i <= COUNT; i++)
        MPI_Recv(&over, 1, MPI_INT, 2, MPI_ANY_TAG, WORLD, IGNORE);
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    int count = (int)strtol(argv[1], NULL, 10);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (size == 3) { /* with windows that grow only in a stall */
        all_send_before_any_is_received(100, 4000, wait_polling_seldom);
        a_busy_receiver_lets_the_sender_go_on();
    }
    all_send_before_any_is_received(count / 2, sizeof(int), wait_polling);
    all_send_before_any_is_received(count, sizeof(int), wait_blocked);
    all_send_before_any_is_received(count / 8, 4000, wait_blocked);
    unreceived_ones_go_with_their_communicator(count);
    return MPI_Finalize();
}

/* Rank 0 finds wrong IP addresses in its peers' endpoint addresses, each with a socket of this job.
 * Rank 1 has its true one last, and is reached. Rank 2 has none. Rank 3 is reached, and sends an
 * oversized frame. */
#include <mpi-ext.h>
#include <pthread.h>

#include "endpoints.h"
#include "mca/transport/tcp/wire.h"
#include "opal/peer/peer.h"
#include "sockets.h"

/* The last byte of a loopback address. The ranks listen at the first. */
typedef enum manner { GENUINE = 1, CLOSED, DEAF, SILENT, CHATTY, ECHOING, RELAYING, END } manner;

typedef struct mock {
    int fd;
    pthread_t thread;
} mock;

static mock mocks[END];
static uint16_t port; /* rank 1's */

static opal_listener_address *listener_of(int rank)
{
    return &((tcp_address *)address_in_endpoint(rank))->listener;
}

static struct sockaddr_in address_of(manner how)
{
    return (struct sockaddr_in){
        AF_INET, htons(port), {htonl(INADDR_LOOPBACK - GENUINE + how)}, {0}};
}

static void rewrite_address(int rank, const manner *manners, int count)
{
    opal_listener_address *listener = listener_of(rank);
    listener->port = port;
    listener->ipv4_count = count;
    for (int i = 0; i < count; i++)
        memcpy(listener->ips + 4 * i, (uint8_t[]){127, 0, 0, manners[i]}, 4);
}

static int dial(manner how)
{
    struct sockaddr_in address = address_of(how);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static void a_request_is_good_only_where_it_was_sent(const opal_request *request)
{
    char answer;
    int fd = dial(GENUINE);
    CHECK_EQ(write(fd, request, sizeof *request), sizeof *request);
    CHECK(read(fd, &answer, 1) <= 0);
    close(fd);
}

static void *answer_once(void *argument)
{
    const mock *self = argument;
    opal_request request;
    int fd = accept(self->fd, NULL, NULL);
    CHECK_EQ(recv(fd, &request, sizeof request, MSG_WAITALL), sizeof request);
    if (self == &mocks[RELAYING])
        a_request_is_good_only_where_it_was_sent(&request);
    uint64_t answer = self == &mocks[CHATTY] ? 'x' : request.signature;
    send(fd, &answer, sizeof answer, MSG_NOSIGNAL);
    CHECK(read(fd, &request, sizeof request) <= 0); /* an impostor gets only the request */
    close(fd);
    return NULL;
}

static void start_mock(manner how)
{
    mock *self = &mocks[how];
    struct sockaddr_in address = address_of(how);
    self->fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(bind(self->fd, (struct sockaddr *)&address, sizeof address), 0);
    if (how != CLOSED)
        CHECK_EQ(listen(self->fd, 0), 0);
    if (how == DEAF) /* with its queue full, the kernel ignores further connections */
        dial(how);
    if (how >= CHATTY)
        pthread_create(&self->thread, NULL, answer_once, self);
}

static void wrong_addresses_are_passed_over(void)
{
    port = listener_of(1)->port;
    for (manner how = CLOSED; how < END; how++)
        start_mock(how);
    manner manners[] = {CLOSED, DEAF, SILENT, CHATTY, ECHOING, RELAYING, GENUINE};
    rewrite_address(1, manners, LENGTH(manners));
    for (int i = 0; i < 3; i++)
        CHECK_EQ((i < 2 ? MPI_Send : MPI_Ssend)(&i, 1, MPI_INT, 1, 0, WORLD), MPI_SUCCESS);
    for (manner how = CHATTY; how < END; how++)
        pthread_join(mocks[how].thread, NULL);
    answer_once(&mocks[SILENT]);
}

static void with_no_true_address_a_send_fails(void)
{
    manner manners[] = {CLOSED, DEAF, GENUINE};
    rewrite_address(2, manners, LENGTH(manners));
    CHECK_CLASS(MPI_Ssend(NULL, 0, MPI_INT, 2, 0, WORLD), MPIX_ERR_PROC_FAILED);
}

static void send_oversized_frame(void)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    tcp_frame frame = {TCP_FRAME_PACKET, false, TCP_PACKET + 1};
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        if (is_connection(fd))
            CHECK_EQ(write(fd, &frame, sizeof frame), sizeof frame);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) {
        wrong_addresses_are_passed_over();
        MPI_Send(NULL, 0, MPI_INT, 3, 0, WORLD);
        with_no_true_address_a_send_fails();
        CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 3, 0, WORLD, MPI_STATUS_IGNORE),
                    MPIX_ERR_PROC_FAILED);
        CHECK_EQ(MPI_Send(&(int){3}, 1, MPI_INT, 1, 0, WORLD), MPI_SUCCESS);
    }
    for (int i = 0, got; rank == 1 && i < 4; i++) {
        CHECK_EQ(MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK_EQ(got, i);
    }
    if (rank == 3)
        send_oversized_frame();
    return MPI_Finalize();
}

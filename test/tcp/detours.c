/* Rank 0 finds wrong IP addresses and ports in its peers' endpoint addresses, each a socket of this
 * job. Rank 1 has its true one last, and is reached. Rank 2 has none. Rank 3 is reached, and sends
 * an oversized frame. */
#include <mpi-ext.h>
#include <pthread.h>

#include "endpoints.h"
#include "mca/transport/tcp/wire.h"
#include "opal/peer/peer.h"
#include "sockets.h"

typedef enum manner { CLOSED, DEAF, SILENT, CHATTY, ECHOING, RELAYING, MANNERS } manner;

typedef struct mock {
    int fd;
    tcp_endpoint endpoint;
    pthread_t thread;
} mock;

static mock mocks[MANNERS];
static tcp_endpoint true_endpoint;

static tcp_endpoint first_address_of(int rank)
{
    return ((const tcp_address *)address_in_endpoint(rank))->endpoints[0];
}

static void rewrite_endpoint(int rank, const tcp_endpoint *endpoints, int count)
{
    opal_endpoint *endpoint = endpoint_of(rank);
    endpoint_entry *entry = (endpoint_entry *)(endpoint + 1);
    tcp_address *address = (tcp_address *)entry->address;
    memcpy(address->endpoints, endpoints, count * sizeof *endpoints);
    address->endpoint_count = count;
    entry->address_bytes = offsetof(tcp_address, endpoints) + count * sizeof *endpoints;
    endpoint->bytes = sizeof *endpoint + sizeof *entry + (entry->address_bytes + 7) / 8 * 8;
}

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static int call(tcp_endpoint endpoint)
{
    struct sockaddr_in address = loopback(endpoint.port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static void a_greeting_is_good_only_where_it_was_sent(const tcp_greeting *hello)
{
    char answer;
    int fd = call(true_endpoint);
    CHECK_EQ(write(fd, hello, sizeof *hello), sizeof *hello);
    CHECK(read(fd, &answer, 1) <= 0);
    close(fd);
}

static void *answer_once(void *argument)
{
    const mock *self = argument;
    tcp_greeting greeting;
    int fd = accept(self->fd, NULL, NULL);
    CHECK_EQ(recv(fd, &greeting, sizeof greeting, MSG_WAITALL), sizeof greeting);
    if (self == &mocks[RELAYING])
        a_greeting_is_good_only_where_it_was_sent(&greeting);
    if (self == &mocks[CHATTY])
        memset(&greeting, 'x', sizeof greeting);
    greeting.kind = TCP_WELCOME;
    send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL);
    CHECK(read(fd, &greeting, sizeof greeting) <= 0); /* a stranger gets only the hello */
    close(fd);
    return NULL;
}

static tcp_endpoint start_mock(manner how)
{
    mock *self = &mocks[how];
    struct sockaddr_in address = loopback(0);
    self->fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(bind(self->fd, (struct sockaddr *)&address, sizeof address), 0);
    getsockname(self->fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    self->endpoint = (tcp_endpoint){4, 8, ntohs(address.sin_port), {127, 0, 0, 1}};
    if (how != CLOSED)
        CHECK_EQ(listen(self->fd, 0), 0);
    if (how == DEAF) /* with its queue full, the kernel ignores further calls */
        call(self->endpoint);
    if (how >= CHATTY)
        pthread_create(&self->thread, NULL, answer_once, self);
    return self->endpoint;
}

static void wrong_addresses_are_passed_over(void)
{
    tcp_endpoint endpoints[MANNERS + 2];
    for (manner how = 0; how < MANNERS; how++)
        endpoints[how] = start_mock(how);
    endpoints[MANNERS] = first_address_of(2);
    endpoints[MANNERS + 1] = true_endpoint = first_address_of(1);
    rewrite_endpoint(1, endpoints, LENGTH(endpoints));
    for (int i = 0; i < 3; i++)
        CHECK_EQ((i < 2 ? MPI_Send : MPI_Ssend)(&i, 1, MPI_INT, 1, 0, WORLD), MPI_SUCCESS);
    for (manner how = CHATTY; how < MANNERS; how++)
        pthread_join(mocks[how].thread, NULL);
    answer_once(&mocks[SILENT]);
}

static void with_no_true_address_a_send_fails(void)
{
    tcp_endpoint endpoints[] = {mocks[CLOSED].endpoint, mocks[DEAF].endpoint, true_endpoint};
    rewrite_endpoint(2, endpoints, LENGTH(endpoints));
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

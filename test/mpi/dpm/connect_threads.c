/* Ports, joining and published names, between the ranks of one job. */
/* test: ranks=2,4 */
#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>

#include "talk.h"

#define WORLD MPI_COMM_WORLD
#define SELF MPI_COMM_SELF

typedef struct port {
    char name[MPI_MAX_PORT_NAME];
} port;

static int me, all;

/* A port of rank 0's, whose name every rank gets. */
static port open_port(void)
{
    port opened = {""};
    if (me == 0)
        MPI_Open_port(MPI_INFO_NULL, opened.name);
    MPI_Bcast(&opened, sizeof opened, MPI_CHAR, 0, WORLD);
    CHECK(strlen(opened.name) < 256);
    return opened;
}

static void close_port(const port *opened)
{
    MPI_Barrier(WORLD);
    if (me == 0)
        CHECK_EQ(MPI_Close_port(opened->name), MPI_SUCCESS);
    MPI_Barrier(WORLD);
}

static void serve(const port *opened, int clients)
{
    for (MPI_Comm inter; clients > 0; clients--) {
        CHECK_EQ(MPI_Comm_accept(opened->name, MPI_INFO_NULL, 0, SELF, &inter), MPI_SUCCESS);
        talk_and_disconnect(inter);
    }
}

static void call(const port *opened, MPI_Comm comm)
{
    MPI_Comm inter;
    CHECK_EQ(MPI_Comm_connect(opened->name, MPI_INFO_NULL, 0, comm, &inter), MPI_SUCCESS);
    talk_and_disconnect(inter);
}

static void two_groups_connect_through_their_roots(void)
{
    port opened = open_port();
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, me % 2, -me, &half);
    int root = size_of(half) - 1;
    strcat(opened.name, "\n"); /* as it comes from a file */
    const char *name = rank_in(half) == root ? opened.name : NULL;
    CHECK_EQ((me % 2 ? MPI_Comm_connect : MPI_Comm_accept)(name, MPI_INFO_NULL, root, half, &inter),
             MPI_SUCCESS);
    CHECK_EQ(remote_size_of(inter), all / 2);
    CHECK_CLASS(MPI_Comm_connect(name, MPI_INFO_NULL, 0, inter, &(MPI_Comm){0}), MPI_ERR_COMM);
    talk_and_disconnect(inter);
    MPI_Comm_free(&half);
    close_port(&opened);
}

typedef struct caller {
    pthread_t thread;
    const port *opened;
    MPI_Comm comm;
} caller;

static void *call_twice(void *argument)
{
    const caller *self = argument;
    call(self->opened, self->comm);
    call(self->opened, self->comm);
    return NULL;
}

static void calls_from_many_threads_wait_their_turn(void)
{
    port opened = open_port();
    caller callers[3];
    if (me == 0)
        serve(&opened, 2 * LENGTH(callers) * (all - 1));
    for (int i = 0; me > 0 && i < LENGTH(callers); i++) {
        callers[i].opened = &opened;
        MPI_Comm_dup(SELF, &callers[i].comm);
        pthread_create(&callers[i].thread, NULL, call_twice, &callers[i]);
    }
    for (int i = 0; me > 0 && i < LENGTH(callers); i++) {
        pthread_join(callers[i].thread, NULL);
        MPI_Comm_free(&callers[i].comm);
    }
    close_port(&opened);
}

static void check_refused(const char *name, MPI_Info info, MPI_Comm comm, int expected)
{
    MPI_Comm inter;
    CHECK_CLASS(MPI_Comm_connect(name, info, 0, comm, &inter), expected);
    CHECK(inter == MPI_COMM_NULL);
}

static void a_caller_that_timed_out_is_not_accepted(void)
{
    port opened = open_port();
    MPI_Info info = info_with("timeout", "0.02");
    MPI_Comm inter;
    check_refused(opened.name, info, WORLD, MPI_ERR_PORT);
    check_refused(opened.name, info, SELF, MPI_ERR_PORT);
    MPI_Barrier(WORLD);
    CHECK_CLASS(MPI_Comm_accept(opened.name, info, 0, WORLD, &inter), MPI_ERR_PORT);
    if (me == 0)
        serve(&opened, all - 1);
    else
        call(&opened, SELF);
    MPI_Info_set(info, "timeout", "soon");
    check_refused(opened.name, info, WORLD, MPI_ERR_INFO_VALUE);
    MPI_Info_free(&info);
    close_port(&opened);
}

/* The two sides' time-outs end at about the moment when they meet. */
static void both_sides_agree_on_a_close_call(uint64_t *seed)
{
    port opened = open_port();
    MPI_Info info = info_with("timeout", "0.002");
    for (int round = 0; round < 40; round++) {
        MPI_Comm inter = MPI_COMM_NULL;
        usleep(random_below(seed, 4000));
        if (me < 2)
            (me ? MPI_Comm_connect : MPI_Comm_accept)(opened.name, info, 0, SELF, &inter);
        int connected = inter != MPI_COMM_NULL, sides;
        MPI_Allreduce(&connected, &sides, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK(sides == 0 || sides == 2);
        if (connected)
            talk_and_disconnect(inter);
    }
    MPI_Info_free(&info);
    close_port(&opened);
}

static void *close_soon(void *opened)
{
    usleep(20 * 1000);
    CHECK_EQ(MPI_Close_port(((port *)opened)->name), MPI_SUCCESS);
    return NULL;
}

static void closing_a_port_ends_the_waits_on_it(int accepting)
{
    port opened = open_port();
    pthread_t closer;
    MPI_Comm inter;
    const int closes = me == 0;
    if (closes)
        pthread_create(&closer, NULL, close_soon, &opened);
    if (accepting)
        CHECK_CLASS(MPI_Comm_accept(opened.name, MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT);
    else
        check_refused(opened.name, MPI_INFO_NULL, SELF, MPI_ERR_PORT);
    if (closes)
        pthread_join(closer, NULL);
    CHECK_CLASS(MPI_Close_port(opened.name), MPI_ERR_PORT);
}

static void a_damaged_name_is_refused_on_all_ranks(void)
{
    port opened = open_port();
    size_t length = strlen(opened.name);
    for (size_t i = 0; i < length; i += 3) {
        port damaged = opened;
        damaged.name[i] = opened.name[i] == '0' ? '1' : '0';
        check_refused(damaged.name, MPI_INFO_NULL, WORLD, MPI_ERR_PORT);
        damaged.name[i] = '\0';
        check_refused(damaged.name, MPI_INFO_NULL, WORLD, MPI_ERR_PORT);
    }
    check_refused(NULL, MPI_INFO_NULL, WORLD, MPI_ERR_ARG);
    MPI_Comm inter = WORLD;
    CHECK_CLASS(MPI_Comm_disconnect(&inter), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_accept(opened.name, MPI_INFO_NULL, 1, WORLD, &inter), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Comm_accept(opened.name, MPI_INFO_NULL, all, WORLD, &inter), MPI_ERR_ROOT);
    close_port(&opened);
}

/* A TCP connection on the loopback interface between a pair of ranks. */
static int socket_to_partner(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *generic = (struct sockaddr *)&address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(fd >= 0);
    if (me % 2) {
        MPI_Recv(&address, sizeof address, MPI_BYTE, me - 1, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(connect(fd, generic, sizeof address), 0);
        return fd;
    }
    CHECK(bind(fd, generic, sizeof address) == 0 && listen(fd, 1) == 0);
    getsockname(fd, generic, &(socklen_t){sizeof address});
    MPI_Send(&address, sizeof address, MPI_BYTE, me + 1, 0, WORLD);
    int connection = accept(fd, NULL, NULL);
    CHECK(connection >= 0);
    close(fd);
    return connection;
}

static void join_leaves_the_socket_quiet(void)
{
    int fd = socket_to_partner();
    MPI_Comm inter;
    for (int round = 0, heard; round < 6; round++) {
        CHECK_EQ(MPI_Comm_join(fd, &inter), MPI_SUCCESS);
        CHECK_EQ(write(fd, &me, sizeof me), sizeof me);
        CHECK_EQ(recv(fd, &heard, sizeof heard, MSG_WAITALL), sizeof heard);
        CHECK_EQ(heard, me ^ 1);
        talk_and_disconnect(inter);
    }
    if (me % 2)
        CHECK_CLASS(MPI_Comm_join(fd, &inter), MPI_ERR_PORT); /* the partner just closes */
    close(fd);
    CHECK_CLASS(MPI_Comm_join(-1, &inter), MPI_ERR_ARG);
}

static void a_name_is_found_while_it_is_published(void)
{
    port opened = open_port(), found;
    char service[2000];
    snprintf(service, sizeof service, "%1500s", opened.name); /* long, and this run's alone */
    for (int publisher = 0; publisher < 2; publisher++) {
        CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, found.name), MPI_ERR_NAME);
        CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, opened.name), MPI_ERR_SERVICE);
        MPI_Barrier(WORLD);
        if (me == publisher)
            CHECK_EQ(MPI_Publish_name(service, MPI_INFO_NULL, opened.name), MPI_SUCCESS);
        MPI_Barrier(WORLD);
        CHECK_CLASS(MPI_Publish_name(service, MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
        CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
        CHECK_EQ(MPI_Lookup_name(service, MPI_INFO_NULL, found.name), MPI_SUCCESS);
        CHECK_TEXT(found.name, opened.name);
        MPI_Barrier(WORLD);
        if (me == publisher)
            CHECK_EQ(MPI_Unpublish_name(service, MPI_INFO_NULL, opened.name), MPI_SUCCESS);
        MPI_Barrier(WORLD);
    }
    if (me == 0) /* MPI_Finalize ends both the name and the port */
        CHECK_EQ(MPI_Publish_name(service, MPI_INFO_NULL, opened.name), MPI_SUCCESS);
}

int main(void)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    return_errors();
    me = rank_in(WORLD);
    all = size_of(WORLD);
    uint64_t seed = test_seed() + me;
    two_groups_connect_through_their_roots();
    calls_from_many_threads_wait_their_turn();
    a_caller_that_timed_out_is_not_accepted();
    both_sides_agree_on_a_close_call(&seed);
    closing_a_port_ends_the_waits_on_it(0);
    closing_a_port_ends_the_waits_on_it(1);
    a_damaged_name_is_refused_on_all_ranks();
    join_leaves_the_socket_quiet();
    a_name_is_found_while_it_is_published();
    return MPI_Finalize();
}

/* Prints the TCP addresses at which it listens while it has a port. With an argument, it joins a
 * child from 127.0.0.1 to 127.0.1.1 instead, and the child prints them while the parent waits. */
#include <arpa/inet.h>
#include <mpi.h>
#include <poll.h>
#include <sys/wait.h>

#include "check.h"

static void show_listeners(void)
{
    CHECK_EQ(system("ss -Hltn"), 0);
}

static void join_over_loopback(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {inet_addr("127.0.1.1")}};
    int status, listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    getsockname(listener, (void *)&address, &(socklen_t){sizeof address});
    int caller = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(connect(caller, (void *)&address, sizeof address), 0);
    int callee = accept(listener, NULL, NULL);
    close(listener);

    pid_t child = fork();
    if (child == 0) {
        poll(&(struct pollfd){callee, POLLIN, 0}, 1, -1);
        show_listeners();
    }
    MPI_Comm inter;
    MPI_Init(NULL, NULL);
    MPI_Comm_join(child ? caller : callee, &inter);
    MPI_Comm_disconnect(&inter);
    CHECK(!child || (wait(&status) == child && status == 0));
}

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME];
    if (argc > 1) {
        join_over_loopback();
    } else {
        MPI_Init(NULL, NULL);
        MPI_Open_port(MPI_INFO_NULL, port);
        show_listeners();
    }
    return MPI_Finalize();
}

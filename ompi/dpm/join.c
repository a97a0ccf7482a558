/* MPI_Comm_join. Each side opens a port and writes its name to the socket. The one whose port sorts
 * first accepts, and the other connects. Both read just that name, so nothing is left in the
 * socket. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "generated/dpm.h"
#include "ompi/core/error.h"
#include "ompi/core/session.h"
#include "ompi/dpm/handshake.h"
#include "ompi/dpm/support.h"
#include "opal/oob/network.h"
#include "opal/progress/event.h"

static int check_socket(int fd)
{
    int type;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 ||
        type != SOCK_STREAM)
        return ompi_error(MPI_ERR_ARG, "fd is %d, which is not a stream socket", fd);
    return MPI_SUCCESS;
}

/* Writes or reads a name, as `direction` says. */
static int transfer_name(int fd, int direction, char name[OMPI_PORT_NAME_BYTES])
{
    for (size_t done = 0; done < OMPI_PORT_NAME_BYTES;) {
        size_t rest = OMPI_PORT_NAME_BYTES - done;
        ssize_t moved = direction == OPAL_WRITABLE
                            ? send(fd, name + done, rest, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : recv(fd, name + done, rest, MSG_DONTWAIT);
        if (moved > 0)
            done += moved;
        else if (moved == 0)
            return ompi_error(MPI_ERR_PORT, "the other side closed the socket");
        else if (errno == EAGAIN)
            ompi_dpm_await_descriptor(fd, direction, 0);
        else if (errno != EINTR)
            return ompi_error(MPI_ERR_PORT, "cannot use the socket: %s", strerror(errno));
    }
    return MPI_SUCCESS;
}

static int swap_ports(int fd, const ompi_port *ours, ompi_port *theirs)
{
    char name[OMPI_PORT_NAME_BYTES + 1] = "";
    ompi_port_write_name(ours, name);
    int error = transfer_name(fd, OPAL_WRITABLE, name);
    if (!error)
        error = transfer_name(fd, OPAL_READABLE, name);
    if (!error && (!ompi_port_read_name(theirs, name) || memcmp(ours, theirs, sizeof *ours) == 0))
        error = ompi_error(MPI_ERR_PORT, "the other side is not in MPI_Comm_join of this library");
    return error;
}

static bool leaves_host(int fd)
{
    struct sockaddr_in6 ours = {0}, theirs = {0};
    getsockname(fd, (struct sockaddr *)&ours, &(socklen_t){sizeof ours});
    getpeername(fd, (struct sockaddr *)&theirs, &(socklen_t){sizeof theirs});
    ours.sin6_port = theirs.sin6_port = 0; /* where an IPv4 address has its port too */
    return ours.sin6_family != AF_UNIX &&
           opal_ip_scope(opal_ip_of((struct sockaddr *)&theirs)) == OPAL_SCOPE_NETWORK &&
           memcmp(&ours, &theirs, sizeof ours) != 0;
}

static void shake_hands(ompi_leader_exchange *leader_exchange, int fd)
{
    ompi_port ours, theirs = {0};
    leader_exchange->error =
        leaves_host(fd) ? ompi_port_open_to_all_hosts(&ours) : ompi_port_open(&ours);
    if (leader_exchange->error)
        return;
    leader_exchange->error = swap_ports(fd, &ours, &theirs);
    if (!leader_exchange->error && memcmp(&ours, &theirs, sizeof ours) < 0)
        ompi_handshake_accept(leader_exchange, &ours, (ompi_deadline){.port = &theirs});
    else if (!leader_exchange->error)
        ompi_handshake_connect(leader_exchange, &theirs, (ompi_deadline){0});
    ompi_port_forget(&theirs);
    ompi_port_close(&ours);
}

int ompi_comm_join(int fd, ompi_comm **intercomm)
{
    int error = check_socket(fd);
    if (error)
        return error;
    /* Another thread may be in a collective on MPI_COMM_SELF, so this call has its own. */
    ompi_group *group = ompi_group_of_self(ompi_world_session);
    ompi_comm *self =
        ompi_comm_new_private(group, ompi_context_random(), ompi_lookup(MPI_COMM_SELF, OMPI_COMM));
    ompi_leader_exchange leader_exchange = ompi_leader_exchange_begin(self);
    shake_hands(&leader_exchange, fd);
    error = ompi_leader_exchange_conclude(&leader_exchange, self, 0, intercomm);
    ompi_release(self);
    ompi_release(group);
    return error;
}

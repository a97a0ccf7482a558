/* The options of TCP sockets, by which the loss of the host at the other end is noticed. */
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <netinet/tcp.h>

#include "opal/oob/network.h"
#include "opal/util/message.h"
#include "opal/util/resources.h"

enum { MS_PER_SECOND = 1000, UNANSWERED_PROBES = 3 };

int64_t opal_network_timeout, opal_handshake_timeout;

static const opal_param params[] = {
    {"network_timeout", OPAL_PARAM_INT, &opal_network_timeout, "30", .min = 2, .max = 86400,
     .unit = "seconds", .level = 2,
     .help = "How long another host may be silent before it counts as lost"},
    {"transport_tcp_timeout", OPAL_PARAM_INT, &opal_handshake_timeout, "10", .min = 1, .max = 3600,
     .unit = "seconds", .level = 3,
     .help = "How long an address may take to accept a connection, and a caller to prove itself"},
    {0}};
OPAL_CORE_PARAMS(params)

int opal_socket(int family, int type)
{
    int fd;
    do
        fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    while (opal_descriptors_make_room(fd) && fd < 0);
    return fd;
}

void opal_socket_configure(int fd, struct in6_addr ip)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    if (opal_ip_scope(ip) == OPAL_SCOPE_LOOPBACK)
        return;
    int timeout = (int)opal_network_timeout;
    int interval = OPAL_MAX(timeout / 6, 1), count = OPAL_MIN(timeout - 1, 4);
    int idle = timeout - count * interval;
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){true}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof idle);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof interval);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &count, sizeof count);
}

void opal_socket_limit_unacknowledged(int fd, int64_t seconds)
{
    int limit = (int)seconds * MS_PER_SECOND;
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, sizeof limit);
}

bool opal_socket_is_silent(int fd)
{
    struct tcp_info info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0)
        return false;
    /* Retransmissions back off, so the latest may be too recent to have been acknowledged. */
    bool unanswered = info.tcpi_probes >= UNANSWERED_PROBES ||
                      (info.tcpi_retransmits > 0 && info.tcpi_last_data_sent >= MS_PER_SECOND &&
                       info.tcpi_last_data_sent < info.tcpi_last_ack_recv);
    return unanswered && OPAL_MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) >=
                             opal_network_timeout * MS_PER_SECOND;
}

struct bufferevent *opal_stream_new(struct event_base *base, int fd, size_t bytes)
{
    struct bufferevent *stream = bufferevent_socket_new(base, fd, 0);
    if (!stream)
        opal_fatal("is out of memory.");
    bufferevent_setwatermark(stream, EV_READ, bytes, bytes);
    return stream;
}

/* Inside its own callback a bufferevent outlives its freeing, so it first lets go of the socket. */
int opal_stream_release(struct bufferevent *stream)
{
    int fd = bufferevent_getfd(stream);
    bufferevent_setfd(stream, -1);
    bufferevent_free(stream);
    return fd;
}

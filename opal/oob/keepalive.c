/* Notices that the host at the other end of a TCP connection is lost. */
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "opal/oob/network.h"

enum { MS_PER_SECOND = 1000, UNANSWERED_PROBES = 3 };

int64_t opal_network_timeout;

static const opal_param params[] = {
    {"network_timeout", OPAL_PARAM_INT, &opal_network_timeout, "30", .min = 2, .max = 86400,
     .unit = "seconds", .level = 2,
     .help = "How long another host may be silent before it counts as lost"},
    {0}};
OPAL_CORE_PARAMS(params)

void opal_socket_keep_alive(int fd)
{
    int timeout = (int)opal_network_timeout;
    int interval = OPAL_MAX(timeout / 6, 1), count = OPAL_MIN(timeout - 1, 4);
    int idle = timeout - count * interval;
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){true}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof idle);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof interval);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &count, sizeof count);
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

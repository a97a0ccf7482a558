/* The transport over TCP, which reaches any host. */
#include "mca/transport/tcp/tcp.h"

#include "opal/oob/service.h"
#include "opal/util/message.h"

tcp_address tcp_self;
int64_t tcp_eager_limit;
opal_counter *tcp_bytes_sent;

static const opal_param params[] = {
    {"transport_tcp_eager_limit", OPAL_PARAM_SIZE, &tcp_eager_limit, "192K", .max = OPAL_MIB,
     .level = 4, .help = "The longest message that leaves before its receive is posted"},
    {0}};

opal_verdict tcp_listen(void)
{
    int scope = OPAL_SCOPE_LOOPBACK | (opal_process.spans_hosts ? OPAL_SCOPE_NETWORK : 0);
    opal_listener_address *address = &tcp_self.listener;
    opal_verdict verdict = opal_service_open(tcp_self.instance, scope, tcp_link_accept, address);
    struct in6_addr ip;
    for (int i = 0; verdict.ok && opal_listener_ip(address, i, &ip); i++)
        opal_verbose(OPAL_TRANSPORT, 10, "listens at %s.",
                     opal_ip_describe(ip, address->port).text);
    return verdict;
}

static opal_verdict open_transport(void)
{
    tcp_self.instance = opal_random();
    tcp_bytes_sent = opal_counter_named("transport_tcp_bytes", OPAL_COUNTER_TOTAL,
                                        "Bytes sent through the transport tcp");
    return tcp_listen();
}

static void close_transport(void)
{
    opal_service_close(tcp_self.instance);
    tcp_dials_close();
    tcp_connections_close();
}

static opal_verdict probe(void)
{
    return opal_interfaces_read(&(opal_interfaces){0});
}

OPAL_COMPONENT(transport, tcp, .help = "TCP over IPv4 or IPv6", .priority = 10, .params = params,
               .probe = probe, .open = open_transport, .close = close_transport, .ops = &tcp_ops);

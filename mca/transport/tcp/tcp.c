/* The transport over TCP, which reaches any host. */
#include "mca/transport/tcp/tcp.h"

tcp_address tcp_self;
int64_t tcp_timeout;
bool tcp_zero_copy;
opal_counter *tcp_bytes_sent, *tcp_bytes_spliced;

static const char *include, *exclude;

static const opal_param params[] = {
    {"transport_tcp_if_include", OPAL_PARAM_TEXT, &include, "", .level = 1,
     .help = "The only interfaces or subnets on which to reach other hosts: eth0,10.1.0.0/16"},
    {"transport_tcp_if_exclude", OPAL_PARAM_TEXT, &exclude, "", .level = 1,
     .help = "Interfaces or subnets to leave out"},
    {"transport_tcp_timeout", OPAL_PARAM_INT, &tcp_timeout, "10", .min = 1, .max = 3600,
     .unit = "seconds", .level = 3,
     .help = "How long an address may take to accept a connection, and a caller to prove itself"},
    {"transport_tcp_zero_copy", OPAL_PARAM_BOOL, &tcp_zero_copy, "true", .level = 5,
     .help = "Whether the kernel takes the pages of a long message instead of a copy"},
    {0}};

static opal_verdict open_transport(void)
{
    tcp_self = (tcp_address){.secret = {{opal_random(), opal_random()}}, .instance = opal_random()};
    tcp_bytes_sent = opal_counter_named("transport_tcp_bytes", OPAL_COUNTER_TOTAL,
                                        "Bytes sent through the transport tcp");
    tcp_bytes_spliced = opal_counter_named("transport_tcp_zero_copy_bytes", OPAL_COUNTER_TOTAL,
                                           "Those of transport_tcp_bytes that were not copied");
    opal_verdict verdict = tcp_choose_endpoints(&tcp_self, include, exclude);
    return verdict.ok ? tcp_listen(&tcp_self) : verdict;
}

/* With a list of interfaces, we listen on them from the start. */
void tcp_widen(void)
{
    if (!*include && tcp_choose_endpoints(&tcp_self, include, exclude).ok)
        tcp_listen(&tcp_self);
}

static void close_transport(void)
{
    tcp_listen_close();
    tcp_calls_close();
    tcp_connections_close();
    tcp_splice_close();
}

/* It may run while the transport is open, so it leaves our state alone. */
static opal_verdict probe(void)
{
    tcp_address address = {0};
    opal_verdict verdict = tcp_choose_endpoints(&address, include, exclude);
    return verdict.ok ? tcp_listen_probe(&address) : verdict;
}

OPAL_COMPONENT(transport, tcp, .help = "TCP over IPv4 or IPv6", .priority = 10, .params = params,
               .probe = probe, .open = open_transport, .close = close_transport, .ops = &tcp_ops);

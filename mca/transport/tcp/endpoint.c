/* IP addresses: which of ours to listen at, and in what order to try a peer's. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mca/transport/tcp/tcp.h"
#include "opal/framework/pm.h"
#include "opal/oob/network.h"

static int ip_bytes(const tcp_endpoint *endpoint)
{
    return endpoint->version == 4 ? 4 : 16;
}

static int family_of(const tcp_endpoint *endpoint)
{
    return endpoint->version == 4 ? AF_INET : AF_INET6;
}

static bool in_subnet(const tcp_endpoint *endpoint, const tcp_endpoint *subnet, int prefix)
{
    int whole = prefix / 8, rest = prefix % 8;
    return endpoint->version == subnet->version && !memcmp(endpoint->ip, subnet->ip, whole) &&
           (!rest || (endpoint->ip[whole] ^ subnet->ip[whole]) >> (8 - rest) == 0);
}

static const tcp_endpoint loopbacks[] = {{4, 8, 0, {127, 0, 0, 1}}, {6, 128, 0, {[15] = 1}}};

bool tcp_is_loopback(const tcp_endpoint *endpoint)
{
    const tcp_endpoint *loopback = &loopbacks[endpoint->version == 6];
    return in_subnet(endpoint, loopback, loopback->prefix);
}

socklen_t tcp_to_sockaddr(const tcp_endpoint *endpoint, struct sockaddr_storage *out)
{
    struct in6_addr ip = opal_ip_mapped(endpoint->ip);
    if (endpoint->version == 6)
        memcpy(&ip, endpoint->ip, sizeof ip);
    return opal_ip_to_sockaddr(ip, endpoint->port, out);
}

bool tcp_from_sockaddr(const struct sockaddr *given, tcp_endpoint *out)
{
    if (given && given->sa_family == AF_INET) {
        struct sockaddr_in v4;
        memcpy(&v4, given, sizeof v4);
        *out = (tcp_endpoint){.version = 4, .port = ntohs(v4.sin_port)};
        memcpy(out->ip, &v4.sin_addr, sizeof v4.sin_addr);
        return true;
    }
    if (given && given->sa_family == AF_INET6) {
        struct sockaddr_in6 v6;
        memcpy(&v6, given, sizeof v6);
        *out = (tcp_endpoint){.version = 6, .port = ntohs(v6.sin6_port)};
        memcpy(out->ip, &v6.sin6_addr, sizeof v6.sin6_addr);
        return true;
    }
    return false;
}

tcp_text tcp_describe(const tcp_endpoint *endpoint)
{
    char ip[INET6_ADDRSTRLEN] = "";
    tcp_text result;
    inet_ntop(family_of(endpoint), endpoint->ip, ip, sizeof ip);
    snprintf(result.text, sizeof result.text, "%s port %d", ip, endpoint->port);
    return result;
}

void tcp_set_option(int fd, int option, int value)
{
    setsockopt(fd, IPPROTO_TCP, option, &value, sizeof value);
}

int tcp_socket(const tcp_endpoint *endpoint)
{
    int fd = socket(family_of(endpoint), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    tcp_set_option(fd, TCP_NODELAY, true);
    /* Loopback has no congestion, and an algorithm that paces, as BBR does, only slows it. */
    if (tcp_is_loopback(endpoint))
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    else
        opal_socket_keep_alive(fd);
    return fd;
}

/* Lists of interfaces */

static bool usable_endpoint(const struct ifaddrs *interface, tcp_endpoint *endpoint)
{
    static const tcp_endpoint link_local = {
        .version = 6, .prefix = 10, .port = 0, .ip = {0xfe, 0x80}};
    tcp_endpoint mask;
    if (!(interface->ifa_flags & IFF_UP) || !tcp_from_sockaddr(interface->ifa_addr, endpoint) ||
        !tcp_from_sockaddr(interface->ifa_netmask, &mask))
        return false;
    for (int i = 0; i < ip_bytes(&mask); i++)
        endpoint->prefix += __builtin_popcount(mask.ip[i]);
    return !in_subnet(endpoint, &link_local, link_local.prefix);
}

static opal_verdict add_interfaces(tcp_address *address, const char *include, const char *exclude)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return opal_unavailable("getifaddrs: %s", strerror(errno));
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        tcp_endpoint endpoint;
        if (address->endpoint_count < TCP_MOST_ENDPOINTS - OPAL_LENGTH(loopbacks) &&
            usable_endpoint(at, &endpoint) && !opal_interfaces_cover(exclude, at) &&
            (*include ? opal_interfaces_cover(include, at) : !tcp_is_loopback(&endpoint)))
            address->endpoints[address->endpoint_count++] = endpoint;
    }
    freeifaddrs(interfaces);
    if (*include && address->endpoint_count == 0)
        return opal_unavailable("transport_tcp_if_include is \"%s\", which leaves no address of an "
                                "interface that is up",
                                include);
    return opal_available();
}

opal_verdict tcp_choose_endpoints(tcp_address *address, const char *include, const char *exclude)
{
    opal_verdict verdict = opal_interfaces_check("transport_tcp_if_include", include);
    if (verdict.ok)
        verdict = opal_interfaces_check("transport_tcp_if_exclude", exclude);
    if (verdict.ok && (*include || opal_process.spans_hosts))
        verdict = add_interfaces(address, include, exclude);
    for (uint32_t i = 0; i < address->endpoint_count; i++)
        if (tcp_is_loopback(&address->endpoints[i]))
            return verdict;
    for (size_t i = 0; i < OPAL_LENGTH(loopbacks); i++)
        address->endpoints[address->endpoint_count++] = loopbacks[i];
    return verdict;
}

/* A peer's endpoints */

typedef enum prospect { SAME_SUBNET, ELSEWHERE, ALSO_OURS, PROSPECTS, NO_PROSPECT } prospect;

static prospect prospect_of(const tcp_endpoint *endpoint, bool on_host)
{
    if (on_host != tcp_is_loopback(endpoint))
        return NO_PROSPECT;
    prospect best = ELSEWHERE;
    for (uint32_t i = 0; !on_host && i < tcp_self.endpoint_count; i++) {
        const tcp_endpoint *ours = &tcp_self.endpoints[i];
        if (in_subnet(endpoint, ours, 8 * ip_bytes(ours)))
            return ALSO_OURS; /* such as a container bridge's, the same on every host */
        if (in_subnet(endpoint, ours, ours->prefix))
            best = SAME_SUBNET;
    }
    return best;
}

void tcp_rank_endpoints(tcp_address *address, bool on_host)
{
    const tcp_address given = *address;
    address->endpoint_count = 0;
    for (prospect wanted = 0; wanted < PROSPECTS; wanted++)
        for (uint32_t i = 0; i < given.endpoint_count; i++)
            if (prospect_of(&given.endpoints[i], on_host) == wanted)
                address->endpoints[address->endpoint_count++] = given.endpoints[i];
}

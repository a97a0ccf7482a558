/* Converts between socket addresses and the IPv6 form that stands for both families. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "opal/oob/network.h"

enum { IPV4_AT = 12 }; /* the first byte of an IPv4 address that is mapped into IPv6 */

struct in6_addr opal_ip_mapped(const void *ipv4)
{
    struct in6_addr ip = {.s6_addr = {[IPV4_AT - 2] = 0xff, 0xff}};
    memcpy(ip.s6_addr + IPV4_AT, ipv4, sizeof ip - IPV4_AT);
    return ip;
}

struct in6_addr opal_ip_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return opal_ip_mapped(&((const struct sockaddr_in *)address)->sin_addr);
    return ((const struct sockaddr_in6 *)address)->sin6_addr;
}

socklen_t opal_ip_to_sockaddr(struct in6_addr ip, uint16_t port, opal_sockaddr *out)
{
    if (IN6_IS_ADDR_V4MAPPED(&ip)) {
        out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&out->v4.sin_addr, ip.s6_addr + IPV4_AT, sizeof out->v4.sin_addr);
        return sizeof out->v4;
    }
    out->v6 =
        (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = ip};
    return sizeof out->v6;
}

int opal_ip_scope(struct in6_addr ip)
{
    bool loopback = IN6_IS_ADDR_V4MAPPED(&ip) ? ip.s6_addr[IPV4_AT] == IN_LOOPBACKNET
                                              : IN6_IS_ADDR_LOOPBACK(&ip);
    return loopback ? OPAL_SCOPE_LOOPBACK : OPAL_SCOPE_NETWORK;
}

opal_ip_text opal_ip_describe(struct in6_addr ip, uint16_t port)
{
    char digits[INET6_ADDRSTRLEN] = "";
    if (IN6_IS_ADDR_V4MAPPED(&ip))
        inet_ntop(AF_INET, ip.s6_addr + IPV4_AT, digits, sizeof digits);
    else
        inet_ntop(AF_INET6, &ip, digits, sizeof digits);
    opal_ip_text result;
    snprintf(result.text, sizeof result.text, "%s port %d", digits, port);
    return result;
}

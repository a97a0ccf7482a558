/* Converts between socket addresses and the IPv6 form that stands for both families. */
#include <string.h>
#include <sys/socket.h>

#include "opal/oob/network.h"

struct in6_addr opal_ip_mapped(const void *ipv4)
{
    struct in6_addr ip = {.s6_addr = {[OPAL_IPV4_AT - 2] = 0xff, 0xff}};
    memcpy(ip.s6_addr + OPAL_IPV4_AT, ipv4, sizeof ip - OPAL_IPV4_AT);
    return ip;
}

struct in6_addr opal_ip_of(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return opal_ip_mapped(&((const struct sockaddr_in *)address)->sin_addr);
    return ((const struct sockaddr_in6 *)address)->sin6_addr;
}

socklen_t opal_ip_to_sockaddr(struct in6_addr ip, uint16_t port, struct sockaddr_storage *out)
{
    if (IN6_IS_ADDR_V4MAPPED(&ip)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&v4.sin_addr, ip.s6_addr + OPAL_IPV4_AT, sizeof v4.sin_addr);
        memcpy(out, &v4, sizeof v4);
        return sizeof v4;
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = ip};
    memcpy(out, &v6, sizeof v6);
    return sizeof v6;
}

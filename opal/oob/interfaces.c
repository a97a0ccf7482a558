/* Finds this host's addresses that the user's lists of interfaces, addresses and subnets allow. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/oob/network.h"

enum { IPV4_BITS = 32, IPV6_BITS = 128 };

typedef struct list_item {
    char text[64];
} list_item;

static const char *include, *exclude;

static const opal_param params[] = {
    {"transport_tcp_if_include", OPAL_PARAM_TEXT, &include, "", .level = 1,
     .help = "The only interfaces or subnets on which to reach other hosts: eth0,10.1.0.0/16"},
    {"transport_tcp_if_exclude", OPAL_PARAM_TEXT, &exclude, "", .level = 1,
     .help = "Interfaces or subnets to leave out"},
    {0}};
OPAL_CORE_PARAMS(params)

static bool next_item(const char **list, list_item *item)
{
    *list += strspn(*list, ", \t");
    size_t length = strcspn(*list, ", \t");
    snprintf(item->text, sizeof item->text, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

/* Reads ADDRESS or ADDRESS/BITS. */
static bool parse_subnet(list_item item, opal_subnet *net)
{
    char *slash = strchr(item.text, '/'), *end;
    if (slash)
        *slash = '\0';
    struct in_addr ipv4;
    int width = inet_pton(AF_INET, item.text, &ipv4) == 1 ? IPV4_BITS : IPV6_BITS;
    if (width == IPV4_BITS)
        net->ip = opal_ip_mapped(&ipv4);
    else if (inet_pton(AF_INET6, item.text, &net->ip) != 1)
        return false;
    long bits = slash ? strtol(slash + 1, &end, 10) : width;
    if (slash && (end == slash + 1 || *end || bits < 0 || bits > width))
        return false;
    net->bits = IPV6_BITS - width + (int)bits;
    return true;
}

static bool in_subnet(struct in6_addr ip, const opal_subnet *net)
{
    int whole = net->bits / 8, rest = net->bits % 8;
    return IN6_IS_ADDR_V4MAPPED(&ip) == IN6_IS_ADDR_V4MAPPED(&net->ip) &&
           memcmp(&ip, &net->ip, whole) == 0 &&
           (!rest || (ip.s6_addr[whole] ^ net->ip.s6_addr[whole]) >> (8 - rest) == 0);
}

static opal_verdict check_list(const char *name, const char *list)
{
    opal_subnet net;
    for (list_item item; next_item(&list, &item);)
        if (strchr(item.text, '/') && !parse_subnet(item, &net))
            return opal_unavailable("%s holds \"%s\", which is not a subnet such as 10.1.0.0/16 or "
                                    "fd00::/64",
                                    name, item.text);
    return opal_available();
}

static bool covers(const char *list, const char *interface, struct in6_addr ip)
{
    opal_subnet net;
    for (list_item item; next_item(&list, &item);)
        if (parse_subnet(item, &net) ? in_subnet(ip, &net) : strcmp(item.text, interface) == 0)
            return true;
    return false;
}

/* Returns false unless it is an IP address that is up, and needs no interface to be named. */
static bool subnet_of(const struct ifaddrs *at, opal_subnet *net)
{
    if (!(at->ifa_flags & IFF_UP) || !at->ifa_addr || !at->ifa_netmask ||
        (at->ifa_addr->sa_family != AF_INET && at->ifa_addr->sa_family != AF_INET6))
        return false;
    *net = (opal_subnet){.ip = opal_ip_of(at->ifa_addr), .bits = IPV6_BITS};
    struct in6_addr mask = opal_ip_of(at->ifa_netmask);
    while (net->bits > 0 && !(mask.s6_addr[(net->bits - 1) / 8] & 0x80 >> (net->bits - 1) % 8))
        net->bits--;
    return !IN6_IS_ADDR_LINKLOCAL(&net->ip);
}

opal_verdict opal_interfaces_read(opal_interfaces *interfaces)
{
    *interfaces =
        (opal_interfaces){.loopback = opal_ip_mapped(&(in_addr_t){htonl(INADDR_LOOPBACK)})};
    opal_verdict verdict = check_list("transport_tcp_if_include", include);
    if (verdict.ok)
        verdict = check_list("transport_tcp_if_exclude", exclude);
    struct ifaddrs *all;
    if (!verdict.ok || getifaddrs(&all) != 0)
        return verdict;
    bool has_loopback = false;
    opal_subnet net;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        if (!subnet_of(at, &net))
            continue;
        bool allowed = !covers(exclude, at->ifa_name, net.ip) &&
                       (!*include || covers(include, at->ifa_name, net.ip));
        if (opal_ip_scope(net.ip) == OPAL_SCOPE_NETWORK) {
            interfaces->narrowed |= !allowed;
            if (allowed && interfaces->count < (int)OPAL_LENGTH(interfaces->subnets))
                interfaces->subnets[interfaces->count++] = net;
        } else if (allowed && !has_loopback) {
            interfaces->loopback = net.ip;
            has_loopback = true;
        }
    }
    freeifaddrs(all);
    if (*include && !has_loopback && interfaces->count == 0)
        return opal_unavailable("transport_tcp_if_include is \"%s\", which leaves no address of an "
                                "interface that is up",
                                include);
    return verdict;
}

opal_proximity opal_ip_proximity(struct in6_addr ip)
{
    static opal_interfaces ours;
    if (opal_ip_scope(ip) == OPAL_SCOPE_LOOPBACK)
        return OPAL_ALSO_OURS;
    if (ours.count == 0)
        opal_interfaces_read(&ours);
    opal_proximity proximity = OPAL_ELSEWHERE;
    for (int i = 0; i < ours.count; i++) {
        if (IN6_ARE_ADDR_EQUAL(&ip, &ours.subnets[i].ip))
            return OPAL_ALSO_OURS;
        if (in_subnet(ip, &ours.subnets[i]))
            proximity = OPAL_SAME_SUBNET;
    }
    return proximity;
}

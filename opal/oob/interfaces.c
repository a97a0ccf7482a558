/* Reads the user's lists of interfaces, addresses and subnets. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/oob/network.h"

typedef struct list_item {
    char text[64];
} list_item;

typedef struct subnet {
    int family, bits;
    struct in6_addr ip; /* or an IPv4 address at its start */
} subnet;

static bool next_item(const char **list, list_item *item)
{
    *list += strspn(*list, ", \t");
    size_t length = strcspn(*list, ", \t");
    snprintf(item->text, sizeof item->text, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

/* Reads ADDRESS or ADDRESS/BITS. */
static bool parse_subnet(list_item item, subnet *net)
{
    char *slash = strchr(item.text, '/'), *end;
    if (slash)
        *slash = '\0';
    *net = strchr(item.text, ':') ? (subnet){AF_INET6, 128} : (subnet){AF_INET, 32};
    if (inet_pton(net->family, item.text, &net->ip) != 1)
        return false;
    if (!slash)
        return true;
    long bits = strtol(slash + 1, &end, 10);
    if (end == slash + 1 || *end || bits < 0 || bits > net->bits)
        return false;
    net->bits = (int)bits;
    return true;
}

static bool in_subnet(const struct sockaddr *address, const subnet *net)
{
    struct in6_addr ip = opal_ip_of(address);
    const uint8_t *bytes = ip.s6_addr + (net->family == AF_INET ? OPAL_IPV4_AT : 0);
    int whole = net->bits / 8, rest = net->bits % 8;
    return address->sa_family == net->family && memcmp(bytes, &net->ip, whole) == 0 &&
           (!rest || (bytes[whole] ^ net->ip.s6_addr[whole]) >> (8 - rest) == 0);
}

opal_verdict opal_interfaces_check(const char *name, const char *list)
{
    subnet net;
    for (list_item item; next_item(&list, &item);)
        if (strchr(item.text, '/') && !parse_subnet(item, &net))
            return opal_unavailable("%s holds \"%s\", which is not a subnet such as 10.1.0.0/16 or "
                                    "fd00::/64",
                                    name, item.text);
    return opal_available();
}

bool opal_interfaces_cover(const char *list, const struct ifaddrs *interface)
{
    subnet net;
    for (list_item item; next_item(&list, &item);)
        if (parse_subnet(item, &net) ? in_subnet(interface->ifa_addr, &net)
                                     : strcmp(item.text, interface->ifa_name) == 0)
            return true;
    return false;
}

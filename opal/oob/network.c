/* Keep-alive settings, signatures and lists of interfaces for TCP connections. */
#include "opal/oob/network.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "opal/param/param.h"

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
    /* Retries grow rare, so the answer to the latest may still be on its way. */
    bool unanswered = info.tcpi_probes >= UNANSWERED_PROBES ||
                      (info.tcpi_retransmits > 0 && info.tcpi_last_data_sent >= MS_PER_SECOND &&
                       info.tcpi_last_data_sent < info.tcpi_last_ack_recv);
    return unanswered && OPAL_MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) >=
                             opal_network_timeout * MS_PER_SECOND;
}

int opal_most_strangers(void)
{
    struct rlimit limit = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)OPAL_MIN(limit.rlim_cur / 8 + 1, 128);
}

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int rounds)
{
    for (; rounds > 0; rounds--) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

uint64_t opal_sign(const uint64_t key[2], const void *data, size_t bytes)
{
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575U, key[1] ^ 0x646f72616e646f6dU,
                     key[0] ^ 0x6c7967656e657261U, key[1] ^ 0x7465646279746573U};
    for (size_t at = 0; at <= bytes; at += sizeof(uint64_t)) {
        uint64_t word = (uint64_t)bytes << 56;
        if (at < bytes)
            memcpy(&word, (const char *)data + at, sizeof word);
        v[3] ^= word;
        sip_rounds(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xff;
    sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* Addresses and lists of interfaces */

typedef struct list_item {
    char text[64];
} list_item;

typedef struct subnet {
    int family, bits;
    struct in6_addr ip; /* or an IPv4 address at its start */
} subnet;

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

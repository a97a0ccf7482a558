/* What all TCP connections share: socket options, signatures, and the choice of interfaces. */
#ifndef OPAL_OOB_NETWORK_H
#define OPAL_OOB_NETWORK_H

#include "opal/oob/listener.h"

/* socket.c */

/* The parameters network_timeout and transport_tcp_timeout, in seconds. */
extern OPAL_API int64_t opal_network_timeout, opal_handshake_timeout;

/* A socket that does not block and is closed on exec, or -1. Raises the descriptor limit if needed.
 */
int opal_socket(int family, int type);

/* For a connection to this IP. When idle, it fails once the other host has been silent for
 * network_timeout. The other kernel answers for its process, so one that computes or is stopped is
 * never taken for lost. */
void opal_socket_configure(int fd, struct in6_addr ip);

/* The same test for a connection that has bytes to send, which the kernel would retry for a quarter
 * of an hour. */
OPAL_API bool opal_socket_is_silent(int fd);

/* Has the kernel end a connection whose bytes wait this long (0: no limit), even if its reader is
 * only busy. */
void opal_socket_limit_unacknowledged(int fd, int64_t seconds);

/* A bufferevent that reads exactly `bytes` before it calls back. Releasing returns the socket. */
struct bufferevent *opal_stream_new(struct event_base *base, int fd, size_t bytes);
int opal_stream_release(struct bufferevent *stream);

/* signature.c */

/* SipHash-2-4 (Aumasson and Bernstein, 2012), of a multiple of 8 bytes. */
OPAL_API uint64_t opal_sign(const uint64_t key[2], const void *data, size_t bytes);

/* ip.c: IPv4 addresses are mapped into IPv6. */

typedef union opal_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6; /* the ports of both families lie at one offset */
} opal_sockaddr;

typedef struct opal_ip_text {
    char text[64];
} opal_ip_text;

struct in6_addr opal_ip_mapped(const void *ipv4);
struct in6_addr opal_ip_of(const struct sockaddr *address);
socklen_t opal_ip_to_sockaddr(struct in6_addr ip, uint16_t port, opal_sockaddr *out);
OPAL_API int opal_ip_scope(struct in6_addr ip);
OPAL_API opal_ip_text opal_ip_describe(struct in6_addr ip, uint16_t port);

/* interfaces.c */

typedef struct opal_subnet {
    struct in6_addr ip;
    int bits;
} opal_subnet;

typedef struct opal_interfaces {
    struct in6_addr loopback;
    bool narrowed; /* the lists leave some out */
    int count;
    opal_subnet subnets[32];
} opal_interfaces;

/* The addresses of this host that transport_tcp_if_include and _if_exclude allow. */
OPAL_API opal_verdict opal_interfaces_read(opal_interfaces *interfaces);

/* How likely another host's IP is to lead there, the likeliest first. One that we have too, such as
 * a container bridge's, leads to ourselves. */
typedef enum opal_proximity {
    OPAL_SAME_SUBNET,
    OPAL_ELSEWHERE,
    OPAL_ALSO_OURS,
    OPAL_PROXIMITIES
} opal_proximity;

opal_proximity opal_ip_proximity(struct in6_addr ip);

#endif

/* What all TCP connections between hosts share: how a lost host is noticed, signatures, and the
 * choice of interfaces. */
#ifndef OPAL_OOB_NETWORK_H
#define OPAL_OOB_NETWORK_H

#include <ifaddrs.h>
#include <netinet/in.h>

#include "opal/param/param.h"

/* keepalive.c */

/* The parameter network_timeout, in seconds. */
extern OPAL_API int64_t opal_network_timeout;

/* Makes an idle connection fail once the other host has been silent for that long. The other
 * kernel answers for its process, so one that computes or is stopped is never taken for lost. */
OPAL_API void opal_socket_keep_alive(int fd);

/* The same test for a connection that has bytes to send, which the kernel would retry for a quarter
 * of an hour. TCP_USER_TIMEOUT cannot serve: it also ends a connection whose reader is only busy.
 */
OPAL_API bool opal_socket_is_silent(int fd);

/* listener.c */

/* How many unauthenticated connections a listener keeps. The limit leaves nearly all descriptors to
 * the program and its peers. */
OPAL_API int opal_most_strangers(void);

/* signature.c */

/* SipHash-2-4 (Aumasson and Bernstein, 2012), of a multiple of 8 bytes. */
OPAL_API uint64_t opal_sign(const uint64_t key[2], const void *data, size_t bytes);

/* ip.c */

/* IPv4 addresses are mapped into IPv6, where they start at this byte. */
enum { OPAL_IPV4_AT = 12 };
OPAL_API struct in6_addr opal_ip_mapped(const void *ipv4);
struct in6_addr opal_ip_of(const struct sockaddr *address);

/* The socket address of either family. Returns its length. */
OPAL_API socklen_t opal_ip_to_sockaddr(struct in6_addr ip, uint16_t port,
                                       struct sockaddr_storage *out);

/* interfaces.c */

/* For a list of interfaces, addresses and subnets in the parameter `name`. */
OPAL_API opal_verdict opal_interfaces_check(const char *name, const char *list);

/* Whether such a list covers this IP address of an interface. */
OPAL_API bool opal_interfaces_cover(const char *list, const struct ifaddrs *interface);

#endif

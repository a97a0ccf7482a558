/* A TCP listener that accepts only those who know its secret. It runs on any libevent base, and
 * needs neither MPI nor the lock. Every connection between hosts starts with its handshake:
 *
 *     dialer                listener
 *     request   -->         signed with the secret, which itself never travels
 *               <-- answer  signed too, so that no data goes to another program at that address
 *
 * Nothing else is read before the request has been checked. The listener obeys the interface lists
 * and tcp_port_range. A rank has one listener, which opal/oob/service.h shares out. */
#ifndef OPAL_OOB_LISTENER_H
#define OPAL_OOB_LISTENER_H

#include <netinet/in.h>

#include "opal/param/param.h"

struct event_base;

/* All that a dialer needs. Keep it from other users, as it holds the secret. It is small enough for
 * the name of an MPI port. A zeroed one means that there is no listener. */
typedef struct opal_listener_address {
    uint64_t secret[2];
    uint16_t port;
    uint8_t ipv4_count, ipv6_count;
    uint8_t ips[68]; /* the IPv4 addresses, then the IPv6 ones */
} opal_listener_address;

/* Stores one IP address of an unchecked listener address, with IPv4 mapped into IPv6. Returns false
 * after the last. */
OPAL_API bool opal_listener_ip(const opal_listener_address *address, int index,
                               struct in6_addr *ip);

/* The bits of a scope: which addresses to listen at, or to dial. */
enum { OPAL_SCOPE_LOOPBACK = 1, OPAL_SCOPE_NETWORK = 2 };

/* Numbers are in the host's byte order. A host with another order fails the handshake. */
typedef struct opal_request {
    uint64_t service, arguments[4]; /* the user's */
    uint64_t nonce;
    struct in6_addr dialled; /* so that another listener cannot forward the request */
    uint64_t signature;
} opal_request;

/* A connection whose request was genuine. Its socket does not block and is closed on exec. It has
 * TCP_NODELAY, and keepalive probes if it leaves the host. */
typedef struct opal_incoming {
    int fd;
    opal_request request;
    uint64_t secret[2];
} opal_incoming;

/* Takes over the socket, and now or later welcomes, refuses or simply closes it. It must not free
 * the listener. A dialer that is kept waiting tries further addresses, and keeps only the first
 * connection that is welcomed. So welcome one copy of a request, and close the others. */
typedef void opal_incoming_fn(void *context, const opal_incoming *incoming);

/* Completes the handshake. */
OPAL_API void opal_incoming_welcome(const opal_incoming *incoming);

/* Tells the dialer that the service is closed, and closes the socket. */
OPAL_API void opal_incoming_refuse(const opal_incoming *incoming);

typedef struct opal_listener opal_listener;

/* It listens nowhere yet. */
OPAL_API opal_listener *opal_listener_new(struct event_base *base, opal_incoming_fn *accepted,
                                          void *context);

/* Listens in this scope too. Earlier addresses stay valid. A host with no network is no error. */
OPAL_API opal_verdict opal_listener_listen(opal_listener *listener, int scope);
OPAL_API opal_listener_address opal_listener_get_address(const opal_listener *listener);

/* Refuses the connections that it has not handed over. Takes NULL too. */
OPAL_API void opal_listener_free(opal_listener *listener);

/* For a forked child that does not exec: closes the listening sockets, and frees nothing. */
void opal_listener_close_in_child(const opal_listener *listener);

/* The rest is for dialer.c. */

uint64_t opal_request_signature(const opal_request *request, const uint64_t secret[2]);

/* The answer that welcomes this request, or the refusal if it is NULL. */
uint64_t opal_answer(const opal_request *request, const uint64_t secret[2]);

#endif

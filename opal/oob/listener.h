/* The out-of-band listener: one TCP port on which a process accepts connections from other hosts.
 * It is open only while a subject is open. A subject is a number that names one use of the
 * listener, such as an MPI port. Callers hold the lock.
 *
 * A connection (opal/oob/connection.h) starts with a handshake, and the listener answers if that is
 * signed with its secret:
 *
 *     handshake -->
 *               <-- welcome, so that no message goes to another program at the same address
 *     message   --> and one more byte, so that an empty message is noticed too;
 *                   a heartbeat connection sends nothing
 *               <-- OPAL_LISTENER_BYE, once the message is in the mailbox or the subject of
 *                   the heartbeat connection closes */
#ifndef OPAL_OOB_LISTENER_H
#define OPAL_OOB_LISTENER_H

#include <netinet/in.h>

#include "opal/oob/oob.h"

/* A listener's address. It is small enough for the name of an MPI port. A zeroed one means that
 * there is no listener. */
typedef struct opal_listener {
    uint64_t secret[2];
    uint16_t port;
    uint8_t ipv4_count, ipv6_count;
    uint8_t ips[68]; /* the IPv4 addresses, then the IPv6 ones */
} opal_listener;

/* Subjects that are not hashes or secrets. */
enum { OPAL_LISTENER_UNTIL_EXIT = 1, OPAL_LISTENER_TRANSPORTS };

/* Opens a subject, and returns the listener's address, which is zeroed if there is no network. */
OPAL_API opal_listener opal_listener_open(uint64_t subject);

/* Ends the subject's heartbeat connections in order. Does nothing if it is not open. */
OPAL_API void opal_listener_close(uint64_t subject);

/* Stores one IP address of a listener, which may be unchecked, with IPv4 mapped into IPv6. Returns
 * false after the last. */
bool opal_listener_ip(const opal_listener *listener, int index, struct in6_addr *ip);

/* The rest is for connection.c. Numbers are in the host's byte order. */

#define OPAL_LISTENER_BYE UINT64_C(0x6579426564706f53)
#define OPAL_LISTENER_HEARTBEAT UINT64_MAX

typedef struct opal_handshake {
    uint64_t key;   /* the message's key, or the heartbeat connection's subject */
    uint64_t bytes; /* of the message, or OPAL_LISTENER_HEARTBEAT */
    uint64_t nonce;
    opal_address from;
    struct in6_addr dialled; /* so that another listener cannot forward the handshake */
    uint64_t signature;
} opal_handshake;

uint64_t opal_handshake_signature(const opal_handshake *handshake, const opal_listener *listener);
uint64_t opal_handshake_welcome(const opal_handshake *handshake, const opal_listener *listener);

#endif

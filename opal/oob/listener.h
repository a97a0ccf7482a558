/* The door: the contact point's side towards other hosts, one TCP port. It is
 * open only while a subject needs it. Callers hold the lock.
 *
 * A courier (opal/oob/connection.h) knocks, and the door answers if the knock is signed with its
 * secret:
 *
 *     knock  -->
 *            <-- welcome, so that no letter goes to another program at the same address
 *     letter -->  and one more byte, so that an empty one shows too; nothing on a tether
 *            <-- OPAL_LISTENER_BYE, once the letter is in the mailbox or the tether's subject
 * closes */
#ifndef OPAL_OOB_LISTENER_H
#define OPAL_OOB_LISTENER_H

#include <netinet/in.h>

#include "opal/oob/oob.h"

/* Where a door is. It is small enough for the name of an MPI port. A zeroed one is no door. */
typedef struct opal_listener {
    uint64_t secret[2];
    uint16_t port;
    uint8_t ipv4_count, ipv6_count;
    uint8_t ips[68]; /* in that order */
} opal_listener;

/* Subjects that are not hashes or secrets. */
enum { OPAL_LISTENER_UNTIL_EXIT = 1, OPAL_LISTENER_TRANSPORTS };

/* Opens a subject, and returns where the door is: nowhere if this host has no network. */
OPAL_API opal_listener opal_listener_open(uint64_t subject);

/* Releases the subject's tethers. Does nothing if it is not open. */
OPAL_API void opal_listener_close(uint64_t subject);

/* An address of an unchecked door, with IPv4 mapped into IPv6. Returns false after the last. */
bool opal_listener_ip(const opal_listener *listener, int index, struct in6_addr *ip);

/* The rest is for couriers. Numbers are in the host's byte order. */

#define OPAL_LISTENER_BYE UINT64_C(0x6579426564706f53)
#define OPAL_LISTENER_HEARTBEAT UINT64_MAX

typedef struct opal_handshake {
    uint64_t key;   /* the letter's, or the tether's subject */
    uint64_t bytes; /* of the letter, or OPAL_LISTENER_HEARTBEAT */
    uint64_t nonce;
    opal_address from;
    struct in6_addr dialled; /* so that whoever else listens cannot pass the knock on */
    uint64_t signature;
} opal_handshake;

uint64_t opal_handshake_signature(const opal_handshake *handshake, const opal_listener *listener);
uint64_t opal_handshake_welcome(const opal_handshake *handshake, const opal_listener *listener);

#endif

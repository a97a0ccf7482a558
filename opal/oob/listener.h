/* The door: the contact point's side towards other hosts, one TCP port. It is
 * open only while a subject needs it. Callers hold the lock.
 *
 * A courier (opal/oob/connection.h) knocks, and the door answers if the knock is signed with its
 * secret:
 *
 *     knock  -->
 *            <-- welcome, so that no letter goes to another program at the same address
 *     letter -->  and one more byte, so that an empty one shows too; nothing on a tether
 *            <-- OPAL_DOOR_BYE, once the letter is in the mailbox or the tether's subject closes */
#ifndef OPAL_DOOR_H
#define OPAL_DOOR_H

#include <netinet/in.h>

#include "opal/oob/oob.h"

/* Where a door is. It is small enough for the name of an MPI port. A zeroed one is no door. */
typedef struct opal_door {
    uint64_t secret[2];
    uint16_t port;
    uint8_t ipv4_count, ipv6_count;
    uint8_t ips[68]; /* in that order */
} opal_door;

/* Subjects that are not hashes or secrets. */
enum { OPAL_DOOR_UNTIL_EXIT = 1, OPAL_DOOR_TRANSPORTS };

/* Opens a subject, and returns where the door is: nowhere if this host has no network. */
OPAL_API opal_door opal_door_open(uint64_t subject);

/* Releases the subject's tethers. Does nothing if it is not open. */
OPAL_API void opal_door_close(uint64_t subject);

/* An address of an unchecked door, with IPv4 mapped into IPv6. Returns false after the last. */
bool opal_door_ip(const opal_door *door, int index, struct in6_addr *ip);

/* The rest is for couriers. Numbers are in the host's byte order. */

#define OPAL_DOOR_BYE UINT64_C(0x6579426564706f53)
#define OPAL_DOOR_TETHER UINT64_MAX

typedef struct opal_knock {
    uint64_t key;   /* the letter's, or the tether's subject */
    uint64_t bytes; /* of the letter, or OPAL_DOOR_TETHER */
    uint64_t nonce;
    opal_address from;
    struct in6_addr dialled; /* so that whoever else listens cannot pass the knock on */
    uint64_t signature;
} opal_knock;

uint64_t opal_knock_signature(const opal_knock *knock, const opal_door *door);
uint64_t opal_knock_welcome(const opal_knock *knock, const opal_door *door);

#endif

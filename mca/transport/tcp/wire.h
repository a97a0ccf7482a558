/* The wire formats: the entry in an endpoint address, the two greetings that open a connection, and
 * the frames that follow. Numbers are in the host's byte order, and the magic number rejects a peer
 * with another. */
#ifndef MCA_TRANSPORT_TCP_WIRE_H
#define MCA_TRANSPORT_TCP_WIRE_H

#include "opal/peer/peer.h"

enum {
    TCP_MOST_ENDPOINTS = 16,
    TCP_FRAGMENT = 64 * OPAL_KIB,
    TCP_PACKET = TCP_FRAGMENT + 256,
};

typedef struct tcp_endpoint {
    uint8_t version; /* of IP: 4 or 6 */
    uint8_t prefix;  /* the bits of its subnet */
    uint16_t port;
    uint8_t ip[16];
} tcp_endpoint;

typedef struct tcp_secret {
    uint64_t words[2];
} tcp_secret;

typedef struct tcp_address {
    tcp_secret secret;
    uint64_t instance; /* differs each time that a process opens the transport */
    uint32_t endpoint_count;
    tcp_endpoint endpoints[TCP_MOST_ENDPOINTS];
} tcp_address;

_Static_assert(sizeof(tcp_address) <= OPAL_TRANSPORT_ADDRESS_MAX, "it fits in an endpoint address");

size_t tcp_address_bytes(const tcp_address *address);
bool tcp_address_read(tcp_address *address, const void *unchecked, size_t bytes);

/* The caller sends a hello, and the listener answers with the same fields as a welcome. Each signs
 * with the listener's secret, which itself never travels. */
typedef enum tcp_greeting_kind { TCP_HELLO = 1, TCP_WELCOME } tcp_greeting_kind;

typedef struct tcp_greeting {
    uint64_t magic;
    uint16_t kind;
    uint16_t crossed;     /* in a welcome: the listener has made a call of its own to the caller */
    tcp_endpoint dialled; /* so that another listener cannot forward the hello */
    opal_name caller, listener;
    uint64_t instance; /* the caller's */
    uint64_t call;     /* greater in each call that a process makes */
    uint64_t signature;
} tcp_greeting;

void tcp_greeting_sign(tcp_greeting *greeting, tcp_greeting_kind kind, const tcp_secret *secret);
bool tcp_is_hello(const tcp_greeting *unchecked, opal_name self, const tcp_endpoint *at,
                  const tcp_secret *secret);
bool tcp_is_welcome(const tcp_greeting *unchecked, const tcp_greeting *hello,
                    const tcp_secret *secret);

typedef enum tcp_frame_kind {
    TCP_FRAME_PACKET = 1,
    /* The others hold a tcp_control. */
    TCP_FRAME_READ,    /* asks for the first `bytes` of the region `id` */
    TCP_FRAME_DATA,    /* answers it; the bytes follow the frame, with no padding */
    TCP_FRAME_REFUSAL, /* answers it otherwise */
    TCP_FRAME_AFTER,   /* read no further until the connection of call `id` has ended */
    TCP_FRAME_GOODBYE, /* the orderly end */
} tcp_frame_kind;

/* Followed by its payload, which is padded to 8 bytes. */
typedef struct tcp_frame {
    uint16_t kind;
    uint16_t in_burst; /* the sender's kernel holds more back until this is acknowledged */
    uint32_t bytes;
} tcp_frame;

typedef struct tcp_control {
    uint64_t id, bytes;
} tcp_control;

static inline size_t tcp_frame_bytes(size_t payload)
{
    return sizeof(tcp_frame) + ((payload + 7) & ~(size_t)7);
}

static inline bool tcp_is_frame(const tcp_frame *unchecked)
{
    if (unchecked->kind == TCP_FRAME_PACKET)
        return unchecked->bytes <= TCP_PACKET;
    return unchecked->kind > TCP_FRAME_PACKET && unchecked->kind <= TCP_FRAME_GOODBYE &&
           unchecked->bytes == sizeof(tcp_control);
}

#endif

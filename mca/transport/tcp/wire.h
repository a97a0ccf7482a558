/* The wire formats: the entry in an endpoint address, the request that opens a connection, and the
 * frames that follow. Numbers are in the host's byte order. */
#ifndef MCA_TRANSPORT_TCP_WIRE_H
#define MCA_TRANSPORT_TCP_WIRE_H

#include "opal/peer/peer.h"

enum {
    TCP_FRAGMENT = 48 * OPAL_KIB, /* with its headers, it fits one of the kernel's 64 KiB buffers */
    TCP_PACKET = TCP_FRAGMENT + 256,
};

typedef struct tcp_address {
    uint64_t instance; /* the service; it differs each time that a process opens the transport */
    opal_listener_address listener;
} tcp_address;

/* The arguments of a request (opal/oob/listener.h), which describe the dialer. The serial number is
 * greater each time that a process dials. */
enum { TCP_REQUEST_JOB, TCP_REQUEST_RANK, TCP_REQUEST_INSTANCE, TCP_REQUEST_SERIAL };

typedef enum tcp_frame_kind {
    TCP_FRAME_PACKET = 1,
    /* The others hold a tcp_control. */
    TCP_FRAME_READ,    /* asks for the first `bytes` of the region `id` */
    TCP_FRAME_DATA,    /* the next `bytes` of the answer, which follow with no padding */
    TCP_FRAME_REFUSAL, /* answers it otherwise */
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

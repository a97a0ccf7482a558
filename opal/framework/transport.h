/* The transport framework: reliable packets, in order for each peer, and optional direct reads
 * and one-sided operations (opal/framework/rdma.h).
 *
 * A transport moves bytes and matches nothing. It finds incoming packets with a poller
 * (opal/progress/wait.h) or watches (opal/progress/event.h) that it sets up in open, and hands each
 * to opal_peer_events.deliver, which may send. Packets can come from a process that we have not
 * been introduced to yet. Every operation runs under the lock and returns without waiting for a
 * peer. While one that does not share memory is open, the progress thread may be the caller. */
#ifndef OPAL_FRAMEWORK_TRANSPORT_H
#define OPAL_FRAMEWORK_TRANSPORT_H

#include "opal/framework/rdma.h"
#include "opal/progress/wait.h"
#include "opal/registry/registry.h"

enum {
    OPAL_TRANSPORT_ADDRESS_MAX = 3072, /* a UCX worker on a host with many adapters */
    OPAL_PACKET_MIN = 4096 + 128,      /* every link takes packets of this size */
    OPAL_CLAIM_WORDS = 1024,
};

/* Names memory that a peer may read. Only the transport knows what the words mean. */
typedef struct opal_region {
    uint64_t words[2];
} opal_region;

/* A read in flight. `done` is called once, perhaps before read() returns. If it reports failure,
 * the core moves the same bytes in packets. */
typedef struct opal_read {
    void *into;
    size_t bytes;
    opal_region region;
    void (*done)(struct opal_read *read, bool ok);
    opal_list link;                   /* the transport's */
    const opal_device_buffer *device; /* holds `into`, or NULL; valid until read() returns */
} opal_read;

/* Sizes that suit a link, in bytes of payload. */
typedef struct opal_link_limits {
    size_t packet;   /* the most that reserve() takes, headers included */
    size_t fragment; /* pieces of an eager message, small enough to overlap the two copies */
    size_t eager;    /* longer messages use the rendezvous protocol */
} opal_link_limits;

typedef struct opal_transport_ops {
    bool shares_memory; /* and so reaches this host only */

    /* Optional. Writes what peers need in order to connect, and returns its size. */
    size_t (*address)(void *out);

    /* Optional. Names the kind of network. A pair uses the transport only if both name the same. */
    uint64_t (*network)(void);

    /* Optional. opal_process.spans_hosts has become true since the transport was opened. */
    void (*widen)(void);

    /* Sets peer->link, for sending, from the unchecked entry in the peer's endpoint address. */
    opal_verdict (*connect)(opal_peer *peer, const void *address, size_t bytes);
    void (*limits)(const opal_peer *peer, opal_link_limits *limits);

    /* Frees peer->link, after the peer has closed its transports. Its reads fail. */
    void (*disconnect)(opal_peer *peer);

    /* Frees all else that refers to a peer that is about to be freed, whatever its transport. */
    void (*forget)(opal_peer *peer);

    /* Returns room for one packet, aligned to 8, or NULL for "try again", in which case a sleep in
     * opal_wait() ends when there may be room. commit() follows with the same size and sends it. */
    void *(*reserve)(opal_peer *peer, size_t bytes);
    void (*commit)(opal_peer *peer, size_t bytes);

    /* Optional. Whether a message beyond the eager limit should be sent eagerly too, because the
     * link has room for all of it now. */
    bool (*has_room)(opal_peer *peer, size_t bytes);

    /* Optional. Whether all that was committed would arrive even if this process ended now. */
    bool (*idle)(void);

    /* Optional, all or none. register_region() lets the peer read a range until
     * deregister_region(), or returns false to decline. */
    bool (*register_region)(opal_peer *peer, const void *start, size_t bytes, opal_region *region);
    void (*deregister_region)(opal_peer *peer, const opal_region *region);
    void (*read)(opal_peer *peer, opal_read *read);

    /* Optional. Delivers what a failed peer sent before its end, whatever its transport. It comes
     * before disconnect(), and may wait a moment for bytes that are on their way. */
    void (*drain)(opal_peer *peer);

    /* Optional. Each receiver has OPAL_CLAIM_WORDS words, zero at first, that all its senders can
     * reach. Returns those for our packets to the peer if `ours`, or else those for the packets
     * that we receive. NULL means "try again", as from reserve(). */
    _Atomic uint64_t *(*claim_words)(opal_peer *peer, bool ours);

    /* Optional. The same as reserve(), for a caller that holds the lock in shared mode, as it then
     * does for commit(). One thread at a time sends to a peer, while others send to other peers and
     * run poll_shared(). It may return NULL for any reason, and then reserve() is tried. */
    void *(*reserve_shared)(opal_peer *peer, size_t bytes);

    /* Optional. Like register_region(), for device memory. Only a transport that has it is asked to
     * read into device memory. Both may decline, and the core then stages the data. */
    bool (*register_device_region)(opal_peer *peer, const void *start, size_t bytes,
                                   const opal_device_buffer *device, opal_region *region);

    /* Optional. One-sided operations. */
    const opal_rdma_ops *rdma;

    /* Optional. For --explain: whole lines on the adapters in use, which the caller frees. */
    char *(*explain)(void);
} opal_transport_ops;

#endif

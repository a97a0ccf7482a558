/* The code that the transports ofi, ucx and verbs share, and the driver that each must provide.
 *
 * A driver sends frames reliably, in any order, and may read a peer's memory. This folder builds a
 * transport on that, and is compiled into each of the three plugins. Callers hold the lock. */
#ifndef MCA_COMMON_FABRIC_FABRIC_H
#define MCA_COMMON_FABRIC_FABRIC_H

#include "opal/peer/peer.h"
#include "opal/util/map.h"

enum {
    FABRIC_FRAME_MAX = 16 * OPAL_KIB,
    FABRIC_FRAME_MIN = OPAL_PACKET_MIN + 64,
    FABRIC_ADDRESS_MAX = OPAL_TRANSPORT_ADDRESS_MAX - 24, /* for a fabric_identity */
    FABRIC_LINK_DEPTH = 32,    /* sends and reads in flight on one link */
    FABRIC_TOTAL_DEPTH = 1024, /* on all links; an idle link may always post one */
};

/* The state for one instance of a peer's transport, from its opening to its close. So it may
 * outlive the opal_peer, or exist before it. A driver uses only the first group of fields. */
typedef struct fabric_link {
    void *end;     /* the driver's */
    void *address; /* the peer's fabric_self.address, unchecked; set before connect() */
    size_t address_bytes;
    bool heard; /* a frame has come from it */
    int holds;  /* operations in flight; release() waits for them */

    uint64_t instance; /* a random name for the peer's instance */
    opal_name name;
    opal_contact contact;
    opal_peer *peer;             /* or NULL */
    struct fabric_link *sibling; /* the next of the same peer */
    enum { FABRIC_ALIVE, FABRIC_BROKEN, FABRIC_LOST, FABRIC_GONE } state;
    opal_list in_all, in_deferred_work;

    uint32_t frames_sent, frames_received;
    opal_list queue,
        out_of_order; /* of fabric_copy: waiting for the driver; arrived ahead of their turn */
    int in_flight;
    bool flowing; /* a frame has left */
    bool greeted; /* we have said hello */

    /* The address may lead to another program. So packets wait until the welcome that arrived
     * equals the one computed from the peer's endpoint address. Each is 0 until it is known. */
    uint64_t welcome, expected_welcome;
    bool proved;

    opal_map registered, remote_regions; /* regions of ours and of the peer's, by id */
    opal_list reads, waiting_reads;

    uint64_t packets_sent, packets_received, packets_confirmed;
    bool asked, told; /* since our last packet: we sent FABRIC_ASK; it confirmed all */
    bool parting;     /* we have said that we may close */
    bool excused;     /* the peer has said that it may close */

    bool moved; /* it made progress since the watchdog's last round */
    bool pinged;
    opal_connection *ping; /* the latest, if it went to another host */
    int still_rounds, answers;
    char *trouble;
} fabric_link;

/* A send, a receive or a read. */
typedef struct fabric_op {
    void *scratch[8]; /* the driver's; first, and as large as libfabric's context */
    opal_list item;   /* the driver's while it is posted */
    enum { FABRIC_SEND, FABRIC_RECEIVE, FABRIC_READ } kind;
    fabric_link *link;
    char *data;
    size_t bytes;
    void *pin;  /* covers the data */
    int status; /* the driver's, for an outcome that it reports later */
} fabric_op;

/* What a peer needs to read pinned memory. Only the bytes in use travel. */
typedef struct fabric_key {
    uint64_t address, bytes;
    unsigned char data[496];
} fabric_key;

typedef enum fabric_access { FABRIC_FOR_FRAMES, FABRIC_FOR_READER, FABRIC_FOR_PEER } fabric_access;

typedef enum fabric_outcome {
    FABRIC_DONE,
    FABRIC_POSTED, /* fabric_complete() follows, from poll() */
    FABRIC_BUSY,   /* try again */
    FABRIC_FAILED, /* a send, after fabric_break() */
} fabric_outcome;

typedef struct fabric_driver {
    const char *name;
    uint64_t subject; /* the key of its out-of-band messages */

    void (*connect)(fabric_link *link); /* sets link->end, or breaks the link */
    void (*cut)(fabric_link *link);     /* optional: makes its operations end soon */
    void (*release)(fabric_link *link); /* frees link->end */
    void (*take_oob)(fabric_link *link, const void *data, size_t bytes); /* optional; unchecked */

    /* Registers memory. A user's buffer stays registered for one transfer only. Nothing is cached,
     * so nothing goes stale when the user unmaps a buffer. A pin may be NULL. */
    bool (*pin)(void *start, size_t bytes, fabric_access access, void **pin);
    void (*unpin)(void *pin);
    bool (*key)(void *pin, const void *start, fabric_key *key);

    fabric_outcome (*send)(fabric_op *op);
    fabric_outcome (*read)(fabric_op *op, const fabric_key *key, uint64_t offset);

    int (*poll)(void); /* returns how many things happened */
    bool (*arm)(void); /* whether wait_fd will now turn readable when there is more */
} fabric_driver;

/* Each plugin defines it. */
extern const fabric_driver fabric;

/* What the driver found. It fills this in as it opens. */
typedef struct fabric_endpoint {
    _Alignas(8) unsigned char address[FABRIC_ADDRESS_MAX];
    size_t address_bytes;
    uint64_t network;    /* only endpoints with equal values can communicate */
    size_t frame_bytes;  /* from FABRIC_FRAME_MIN to FABRIC_FRAME_MAX */
    size_t longest_read; /* 0: it cannot read */
    bool device_reads;   /* the device reads without the peer's library, and cut() stops it */
    bool one_dials;      /* the library may lose a connection that both ends open at once */
    int wait_fd;         /* or -1 */
} fabric_endpoint;

extern fabric_endpoint fabric_self;
extern const opal_transport_ops fabric_ops;

extern int64_t fabric_eager_limit, fabric_timeout;

#define FABRIC_PARAMS(name)                                                                        \
    {"transport_" name "_eager_limit",                                                             \
     OPAL_PARAM_SIZE,                                                                              \
     &fabric_eager_limit,                                                                          \
     "64K",                                                                                        \
     .max = OPAL_MIB,                                                                              \
     .level = 4,                                                                                   \
     .help = "The longest message that leaves before its receive is posted. A longer one is "      \
             "registered, and read by its receiver"},                                              \
    {                                                                                              \
        "transport_" name "_timeout", OPAL_PARAM_INT, &fabric_timeout, "30",                       \
            .min = 1, .max = 86400, .unit = "seconds", .level = 3,                                 \
            .help = "How long nothing may get through to a rank that is running"                   \
    }

/* Unpins what is left, once the endpoint is closed. It is safe after an opening that failed. */
void fabric_free(void);

/* For poll(). The frame is unchecked, aligned to 8, and valid during the call. */
void fabric_receive(const void *frame, size_t bytes);
void fabric_complete(fabric_op *op, bool ok);

/* Notes that the link can carry no more, and why. It calls nothing back, so it is safe anywhere. */
void fabric_break(fabric_link *link, const char *format, ...) OPAL_PRINTF(2, 3);

/* Sends a few bytes out of band, to the take_oob() of the peer's driver. */
void fabric_oob_send(fabric_link *link, const void *data, size_t bytes);

/* A pinned buffer of FABRIC_FRAME_MAX bytes, or NULL if no more can be pinned. */
fabric_op *fabric_buffer_take(void);
void fabric_buffer_give(fabric_op *op);

/* A frame in ordinary memory, to free(). */
typedef struct fabric_copy {
    opal_list item;
    size_t bytes;
    _Alignas(8) char data[];
} fabric_copy;

fabric_copy *fabric_copy_of(const void *frame, size_t bytes);
void fabric_copies_free(opal_list *copies);

#endif

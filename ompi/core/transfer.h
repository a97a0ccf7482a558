/* The part of a request that belongs to a send or a receive. It is for ompi/p2p. */
#ifndef OMPI_CORE_TRANSFER_H
#define OMPI_CORE_TRANSFER_H

#include "ompi/core/object.h"
#include "opal/peer/peer.h"

/* What a message is matched by. In a receive, the source and the tag may be wildcards. */
typedef struct ompi_envelope {
    uint64_t context; /* including the context offset */
    int32_t source, tag;
} ompi_envelope;

/* A place in one of the matching queues. */
typedef struct ompi_match_node {
    opal_list link;
    ompi_envelope envelope;
} ompi_match_node;

/* An item in a peer's send queue (the backlog of ompi/p2p/channel.h). */
typedef struct ompi_outgoing {
    opal_list link;
    /* Writes as many packets as fit, and does nothing else. Returns whether all are written. */
    bool (*push)(struct ompi_outgoing *item, opal_peer *to);
    /* Called once the item has left the queue. `written` is false if the peer has failed. */
    void (*over)(struct ompi_outgoing *item, bool written);
} ompi_outgoing;

typedef enum ompi_transfer_state {
    OMPI_TRANSFER_NONE,      /* idle, complete, or not a transfer */
    OMPI_TRANSFER_QUEUED,    /* a send of which nothing has left */
    OMPI_TRANSFER_SPILLING,  /* an eager send of which part has left */
    OMPI_TRANSFER_RTS_SENT,  /* a rendezvous send that waits for the answer to its RTS */
    OMPI_TRANSFER_STREAMING, /* a rendezvous send that has got its CTS */
    OMPI_TRANSFER_POSTED,    /* a receive that has not matched */
    OMPI_TRANSFER_FILLING,   /* a receive of an eager message of which part has come */
    OMPI_TRANSFER_READING,   /* a receive that the transport, or a prefetch, is copying */
    OMPI_TRANSFER_CTS_SENT,  /* a receive that has sent its CTS and waits for the data */
} ompi_transfer_state;

typedef struct ompi_transfer {
    /* The arguments, which a persistent request keeps. */
    void *buffer;
    ompi_datatype *type; /* a reference; NULL if the request is not a transfer */
    int64_t count;
    int64_t skip, bytes; /* the range of the packed form that it covers */
    int rank, tag;
    uint8_t context_offset;
    bool synchronous;
    bool blocking; /* a send that the program cannot cancel */

    uint8_t state; /* an ompi_transfer_state */
    bool registered;
    bool withdrawn;           /* a send that is being cancelled or revoked */
    uint8_t withdrawal_error; /* its outcome then; MPI_SUCCESS if it was cancelled */
    uint32_t serial;          /* tells this use of the request from earlier ones */
    char *plain;              /* the range, if it is contiguous host memory */
    char *bounce;             /* see ompi/p2p/bounce.c; NULL unless under way */
    opal_peer *peer;      /* held by the communicator; NULL for a wildcard that has not matched */
    int64_t moved, total; /* bytes moved so far; the message's length */
    uint64_t token;       /* the other side's name for its request */
    uint64_t ticket;      /* of a send's RTS, or 0; see ompi/p2p/ticket.c */
    struct ompi_device_stage *stage; /* see ompi/p2p/device.h; NULL unless under way */
    int device_code;                 /* the cause of an OMPI_ERR_DEVICE */
    int bounce_bytes;
    union {
        struct {
            ompi_match_node node;
            uint64_t stamp;
        };
        struct {
            ompi_outgoing outgoing;
            opal_region region;
        };
        opal_read read;
    };
} ompi_transfer;

#endif

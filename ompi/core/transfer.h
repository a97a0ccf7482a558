/* The part of a request that belongs to a send or a receive. It is for ompi/p2p. */
#ifndef OMPI_TRANSFER_H
#define OMPI_TRANSFER_H

#include "ompi/core/object.h"
#include "opal/peer/peer.h"

/* What a message is matched by. In a receive, the source and the tag may be wildcards. */
typedef struct ompi_envelope {
    uint64_t context; /* with the lane */
    int32_t source, tag;
} ompi_envelope;

/* A place in one of the matching queues. */
typedef struct ompi_match_node {
    opal_list link;
    ompi_envelope envelope;
} ompi_match_node;

/* Something that waits its turn on the way to a peer. */
typedef struct ompi_outgoing {
    opal_list link;
    /* Writes as many packets as fit, and does nothing else. Returns whether that was all. */
    bool (*push)(struct ompi_outgoing *item, opal_peer *to);
    /* It is out of the queue: written, or else the peer has failed. */
    void (*over)(struct ompi_outgoing *item, bool written);
} ompi_outgoing;

typedef enum ompi_leg {
    OMPI_LEG_NONE,      /* idle, complete, or not a transfer */
    OMPI_LEG_QUEUED,    /* a send of which nothing has left */
    OMPI_LEG_SPILLING,  /* a short send of which part has left */
    OMPI_LEG_OFFERED,   /* a send whose envelope has left */
    OMPI_LEG_STREAMING, /* a send that was accepted */
    OMPI_LEG_POSTED,    /* a receive that has not matched */
    OMPI_LEG_FILLING,   /* a receive of a short message of which part has come */
    OMPI_LEG_READING,   /* a receive that the transport, or a prefetch, is copying */
    OMPI_LEG_ACCEPTED,  /* a receive that waits for the sender's stream */
} ompi_leg;

typedef struct ompi_transfer {
    /* The arguments, which a persistent request keeps. */
    void *buffer;
    ompi_datatype *type; /* a reference; NULL if the request is not a transfer */
    int64_t count;
    int64_t skip, bytes; /* the range of the packed form that it covers */
    int rank, tag;
    uint8_t lane;
    bool synchronous;
    bool attended; /* the caller stays in MPI until it is complete */
    bool aloof;    /* an exposed send that its receiver had better fetch alone */

    uint8_t leg; /* an ompi_leg */
    bool exposed;
    bool past_caches;     /* how a long receive stores its pieces */
    uint8_t withdrawn;    /* 0, or 1 + the outcome that it has if the receiver gives it back */
    uint32_t serial;      /* tells this use of the request from earlier ones */
    char *plain;          /* the range as plain memory, if it is that */
    opal_peer *peer;      /* held by the communicator; NULL for a wildcard that has not matched */
    int64_t moved, total; /* so far; and the message's own length */
    uint64_t token;       /* the other side's name for its request */
    uint64_t ticket;      /* of an offered send, or 0; see ticket.c */
    struct ompi_device_stage *stage; /* see device.h; NULL unless it is under way */
    int device_code;                 /* the cause of an OMPI_ERR_DEVICE */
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

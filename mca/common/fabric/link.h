/* The interfaces between this folder's files, and the frames that travel on a link. */
#ifndef MCA_COMMON_FABRIC_LINK_H
#define MCA_COMMON_FABRIC_LINK_H

#include "mca/common/fabric/fabric.h"
#include "opal/util/counter.h"

enum { FABRIC_MILLISECOND = 1000000 };

typedef enum fabric_frame_kind {
    FABRIC_HELLO,   /* the first: a fabric_hello */
    FABRIC_WELCOME, /* the answer: fabric_welcome() */
    FABRIC_PACKET,  /* the core's */
    FABRIC_REGION,  /* a fabric_remote_region */
    FABRIC_RETRACT, /* the id of one */
    FABRIC_ASK,     /* a fabric_count, and a request for the peer's */
    FABRIC_TELL,    /* a fabric_count, in answer */
    FABRIC_CREDIT,  /* a fabric_count, unasked */
    FABRIC_BYE,     /* the last */
} fabric_frame_kind;

typedef struct fabric_frame {
    uint64_t to, from; /* instances */
    uint32_t number, kind;
} fabric_frame;

/* What precedes the driver's address in an endpoint address. The secret travels nowhere else. */
typedef struct fabric_identity {
    uint64_t instance;
    uint64_t secret[2];
} fabric_identity;

typedef struct fabric_hello {
    opal_name name;
    opal_contact contact;
    unsigned char address[];
} fabric_hello;

typedef struct fabric_remote_region {
    uint64_t id, bytes;
    fabric_key key;
} fabric_remote_region;

typedef struct fabric_count {
    uint64_t packets_received;
    uint64_t parting; /* the sender may close from now on */
} fabric_count;

/* link.c */

extern uint64_t fabric_instance;
extern opal_list fabric_links;
extern opal_counter *fabric_bytes_sent, *fabric_bytes_read;
extern bool fabric_closing; /* the core waits for idle() */

void fabric_start(void);
void fabric_stop(void); /* says goodbye, and releases the links */

/* The value that proves to a connecting peer that we received its hello, and know the secret in our
 * endpoint address. */
uint64_t fabric_welcome(uint64_t caller);
void fabric_check_welcome(fabric_link *link);

fabric_link *fabric_link_to(uint64_t instance);
fabric_link *fabric_link_find(uint64_t instance);
void fabric_link_set_address(fabric_link *link, const void *address, size_t bytes);

/* The peer of a link that has said hello, or NULL if we have stopped. */
opal_peer *fabric_link_peer(fabric_link *link);

/* The peer has closed in order (FABRIC_GONE), or has failed or is out of reach (FABRIC_LOST). */
void fabric_link_end(fabric_link *link, int state);

/* Has the poller look at the link: it has something to retry, or may be ready to be freed. */
void fabric_link_defer_work(fabric_link *link);

/* frame.c */

extern int fabric_in_flight;

void *fabric_reserve(opal_peer *peer, size_t bytes);
void fabric_commit(opal_peer *peer, size_t bytes);

/* Sends a frame other than a packet, now or later. */
void fabric_send(fabric_link *link, fabric_frame_kind kind, const void *body, size_t bytes);
void fabric_ask(fabric_link *link, bool parting);

/* Connects and says hello, the first time. */
void fabric_greet(fabric_link *link);
void fabric_take_invitation(fabric_link *link, const fabric_hello *hello, size_t bytes);

bool fabric_has_room(const fabric_link *link);
void fabric_note_posted(fabric_link *link);

/* Posts as many queued frames as the driver accepts, and returns their number. */
int fabric_push_queue(fabric_link *link);

/* buffer.c */

/* The buffer that fabric_buffer_take() would return next. */
fabric_op *fabric_buffer_peek(void);
void fabric_buffers_free(void);

/* region.c */

bool fabric_register(opal_peer *peer, const void *start, size_t bytes, opal_region *region);
void fabric_deregister(opal_peer *peer, const opal_region *region);
void fabric_read(opal_peer *peer, opal_read *read);

/* Both return false if the body is malformed. */
bool fabric_take_region(fabric_link *link, const void *body, size_t bytes);
bool fabric_take_retraction(fabric_link *link, const void *body, size_t bytes);

int fabric_push_reads(fabric_link *link);
void fabric_read_completed(fabric_op *op, bool ok);

/* Deregisters all the link's regions, and fails its reads. */
void fabric_regions_end(fabric_link *link);

/* Frees the reads that never came back, once the endpoint is closed. */
void fabric_regions_free(fabric_link *link);

/* oob.c */

void fabric_oob_start(void);
void fabric_oob_stop(void);

/* Asks out of band whether the peer's end is still open. The peer replies when it makes progress. A
 * yes counts in link->answers, and a no ends the link. */
void fabric_ping(fabric_link *link);
void fabric_invite(fabric_link *link, const fabric_hello *hello, size_t bytes); /* to connect */

/* Whether the peer's process is known to have ended, or its host to be silent. */
bool fabric_is_absent(const fabric_link *link);

/* watchdog.c */

void fabric_watchdog_start(void);
void fabric_watchdog_stop(void);

#endif

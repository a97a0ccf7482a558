/* The messages of a schedule. Private to ompi/coll; callers hold the lock.
 *
 * A message is an ordinary point-to-point one, unless both ends pass it through their mailbox. Then
 * it needs no request, and the receiver may read it where the sender wrote it. Either way, messages
 * between two ranks on one route match in order. A send may wait for its receive. */
#ifndef OMPI_COLL_MESSAGE_H
#define OMPI_COLL_MESSAGE_H

#include "ompi/coll/data.h"
#include "ompi/core/request.h"
#include "opal/util/list.h"

typedef struct coll_route {
    ompi_comm *comm;
    int tag;
    struct coll_schedule *owner; /* to wake when a message moves on; NULL in a blocking call */
} coll_route;

/* A block of a process's pool; see mailbox.h. */
typedef struct coll_loan {
    struct coll_segment *segment; /* NULL: there is none */
    uint32_t ticket;
    uint32_t bytes;
} coll_loan;

typedef struct coll_message {
    coll_data data;
    const coll_route *route;
    int peer;

    /* The rest is set as it starts. */
    int error;
    ompi_request *request; /* ompi_request_done if it needs none, and NULL while it is queued */
    opal_list link;        /* in a mailbox's queue */
    coll_loan loan;
    struct coll_mailbox *sole_reader; /* of a receive's loan, if no other rank reads it */
} coll_message;

/* Start it as an ordinary message. A send whose `error` is set fails, and so does its receive. */
void coll_post_send(coll_message *message);
void coll_post_recv(coll_message *message);

static inline bool coll_message_is_complete(const coll_message *message)
{
    return message->request && message->request->complete;
}

/* Makes a nonblocking schedule run again. It does not do so itself, so any code may call it. */
void coll_wake(struct coll_schedule *schedule);

#endif

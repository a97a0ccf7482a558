/* Mailboxes: shared memory through which two ranks of a host pass the messages of collectives.
 * Private to ompi/coll; callers hold the lock.
 *
 * A mailbox is one cache line with two cells for each direction, so that a rank which fetches the
 * line to write a cell gets the other's cells with it. A cell holds a flag and 8 bytes. Up to 2 KiB
 * go in a slot beside it. More go in a block of the sender's pool, which is written once for any
 * number of readers. When the pool is full, the cell says that an ordinary message follows.
 *
 * Mailboxes belong to pairs of processes, so communicators need no set-up and no memory of their
 * own. Each process has one segment, for its pool and its mailboxes. They last until exit, because
 * the two ends of a mailbox do not close their sessions together.
 *
 * A sender waits while its cells are full, and at first until the receiver has mapped its segment.
 * So mailboxes are not for short messages of collectives that programs expect to be eager. */
#ifndef OMPI_COLL_MAILBOX_H
#define OMPI_COLL_MAILBOX_H

#include "ompi/coll/message.h"
#include "opal/progress/wait.h"
#include "opal/util/map.h"

enum {
    COLL_CELL_BYTES = 8,
    COLL_SLOT_BYTES = 2 * OPAL_KIB,
    COLL_UNIT_BYTES = 64 * OPAL_KIB, /* a block is up to COLL_BLOCK_UNITS adjacent units */
    COLL_BLOCK_UNITS = 8,
    COLL_POOL_UNITS = 64,
    COLL_MAILBOXES = 256, /* of a process; its further pairs use ordinary messages */
};

typedef struct coll_cell {
    _Atomic uint64_t header; /* 0 while it is free */
    char payload[COLL_CELL_BYTES];
} coll_cell;

/* Processors fetch cache lines in pairs. */
#define COLL_APART _Alignas(2 * OPAL_CACHE_LINE)

/* Only the pages that are used take memory. */
typedef struct coll_segment {
    COLL_APART opal_sleep_flag sleeping;
    struct {
        COLL_APART coll_cell cells[2][2]; /* from the owner, and to it */
    } mailboxes[COLL_MAILBOXES];
    struct {
        COLL_APART _Atomic uint64_t state; /* a block's ticket, and its remaining readers */
    } blocks[COLL_POOL_UNITS];
    _Alignas(4 * OPAL_KIB) char slots[COLL_MAILBOXES][2][COLL_SLOT_BYTES];
    char pool[COLL_POOL_UNITS][COLL_UNIT_BYTES];
} coll_segment;

/* This process's, or NULL. */
extern OPAL_NEAR coll_segment *coll_own_segment;

typedef enum coll_mailbox_state {
    COLL_CONNECTING,
    COLL_CONNECTED,
    COLL_REFUSED
} coll_mailbox_state;

/* One direction of a mailbox. */
typedef struct coll_direction {
    coll_cell *cells;
    char (*slots)[COLL_SLOT_BYTES];
    int next;        /* the cell and the slot to use */
    opal_list queue; /* the messages that wait for it */
} coll_direction;

enum { COLL_WARM_BLOCKS = 8 };

typedef struct coll_mailbox {
    coll_mailbox_state state;
    coll_direction out, in;
    bool owes_cell; /* the one before `in.next` has been read, and is not yet free */
    bool is_written;
    struct coll_mailbox *next_written;
    opal_list in_active; /* while a queue is not empty */
    opal_map unexpected; /* from a key to the oldest cell that was read before its receive */
    opal_peer *peer;
    opal_address address; /* the peer's, from its handshake, so that waking it needs no look-up */
    coll_segment *theirs;

    /* The blocks that we have read last, and alone. We have their lines, so our next messages to
     * the peer go there, where a fresh block's lines would first have to be taken from a reader. */
    int warm_count;
    coll_loan warm[COLL_WARM_BLOCKS];
} coll_mailbox;

/* mailbox_connect.c. The mailbox with a peer. If it is NULL or is refused, the two use ordinary
 * messages. The first call starts to connect, and does not wait. */
coll_mailbox *coll_mailbox_with(opal_peer *peer);

/* mailbox.c. Starting a send may give up the lock. `previous` is NULL, or a send of the same data
 * that has just started, whose block it shares. `is_first_of_many` says that such sends follow. */
void coll_mailbox_send(coll_mailbox *mailbox, coll_message *message, const coll_message *previous,
                       bool is_first_of_many);

/* A receive may be complete with a loan, which holds its data until it is released. Releasing
 * returns false if the block was recalled, so that the data were bad. */
void coll_mailbox_recv(coll_mailbox *mailbox, coll_message *message);
bool coll_mailbox_release(coll_message *message);

void coll_mailbox_cancel(coll_message *message); /* one that is queued */
void coll_mailbox_resume(coll_mailbox *mailbox); /* once it is no longer connecting */

/* Must follow sends and receives, before their caller waits or returns. Waking the peers takes a
 * fence, for which one does for them all. */
extern OPAL_NEAR coll_mailbox *coll_written_mailboxes;
void coll_mailbox_wake_peers(void);

static inline void coll_mailbox_flush(void)
{
    if (coll_written_mailboxes)
        coll_mailbox_wake_peers();
}

/* pool.c. Takes a block of our pool for one reader, or returns a loan of nothing. */
coll_loan coll_pool_lend(int64_t bytes, const ompi_comm *comm);
void coll_pool_add_reader(coll_loan loan);

/* Checks a loan that came from another process. */
bool coll_loan_is_valid(coll_loan loan);

/* A ticket has a block's first unit in its lowest bits, then its units less one, and then a serial
 * number. */
static inline char *coll_loan_data(coll_loan loan)
{
    return loan.segment->pool[loan.ticket % COLL_POOL_UNITS];
}

static inline int64_t coll_loan_room(coll_loan loan)
{
    return (int64_t)(loan.ticket / COLL_POOL_UNITS % COLL_BLOCK_UNITS + 1) * COLL_UNIT_BYTES;
}

/* Ends one reader's use. Returns false if the block was recalled. */
bool coll_loan_return(coll_loan loan);

/* Takes a block that we have returned, for one new reader, unless its owner has taken it back. */
bool coll_loan_renew(coll_loan loan);

/* Takes back the blocks of a broken communicator, whose readers may never come. */
void coll_pool_recall(const ompi_comm *comm);

#endif

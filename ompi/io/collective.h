/* Collective access, in two phases where that pays. Callers hold the lock.
 *
 * The file is cut into windows, which are dealt out to the aggregators in turn. The part of a
 * rank's access that lies in one window is a piece. Each rank is a client, which sends its pieces
 * to each aggregator in ascending order. An aggregator takes the lowest window that a client has
 * announced, reads or writes all its pieces with few system calls, and tells each client the
 * outcome. So there are no common rounds, and a window that nobody touches costs nothing. */
#ifndef OMPI_IO_COLLECTIVE_H
#define OMPI_IO_COLLECTIVE_H

#include "ompi/io/background.h"
#include "ompi/io/transfer.h"
#include "ompi/p2p/p2p.h"

typedef void ompi_io_done_fn(void *context, ompi_io_outcome outcome);

/* Every rank calls the same one of these two. The first blocks. The second does not, and calls
 * `done` from later progress. The access must not be in atomic mode or in a user-defined
 * representation. */
ompi_io_outcome ompi_io_collective_run(const ompi_io_access *access);
void ompi_io_collective_start(const ompi_io_access *access, ompi_io_done_fn *done, void *context);

/* The rest is for client.c and aggregator.c. */

/* What each rank tells all the others first. */
typedef struct ompi_io_summary {
    int64_t first, end;                     /* the offsets that it touches; equal if none */
    int64_t ascends, fragmented;            /* booleans */
    int64_t window, aggregators, buffering; /* its hints; only rank 0's are used */
} ompi_io_summary;

typedef enum ompi_io_message {
    OMPI_IO_HEADER, /* to an aggregator */
    OMPI_IO_BODY,   /* to an aggregator: the runs of a piece, then the bytes to write */
    OMPI_IO_REPLY,  /* to a client: an outcome, then the bytes that were read */
    OMPI_IO_MESSAGES
} ompi_io_message;

/* Announces a piece. Its runs ascend, with displacements from the start of the window. */
typedef struct ompi_io_header {
    int64_t window; /* an index, or OMPI_IO_NO_WINDOW after the last piece */
    int64_t runs, bytes;
} ompi_io_header;

#define OMPI_IO_NO_WINDOW INT64_MAX

typedef struct ompi_io_collective {
    ompi_io_access access;
    bool blocking; /* its caller drives it, so it may give up the lock */
    int tag;
    ompi_io_summary *summaries;
    int64_t window; /* bytes */
    int aggregators;
    char *plain; /* all the encoded bytes, or NULL if each piece must be packed */
    struct ompi_io_client *client;
    struct ompi_io_aggregator *aggregator; /* NULL if this rank is not one */
    ompi_io_outcome outcome;               /* in encoded bytes */

    ompi_io_job job; /* for ompi_io_work() */
    void (*work)(struct ompi_io_collective *coll);
    bool working;
} ompi_io_collective;

/* Makes system calls on the file without the lock: here in a blocking access, and otherwise in the
 * I/O thread. No step is taken until they are over. */
void ompi_io_work(ompi_io_collective *coll, void (*work)(ompi_io_collective *coll));

/* Whether a rank sends anything to the aggregator with this index. */
bool ompi_io_is_client(const ompi_io_collective *coll, int rank, int aggregator);

ompi_request *ompi_io_send(ompi_io_collective *coll, ompi_io_message kind, int rank,
                           const void *data, int64_t bytes);
ompi_request *ompi_io_receive(ompi_io_collective *coll, ompi_io_message kind, int rank, void *data,
                              int64_t bytes);

/* Retires and clears those requests that are complete, and returns whether none is left. A failed
 * request fails the whole access, and sets `*failed`. */
bool ompi_io_settle(ompi_io_collective *coll, ompi_request **requests, int count, bool *failed);

/* Notes that the access got no further than `outcome` says. */
void ompi_io_fall_short(ompi_io_collective *coll, ompi_io_outcome outcome);

/* Grows the memory to at least this size, and keeps its content. */
char *ompi_io_reserve(ompi_io_scratch *scratch, int64_t bytes);

/* Each step does what it can without waiting, and returns whether it made progress. When a role has
 * finished, it frees itself and clears its member of `coll`. */
void ompi_io_client_start(ompi_io_collective *coll);
bool ompi_io_client_step(ompi_io_collective *coll);
void ompi_io_aggregator_start(ompi_io_collective *coll, int index);
bool ompi_io_aggregator_step(ompi_io_collective *coll);

/* A client sends no body to the aggregator in its own rank. That aggregator gets pointers to the
 * piece's runs and data from this call. */
void ompi_io_client_lend(ompi_io_collective *coll, int aggregator, int64_t window, ompi_run **runs,
                         char **data);

#endif

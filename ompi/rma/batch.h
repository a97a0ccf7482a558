/* Batches: the pieces into which an origin cuts an operation. A batch lists the target's addresses,
 * so the target needs no datatype. The origin performs it if it can reach the memory, and otherwise
 * sends it as a packet, for the target to perform with the same code. Callers hold the lock. */
#ifndef OMPI_RMA_BATCH_H
#define OMPI_RMA_BATCH_H

#include "ompi/op/op.h"
#include "ompi/rma/window.h"

typedef enum ompi_rma_kind {
    OMPI_RMA_PUT,
    OMPI_RMA_GET,
    OMPI_RMA_ACCUMULATE,
    OMPI_RMA_SWAP,       /* the operand is the new value and then the one to compare with */
    OMPI_RMA_STREAM_PUT, /* one long block, which follows as a message with the tag plus one */
    OMPI_RMA_STREAM_GET, /* one long block */
    OMPI_RMA_FLUSH,      /* this kind and the later ones have no runs */
    OMPI_RMA_LOCK_SHARED,
    OMPI_RMA_LOCK_EXCLUSIVE,
    OMPI_RMA_BYPASS,
    OMPI_RMA_UNLOCK,
} ompi_rma_kind;

enum { OMPI_RMA_BATCH_RUNS = 64, OMPI_RMA_BATCH_BYTES = 64 * OPAL_KIB };

/* A packet is the header, its runs and its operand. A reply is a message on win->comm, which is
 * shorter than expected if the target refuses. */
typedef struct ompi_rma_header {
    uint8_t packet_type, kind;
    uint8_t run_count;
    uint8_t op; /* its handle */
    int32_t origin;
    uint64_t context;
    int32_t tag;      /* of the reply, or 0 for none */
    uint32_t element; /* the handle of a predefined type */
    int64_t bytes;    /* in all the runs */
} ompi_rma_header;

typedef struct ompi_rma_batch {
    ompi_rma_header header;
    ompi_run runs[OMPI_RMA_BATCH_RUNS]; /* whose displacements are addresses */
} ompi_rma_batch;

/* Staging buffers for one batch. All windows share them, so nothing in them survives a wait. */
typedef struct ompi_rma_staging {
    _Alignas(OPAL_CACHE_LINE) char operand[OMPI_RMA_BATCH_BYTES];
    char fetched[OMPI_RMA_BATCH_BYTES], combined[OMPI_RMA_BATCH_BYTES];
} ompi_rma_staging;

extern ompi_rma_staging ompi_rma_stage;

/* These return NULL if the header names no such object. */
static inline ompi_op *ompi_rma_operator(const ompi_rma_header *header)
{
    return ompi_operator((MPI_Op)(uintptr_t)header->op);
}

static inline ompi_datatype *ompi_rma_element(const ompi_rma_header *header)
{
    return header->element < OMPI_PREDEFINED_HANDLES
               ? ompi_type((MPI_Datatype)(uintptr_t)header->element)
               : NULL;
}

/* The size of the operand that goes with a header. */
int64_t ompi_rma_operand_bytes(const ompi_rma_header *header);

/* Performs a put, get, accumulate or swap whose data are packed. `fetched` may be NULL except in a
 * get. Returns the number of bytes done. That falls short if a single copy was refused, and the
 * target's route is then OMPI_RMA_PACKETS. */
int64_t ompi_rma_perform(ompi_win *win, ompi_rma_member *target, const ompi_rma_batch *batch,
                         const void *operand, void *fetched);

/* Reads with a single copy. If that is refused, it switches the route to packets and returns
 * false. */
bool ompi_rma_read(ompi_win *win, ompi_rma_member *target, void *into, uint64_t from, size_t bytes);

/* origin.c. Sends a packet that has no runs. */
void ompi_rma_signal(ompi_win *win, ompi_rma_member *target, ompi_rma_kind kind, int tag);

/* origin.c. A fresh tag for a reply. */
int ompi_rma_next_tag(ompi_win *win);

#endif

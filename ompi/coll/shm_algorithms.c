/* Allreduce, allgather and all-to-all in a shared collective segment. Slots hold packed bytes, so
 * one rank's types and kind of memory are of no concern to the others. */
#include <stdlib.h>

#include "ompi/coll/shm.h"

enum {
    WHOLE_BYTES = 2 * OPAL_KIB, /* up to this size, splitting a sum is not worth an extra phase */
    STRIP_BYTES = 2 * OPAL_KIB, /* partial sums stay in the L1 cache */
    PAIR_FACTOR = 32,
};

static int64_t block_limit, reduce_limit;

static const opal_param params[] = {
    {"coll_shared_block_limit", OPAL_PARAM_SIZE, &block_limit, "16K", .level = 5,
     .help =
         "The largest block of an allgather or all-to-all that goes through the "
         "communicator's shared memory, or 32 times this with two ranks; the same on all ranks"},
    {"coll_shared_reduce_limit", OPAL_PARAM_SIZE, &reduce_limit, "1024G", .level = 5,
     .help = "The largest allreduce that goes through the communicator's shared memory; the same "
             "on all ranks"},
    {0}};
OPAL_CORE_PARAMS(params)

/* Copy packed bytes from a buffer to a slot, and back. */
static inline void put(coll_shm *shm, void *slot, coll_data data, int64_t offset, int64_t bytes)
{
    const char *plain = coll_plain(data);
    /* With two members, this core has just read the slot's cache lines; see coll_slot(). */
    if (plain && shm->comm->size == 2 && (size_t)bytes >= opal_whole_lines_from)
        opal_copy_whole_lines(slot, plain + offset, bytes);
    else if (plain && opal_writer_wants(&shm->writer, bytes))
        opal_write(&shm->writer, slot, plain + offset, bytes);
    else if (plain)
        opal_copy(slot, plain + offset, bytes);
    else if (bytes)
        ompi_gather_bytes(slot, data.buffer, data.type, offset, bytes);
}

static inline void get(const void *slot, coll_data data, int64_t offset, int64_t bytes)
{
    char *plain = coll_plain(data);
    if (plain)
        opal_copy(plain + offset, slot, bytes);
    else if (bytes)
        ompi_scatter_bytes(slot, (void *)data.buffer, data.type, offset, bytes);
}

/* Our slot for the next phase. */
static char *next_slot(const coll_shm *shm, size_t bytes)
{
    return coll_slot(shm, shm->phase + 1, shm->comm->rank, bytes);
}

/* A reduction over the same range of each slot of the last phase. */
typedef struct sum {
    coll_merger merger;
    coll_shm *shm;
    const ompi_op *op;
    ompi_datatype *element;
    int64_t slot_bytes, offset, bytes;
    const char *own; /* our operand, if it is not in our slot */
    int part;        /* as for a merger */
} sum;

static const char *operand(const sum *s, int rank, int64_t at)
{
    if (s->own && rank == s->shm->comm->rank)
        return s->own + at;
    return coll_slot(s->shm, s->shm->phase, rank, s->slot_bytes) + s->offset + at;
}

/* Reduces a strip over some leaves. Returns `out`, or the operand if there is only one. */
static const void *add_strip(const sum *s, int first, int width, int64_t at, int64_t bytes,
                             void *out)
{
    int rank = coll_first_rank(s->shm->leaves, first);
    if (width == s->part || (width == 1 && first >= s->shm->leaves.pairs))
        return operand(s, rank, at);
    _Alignas(OPAL_CACHE_LINE) char halves[2][STRIP_BYTES];
    int half = width / 2;
    const void *left =
        half ? add_strip(s, first, half, at, bytes, halves[0]) : operand(s, rank, at);
    const void *right =
        half ? add_strip(s, first + half, half, at, bytes, halves[1]) : operand(s, rank + 1, at);
    ompi_op_combine_on_host(s->op, left, right, out, bytes / s->element->size, s->element);
    return out;
}

static void add_leaves(const sum *s, int first, int width, char *out)
{
    for (int64_t at = 0; at < s->bytes; at += STRIP_BYTES)
        add_strip(s, first, width, at, OPAL_MIN(STRIP_BYTES, s->bytes - at), out + at);
}

static inline void add_all(const sum *s, char *out)
{
    if (s->shm->comm->size == 2)
        ompi_op_combine_on_host(s->op, operand(s, 0, 0), operand(s, 1, 0), out,
                                s->bytes / s->element->size, s->element);
    else
        add_leaves(s, 0, s->shm->leaves.count, out);
}

static void merge(coll_merger *merger, int first, int width, int part, int target)
{
    sum *s = OPAL_CONTAINER(merger, sum, merger);
    s->part = part;
    add_leaves(s, first, width, coll_slot(s->shm, s->shm->phase, target, s->slot_bytes));
}

/* One phase, after which each rank reduces all the slots, unless the combining tree has done so. */
static int reduce_whole(coll_shm *shm, sum *s, coll_data send, coll_data recv)
{
    int64_t bytes = s->slot_bytes = s->bytes = coll_bytes(send);
    put(shm, next_slot(shm, bytes), send, 0, bytes);
    int error = coll_shm_phase(shm, bytes, &s->merger);
    if (error)
        return error;
    char *plain = coll_plain(recv);
    if (shm->comm->size > COLL_FLAT_RANKS) {
        get(coll_slot(shm, shm->phase, shm->comm->size, bytes), recv, 0, bytes);
    } else if (plain) {
        s->own = shm->comm->size == 2 ? coll_plain(send) : NULL;
        add_all(s, plain);
    } else {
        add_all(s, next_slot(shm, COLL_SLOT_BYTES));
        get(next_slot(shm, COLL_SLOT_BYTES), recv, 0, bytes);
    }
    return MPI_SUCCESS;
}

/* How much of a piece of this size lies inside the data. */
static int64_t clip(coll_data data, int64_t offset, int64_t piece)
{
    return OPAL_MAX(OPAL_MIN(piece, coll_bytes(data) - offset), 0);
}

/* Adds up our piece, into our buffer and our place in the next slot. */
static void reduce_piece(sum *s, coll_data send, coll_data recv, int64_t offset, int64_t piece)
{
    s->bytes = clip(send, offset, piece);
    if (!s->bytes)
        return;
    char *place = next_slot(s->shm, COLL_SLOT_BYTES) + s->offset;
    char *in = coll_plain(send), *out = coll_plain(recv);
    if (in && out) {
        s->own = in + offset;
        add_all(s, out + offset);
        put(s->shm, place, recv, offset, s->bytes);
    } else {
        put(s->shm, place, send, offset, s->bytes);
        s->own = place;
        add_all(s, place);
        get(place, recv, offset, s->bytes);
    }
}

/* The vector goes in chunks, of which each rank reduces one piece. In each phase, a rank's slot has
 * its operands for the others' pieces of one chunk, and its result for the chunk before. */
static int reduce_in_pieces(coll_shm *shm, sum *s, coll_data send, coll_data recv)
{
    int rank = shm->comm->rank, size = shm->comm->size;
    int64_t bytes = coll_bytes(send);
    int64_t lines =
        OPAL_MIN(bytes / OPAL_CACHE_LINE / size + 1, COLL_SLOT_BYTES / OPAL_CACHE_LINE / size);
    int64_t piece = lines * OPAL_CACHE_LINE, chunk = piece * size;
    s->slot_bytes = COLL_SLOT_BYTES;
    s->offset = rank * piece;

    for (int64_t start = 0; start < bytes + chunk; start += chunk) {
        for (int64_t other = 0, at = 0; other < size && start + at < bytes; other++, at += piece)
            if (other != rank)
                put(shm, next_slot(shm, COLL_SLOT_BYTES) + at, send, start + at,
                    clip(send, start + at, piece));
        int error = coll_shm_phase(shm, bytes, NULL);
        if (error)
            return error;
        reduce_piece(s, send, recv, start + s->offset, piece);

        int64_t done = start - chunk;
        for (int64_t other = 0, at = 0; start && other < size && done + at < bytes;
             other++, at += piece)
            if (other != rank)
                get(coll_slot(shm, shm->phase, other, COLL_SLOT_BYTES) + at, recv, done + at,
                    clip(recv, done + at, piece));
    }
    return MPI_SUCCESS;
}

/* Each copy from a device takes microseconds, so the whole goes to the host first. */
OPAL_COLD static int reduce_beside_device(coll_shm *shm, sum *s, coll_data send, coll_data recv)
{
    int64_t bytes = coll_bytes(send);
    bool plain = coll_plain(send) && coll_plain(recv);
    void *copy = plain ? NULL : malloc(bytes);
    if (!copy)
        return reduce_in_pieces(shm, s, send, recv);
    ompi_gather_bytes(copy, send.buffer, send.type, 0, bytes);
    int error = reduce_in_pieces(shm, s, coll_raw(copy, bytes), coll_raw(copy, bytes));
    if (!error)
        get(copy, recv, 0, bytes);
    free(copy);
    return error;
}

/* A user's operator and padded elements need a layout, which packed bytes have lost. */
bool coll_shm_reduces(coll_data data, const ompi_op *op)
{
    int64_t bytes = coll_bytes(data);
    return !op->function && bytes && bytes <= reduce_limit && data.type->basic->dense;
}

int coll_shm_allreduce(coll_shm *shm, coll_data send, coll_data recv, const ompi_op *op)
{
    sum s = {{merge}, shm, op, .element = send.type->basic};
    /* With two ranks, reducing in pieces would move just as many bytes. */
    if (coll_bytes(send) <= (shm->comm->size == 2 ? COLL_SLOT_BYTES : WHOLE_BYTES))
        return reduce_whole(shm, &s, send, recv);
    if (OPAL_UNLIKELY(opal_accelerator))
        return reduce_beside_device(shm, &s, send, recv);
    return reduce_in_pieces(shm, &s, send, recv);
}

bool coll_shm_exchanges(const coll_shm *shm, const coll_blocks *recv)
{
    if (recv->layout != COLL_EQUAL)
        return false;
    int64_t bytes = coll_bytes(recv->base);
    return (shm->comm->size == 2 ? bytes / PAIR_FACTOR : bytes) <= block_limit;
}

/* Moves the same range of every block. `bytes` of the `whole` fit in one phase. */
static int exchange_range(coll_shm *shm, const coll_blocks *send, const coll_blocks *recv,
                          int64_t offset, int64_t bytes, int64_t whole)
{
    int rank = shm->comm->rank, size = shm->comm->size;
    bool same = send->layout == COLL_SAME;
    int64_t slot_bytes = same ? bytes : bytes * (size - 1);
    char *slot = next_slot(shm, slot_bytes);
    for (int place = 0; place < (same ? 1 : size - 1); place++)
        put(shm, slot + place * bytes, coll_block(send, place + (place >= rank)), offset, bytes);

    int error = coll_shm_phase(shm, whole, NULL);
    for (int other = 0; other < size && !error; other++) {
        int place = same ? 0 : rank - (rank > other);
        if (other != rank)
            get(coll_slot(shm, shm->phase, other, slot_bytes) + place * bytes,
                coll_block(recv, other), offset, bytes);
    }
    return error;
}

int coll_shm_exchange(coll_shm *shm, const coll_blocks *send, const coll_blocks *recv)
{
    int rank = shm->comm->rank;
    int64_t bytes = OPAL_MIN(coll_bytes(send->base), coll_bytes(recv->base));
    int64_t most = COLL_SLOT_BYTES / (send->layout == COLL_SAME ? 1 : shm->comm->size - 1);
    int64_t offset = 0;
    do {
        int error = exchange_range(shm, send, recv, offset, OPAL_MIN(most, bytes - offset), bytes);
        if (error)
            return error;
        offset += most;
    } while (offset < bytes);

    coll_data from = coll_block(send, rank), to = coll_block(recv, rank);
    if (from.buffer != to.buffer || from.type != to.type)
        ompi_copy_typed((void *)to.buffer, to.type, from.buffer, from.type, bytes);
    return coll_bytes(from) > bytes ? coll_truncated() : MPI_SUCCESS;
}

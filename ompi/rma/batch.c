/* Performs a batch on memory that is mapped or within reach of single copies. */
#include "ompi/rma/batch.h"

#include "ompi/rma/accumulate_lock.h"
#include "opal/framework/smsc.h"

typedef enum direction { READ, WRITE } direction;

enum {
    NARROW_STRIDE = 512, /* under a page, so the gaps between blocks can be read too */
    LARGEST_PAIR = 32,
};

ompi_rma_staging ompi_rma_stage;

int64_t ompi_rma_operand_bytes(const ompi_rma_header *header)
{
    if (header->kind == OMPI_RMA_SWAP)
        return 2 * header->bytes;
    if (header->kind == OMPI_RMA_ACCUMULATE)
        return header->op == (uintptr_t)MPI_NO_OP ? 0 : header->bytes;
    return header->kind == OMPI_RMA_PUT ? header->bytes : 0;
}

static bool single_copy(ompi_win *win, ompi_rma_member *target, direction way, void *here,
                        uint64_t there, size_t bytes)
{
    const opal_smsc_ops *smsc = opal_registry_ops(OPAL_SMSC);
    bool ok = smsc && target->route != OMPI_RMA_PACKETS && !ompi_rma_peer(win, target)->failed;
    if (ok && target->route == OMPI_RMA_UNPROVEN) {
        uint64_t cookie;
        ok = smsc->read(target->pid, &cookie, target->cookie_address, sizeof cookie) == 0 &&
             cookie == target->cookie;
    }
    if (ok && way == READ)
        ok = smsc->read(target->pid, here, there, bytes) == 0;
    else if (ok)
        ok = smsc->write(target->pid, there, here, bytes) == 0;
    target->route = ok ? OMPI_RMA_SINGLE_COPY : OMPI_RMA_PACKETS;
    return ok;
}

bool ompi_rma_read(ompi_win *win, ompi_rma_member *target, void *into, uint64_t from, size_t bytes)
{
    return single_copy(win, target, READ, into, from, bytes);
}

/* Reads closely spaced blocks together with their gaps, so that one system call covers many. */
static bool read_narrow(ompi_win *win, ompi_rma_member *target, char *packed, const ompi_run *run)
{
    char *span = ompi_rma_stage.combined;
    int64_t most = OMPI_RMA_BATCH_BYTES / run->stride;
    for (int64_t first = 0; first < run->count; first += most) {
        ompi_run part = {(intptr_t)span, run->length, run->stride,
                         OPAL_MIN(most, run->count - first)};
        if (!ompi_rma_read(win, target, span, run->displacement + first * run->stride,
                           (part.count - 1) * run->stride + run->length))
            return false;
        ompi_copy_run(packed + first * run->length, NULL, &part, true);
    }
    return true;
}

/* Returns how many bytes it moved. */
static int64_t move_run(ompi_win *win, ompi_rma_member *target, direction way, char *packed,
                        const ompi_run *run)
{
    int64_t bytes = run->length * run->count;
    if (target->route == OMPI_RMA_MAPPED) {
        ompi_copy_run(packed, NULL, run, way == READ);
        return bytes;
    }
    if (way == READ && run->count > 1 && run->stride >= run->length && run->stride <= NARROW_STRIDE)
        return read_narrow(win, target, packed, run) ? bytes : 0;
    int64_t blocks = 0;
    while (blocks < run->count &&
           single_copy(win, target, way, packed + blocks * run->length,
                       run->displacement + blocks * run->stride, run->length))
        blocks++;
    return blocks * run->length;
}

/* Copies between the batch's runs and packed bytes, and returns how many it moved. */
static int64_t move(ompi_win *win, ompi_rma_member *target, const ompi_rma_batch *batch,
                    direction way, const void *packed)
{
    int64_t moved = 0;
    for (int i = 0; i < batch->header.run_count && target->route != OMPI_RMA_PACKETS; i++)
        moved += move_run(win, target, way, (char *)packed + moved, &batch->runs[i]);
    return moved;
}

/* out = operand op old, all packed. A pair type with padding is unpacked for the operator. */
static void combine(const ompi_rma_header *header, const char *operand, const char *old, char *out)
{
    ompi_op *op = ompi_rma_operator(header);
    ompi_datatype *element = ompi_rma_element(header);
    if (element->dense) {
        ompi_op_combine(op, operand, old, out, header->bytes / element->size, element);
        return;
    }
    _Alignas(16) char in[LARGEST_PAIR] = {0}, inout[LARGEST_PAIR] = {0};
    for (int64_t at = 0; at < header->bytes; at += element->size) {
        ompi_scatter_bytes(operand + at, in, element, 0, element->size);
        ompi_scatter_bytes(old + at, inout, element, 0, element->size);
        ompi_op_apply(op, in, inout, 1, element);
        ompi_gather_bytes(out + at, inout, element, 0, element->size);
    }
}

/* What an atomic batch leaves in the target, or NULL if it changes nothing. */
static const void *new_value(const ompi_rma_header *header, const char *operand, const char *old)
{
    if (header->kind == OMPI_RMA_SWAP)
        return memcmp(old, operand + header->bytes, header->bytes) == 0 ? operand : NULL;
    if (header->op == (uintptr_t)MPI_NO_OP)
        return NULL;
    if (header->op == (uintptr_t)MPI_REPLACE)
        return operand;
    combine(header, operand, old, ompi_rma_stage.combined);
    return ompi_rma_stage.combined;
}

/* Applies an operator straight to the target's memory, if that is one plain block. */
static bool update_in_place(const ompi_rma_batch *batch, const void *operand)
{
    const ompi_rma_header *header = &batch->header;
    void *block = ompi_displace(NULL, batch->runs[0].displacement);
    if (header->kind != OMPI_RMA_ACCUMULATE || header->op == (uintptr_t)MPI_NO_OP ||
        header->op == (uintptr_t)MPI_REPLACE || batch->runs[0].length != header->bytes ||
        !ompi_rma_element(header)->dense || opal_on_device(block))
        return false;
    combine(header, operand, block, block);
    return true;
}

static int64_t update(ompi_win *win, ompi_rma_member *target, const ompi_rma_batch *batch,
                      const void *operand, void *fetched)
{
    const ompi_rma_header *header = &batch->header;
    if (!fetched && header->op == (uintptr_t)MPI_REPLACE)
        return move(win, target, batch, WRITE, operand);
    if (!fetched && target->route == OMPI_RMA_MAPPED && update_in_place(batch, operand))
        return header->bytes;
    char *old = fetched ? fetched : ompi_rma_stage.fetched;
    if (move(win, target, batch, READ, old) < header->bytes)
        return 0;
    const void *value = ompi_device_failed() ? NULL : new_value(header, operand, old);
    return value ? move(win, target, batch, WRITE, value) : header->bytes;
}

int64_t ompi_rma_perform(ompi_win *win, ompi_rma_member *target, const ompi_rma_batch *batch,
                         const void *operand, void *fetched)
{
    OPAL_ASSERT(target->route != OMPI_RMA_PACKETS);
    OPAL_ASSERT(batch->header.run_count <= OMPI_RMA_BATCH_RUNS);
    if (batch->header.kind == OMPI_RMA_PUT)
        return move(win, target, batch, WRITE, operand);
    if (batch->header.kind == OMPI_RMA_GET)
        return move(win, target, batch, READ, fetched);
    OPAL_ASSERT(batch->header.bytes <= OMPI_RMA_BATCH_BYTES); /* it fits the staging area */
    ompi_rma_accumulate_lock_take(win, target);
    int64_t done = update(win, target, batch, operand, fetched);
    ompi_rma_accumulate_lock_drop(target);
    return done - done % ompi_rma_element(&batch->header)->size;
}

/* Reaches the private memory of a rank of this host by single copies, with many blocks to a call.
 */
#include "ompi/rma/accumulate_lock.h"
#include "ompi/rma/pending.h"
#include "opal/framework/smsc.h"
#include "opal/progress/lock.h"

enum { NARROW_STRIDE = 512 }; /* under a page, so the gaps between blocks can be read too */

_Static_assert((int)OMPI_RMA_ATOMIC_BLOCKS <= OPAL_SMSC_MOST_BLOCKS, "an accumulate is one call");

/* Blocks that wait to be copied, all in one direction. */
typedef struct batch {
    const opal_smsc_ops *smsc;
    pid_t pid;
    bool writing, refused;
    char *next;    /* the packed bytes of the next block */
    uint64_t base; /* for the displacements of runs */
    size_t count;
    opal_smsc_block blocks[OPAL_SMSC_MOST_BLOCKS];
} batch;

bool ompi_rma_prove(ompi_rma_member *target)
{
    const opal_smsc_ops *smsc = opal_registry_ops(OPAL_SMSC);
    bool ok = ompi_rma_may_copy(target) && smsc && !target->peer->failed;
    if (ok && target->route == OMPI_RMA_UNPROVEN) {
        const ompi_rma_control *control = target->control;
        uint64_t cookie;
        ok = smsc->read(control->pid, &cookie, control->cookie_address, sizeof cookie) == 0 &&
             cookie == control->cookie;
    }
    target->route = ok ? OMPI_RMA_SINGLE_COPY : OMPI_RMA_PACKETS;
    return ok;
}

static void start(batch *list, ompi_rma_member *target)
{
    list->refused = !ompi_rma_prove(target);
    list->smsc = opal_registry_ops(OPAL_SMSC);
    list->pid = target->control->pid;
    list->base = target->base;
    list->writing = false;
    list->count = 0;
}

static bool finish(const batch *list, ompi_rma_member *target)
{
    OPAL_ASSERT(list->count == 0);
    if (list->refused)
        target->route = OMPI_RMA_PACKETS;
    return !list->refused;
}

static int copy_block(const batch *list, const opal_smsc_block *block)
{
    if (list->writing)
        return list->smsc->write(list->pid, block->remote, block->local, block->bytes);
    return list->smsc->read(list->pid, block->local, block->remote, block->bytes);
}

/* Returns whether everything so far has been copied. */
static bool flush(batch *list)
{
    if (!list->refused && list->count > 1 && list->smsc->copy_blocks)
        list->refused =
            list->smsc->copy_blocks(list->pid, list->blocks, list->count, list->writing);
    else
        for (size_t i = 0; i < list->count && !list->refused; i++)
            list->refused = copy_block(list, &list->blocks[i]);
    list->count = 0;
    return !list->refused;
}

static bool add_run(void *context, const ompi_run *run)
{
    batch *list = context;
    for (int64_t i = 0; i < run->count && run->length && !list->refused; i++) {
        list->blocks[list->count++] =
            (opal_smsc_block){.local = list->next,
                              .remote = list->base + run->displacement + i * run->stride,
                              .bytes = run->length};
        list->next += run->length;
        if (list->count == OPAL_SMSC_MOST_BLOCKS)
            flush(list);
    }
    return !list->refused;
}

bool ompi_rma_read(ompi_rma_member *target, void *into, uint64_t from, size_t bytes)
{
    batch list;
    start(&list, target);
    list.refused = list.refused || copy_block(&list, &(opal_smsc_block){into, from, bytes});
    return finish(&list, target);
}

bool ompi_rma_copy_access(ompi_rma_member *target, const ompi_rma_access *access, char *plain)
{
    batch list;
    start(&list, target);
    list.writing = access->origin.type;
    list.next = plain;
    list.base += access->offset;
    bool unlocked = opal_unlocked_begin(access->bytes); /* the caller holds the types */
    ompi_walk(access->target.type, 0, access->bytes, add_run, &list);
    flush(&list);
    opal_unlocked_end(unlocked);
    return finish(&list, target);
}

/* Reads closely spaced blocks together with their gaps, since the kernel pays for each block. */
static void read_narrow(batch *list, const ompi_run *run)
{
    char *span = ompi_rma_stage.combined;
    int64_t most = OMPI_RMA_OPERATION_BYTES / run->stride;
    for (int64_t first = 0; first < run->count && !list->refused; first += most) {
        ompi_run part = {0, run->length, run->stride, OPAL_MIN(most, run->count - first)};
        opal_smsc_block whole = {.local = span,
                                 .remote = list->base + run->displacement + first * run->stride,
                                 .bytes = (part.count - 1) * run->stride + run->length};
        list->refused = copy_block(list, &whole);
        ompi_copy_run(list->next, span, &part, true);
        list->next += part.count * run->length;
    }
}

static void add_operation(batch *list, const ompi_rma_operation *operation, const void *packed,
                          bool writing)
{
    enum { FEW_BLOCKS = 8 };
    OPAL_ASSERT(list->count == 0 || list->writing == writing);
    list->writing = writing;
    list->next = (char *)packed;
    for (int i = 0; i < ompi_rma_run_count(operation); i++) {
        ompi_run run = ompi_rma_run_at(operation, i);
        if (!writing && run.count > FEW_BLOCKS && run.stride >= run.length &&
            run.stride <= NARROW_STRIDE)
            read_narrow(list, &run);
        else
            add_run(list, &run);
    }
}

static void update(batch *list, ompi_rma_member *target, const ompi_rma_operation *operation,
                   char *fetched)
{
    char *old = fetched ? fetched : ompi_rma_stage.old;
    ompi_rma_accumulate_lock_take(target);
    if (fetched || operation->op != (uintptr_t)MPI_REPLACE)
        add_operation(list, operation, old, false);
    const void *value = flush(list) ? ompi_rma_new_value(operation, old) : NULL;
    if (value)
        add_operation(list, operation, value, true);
    flush(list);
    ompi_rma_accumulate_lock_drop(target);
}

/* Consecutive puts share a call, and so do gets. Either may be repeated after a refusal. */
size_t ompi_rma_copy_operations(ompi_rma_member *target, const char *operations, size_t bytes,
                                char *reply, size_t *reply_bytes)
{
    batch list;
    start(&list, target);
    size_t done = 0, at = 0, replied = 0;
    *reply_bytes = 0;
    while (at < bytes && !list.refused) {
        const ompi_rma_operation *operation = (const ompi_rma_operation *)(operations + at);
        at += ompi_rma_operation_size(operation);
        char *fetched = NULL;
        if (ompi_rma_fetches(operation)) {
            ompi_rma_record *record = (ompi_rma_record *)(reply + replied);
            record->status = OMPI_RMA_DONE;
            fetched = (char *)(record + 1);
            replied += ompi_rma_record_size(operation->bytes);
        }
        bool atomic = operation->kind >= OMPI_RMA_ACCUMULATE;
        if (atomic)
            update(&list, target, operation, fetched);
        else
            add_operation(&list, operation, fetched ? fetched : ompi_rma_operand(operation),
                          !fetched);
        bool same_follows =
            !atomic && at < bytes && !list.refused &&
            ((const ompi_rma_operation *)(operations + at))->kind == operation->kind;
        if (!same_follows && flush(&list)) {
            done = at;
            *reply_bytes = replied;
        }
    }
    finish(&list, target);
    return done;
}

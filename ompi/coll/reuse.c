/* A small table of schedules, by their arguments. */
#include "ompi/coll/reuse.h"

#include "ompi/coll/decision.h"
#include "ompi/op/op.h"

enum { TABLE_BITS = 4, MOST_BYTES = 2 * OPAL_KIB };

/* While it is idle, a schedule holds no reference to its communicator. */
typedef struct coll_kept {
    coll_arguments call;
    unsigned param_writes;
    bool is_running;
    coll_schedule *schedule;
} entry;

static entry table[1 << TABLE_BITS];

static inline entry *entry_for(const coll_arguments *call)
{
    uint64_t sum = (uintptr_t)call->comm + 3 * (uintptr_t)call->data.buffer +
                   (uintptr_t)call->recvbuf + 5 * (uintptr_t)call->op + call->data.count +
                   (call->root * 16 + call->kind);
    return &table[sum * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TABLE_BITS)];
}

static inline bool are_equal(const coll_arguments *a, const coll_arguments *b)
{
    return a->comm == b->comm && a->kind == b->kind && a->root == b->root &&
           a->data.buffer == b->data.buffer && a->data.count == b->data.count &&
           a->data.type == b->data.type && a->recvbuf == b->recvbuf && a->op == b->op;
}

/* Predefined types and operators never change. An address may become a device's. */
static inline bool may_keep(const coll_arguments *call)
{
    return call->data.type->permanent && !(call->op && call->op->function) && !opal_accelerator &&
           coll_bytes(call->data) <= MOST_BYTES && coll_choices_last();
}

static void drop(entry *kept)
{
    if (kept->schedule) {
        kept->schedule->across.comm = NULL;
        coll_discard(kept->schedule);
    }
    *kept = (entry){0};
}

bool coll_begin_again(coll_room *room, const coll_arguments *call, ompi_form form,
                      coll_schedule **schedule)
{
    entry *kept = entry_for(call);
    if (form.request || kept->is_running) {
        *schedule = coll_begin(room, call->comm, call->kind, call->op, form);
        return false;
    }
    if (are_equal(&kept->call, call) && kept->param_writes == opal_param_writes &&
        !opal_accelerator) {
        kept->is_running = true;
        *schedule = kept->schedule;
        ompi_retain(call->comm);
        return true;
    }
    bool keeps = may_keep(call);
    *schedule = coll_begin(keeps ? NULL : room, call->comm, call->kind, call->op, form);
    if (keeps) {
        drop(kept);
        *kept = (entry){*call, opal_param_writes, .is_running = true, .schedule = *schedule};
        (*schedule)->kept = kept;
    }
    return false;
}

void coll_keep(coll_schedule *schedule)
{
    ompi_comm *comm = schedule->across.comm;
    schedule->kept->is_running = false;
    if (OPAL_UNLIKELY(schedule->error))
        drop(schedule->kept);
    ompi_release(comm);
}

void coll_drop_kept(const ompi_comm *comm)
{
    for (entry *kept = table; kept < table + OPAL_LENGTH(table); kept++)
        if ((!comm || kept->call.comm == comm) && !kept->is_running)
            drop(kept);
}

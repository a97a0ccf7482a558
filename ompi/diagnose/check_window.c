/* Checks the accesses of each epoch for conflicts. An origin compares its own when it completes
 * them. At a fence it sends them to their targets, which compare those of all origins. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "generated/coll.h"
#include "ompi/coll/coll.h"
#include "ompi/diagnose/check.h"
#include "ompi/diagnose/state.h"
#include "ompi/diagnose/text.h"
#include "ompi/rma/window.h"
#include "opal/util/message.h"

enum { MOST_ACCESSES = 16384 }; /* that are kept for one window; later ones go unchecked */

enum { READS, WRITES, ACCUMULATES, KINDS };

typedef struct rma_access {
    int64_t start, end; /* bytes of the target's window */
    int32_t origin, target, kind;
    char function[OMPI_FUNCTION_NAME];
    ompi_site site;
} rma_access;

typedef struct epoch {
    rma_access *accesses;
    size_t count, capacity;
    bool fence_opens;      /* the last fence had nothing to close, and so can only open an epoch */
    uint64_t collectives;  /* how many this rank had begun by then */
    const ompi_site *lock; /* that was taken since then, or NULL */
    bool used_under_lock;
} epoch;

static opal_map epochs; /* by the window's address */
static uint64_t collectives;

static epoch *epoch_of(const ompi_win *win)
{
    epoch *found = opal_map_get(&epochs, (uintptr_t)win);
    if (!found)
        opal_map_put(&epochs, (uintptr_t)win, found = opal_alloc(1, sizeof *found));
    return found;
}

/* Conflicts */

static int by_place(const void *one, const void *other)
{
    const rma_access *a = one, *b = other;
    if (a->target != b->target)
        return a->target - b->target;
    if (a->start != b->start)
        return (a->start > b->start) - (a->start < b->start);
    return a->origin != b->origin ? a->origin - b->origin : a->kind - b->kind;
}

static void report_conflict(const ompi_win *win, const rma_access *a, const rma_access *b)
{
    if (!ompi_check_finds("conflict", &a->site, &b->site))
        return;
    ompi_text name;
    ompi_print_scope(ompi_text_open(&name), &win->object);
    opal_warn("found (--check) that two accesses in one epoch conflict, at byte %" PRId64
              " of rank %d in %s.\nrank %d: %.39s%s\nrank %d: %.39s%s",
              b->start, b->target, ompi_text_close(&name), a->origin, a->function,
              ompi_site_text(&a->site), b->origin, b->function, ompi_site_text(&b->site));
    free(name.start);
}

static void seek_conflicts(const ompi_win *win, rma_access *accesses, size_t count)
{
    if (count < 2)
        return;
    qsort(accesses, count, sizeof *accesses, by_place);
    const rma_access *farthest[KINDS] = {0};
    for (const rma_access *next = accesses; next < accesses + count; next++) {
        if (next > accesses && next->target != next[-1].target)
            memset(farthest, 0, sizeof farthest);
        int own = (int)((unsigned)next->kind % KINDS);
        for (int kind = 0; kind < KINDS; kind++)
            if (farthest[kind] && farthest[kind]->end > next->start &&
                (kind != own || kind == WRITES))
                report_conflict(win, farthest[kind], next);
        if (!farthest[own] || farthest[own]->end < next->end)
            farthest[own] = next;
    }
}

/* `rank` may be MPI_ANY_SOURCE. */
static void complete_own(const ompi_win *win, epoch *current, int rank)
{
    size_t kept = 0;
    for (size_t i = 0; i < current->count; i++) {
        if (rank != MPI_ANY_SOURCE && current->accesses[i].target != rank) {
            rma_access pending = current->accesses[i];
            current->accesses[i] = current->accesses[kept];
            current->accesses[kept++] = pending;
        }
    }
    if (current->count > kept)
        seek_conflicts(win, current->accesses + kept, current->count - kept);
    current->count = kept;
}

/* Collective. Returns whether any member had accesses. */
static bool complete_at_targets(const ompi_win *win, epoch *current)
{
    ompi_datatype *number = ompi_type(MPI_INT64_T), *byte = ompi_type(MPI_BYTE);
    int64_t own = (int64_t)current->count, all = 0;
    ompi_allreduce(&own, &all, 1, number, ompi_lookup(MPI_SUM, OMPI_OP), win->comm, OMPI_BLOCKING);
    if (all == 0)
        return false;
    if (own > 0)
        qsort(current->accesses, current->count, sizeof(rma_access), by_place);
    size_t size = (size_t)win->size;
    int64_t *sent = opal_alloc(4 * (size + 1), sizeof *sent), *sent_at = sent + size + 1;
    int64_t *taken = sent_at + size + 1, *taken_at = taken + size + 1;
    for (size_t i = 0; i < current->count; i++)
        sent[current->accesses[i].target] += sizeof(rma_access);
    int error = ompi_alltoall(sent, 1, number, taken, 1, number, win->comm, OMPI_BLOCKING);
    for (size_t rank = 0; !error && rank < size; rank++) {
        sent_at[rank + 1] = sent_at[rank] + sent[rank];
        taken_at[rank + 1] = taken_at[rank] + taken[rank];
    }
    size_t count = taken_at[size] / sizeof(rma_access);
    rma_access *ours = opal_alloc(count + 1, sizeof *ours);
    if (!error)
        error =
            ompi_alltoallv(own ? current->accesses : ours + count, (ompi_numbers){sent, true},
                           (ompi_numbers){sent_at, true}, byte, ours, (ompi_numbers){taken, true},
                           (ompi_numbers){taken_at, true}, byte, win->comm, OMPI_BLOCKING);
    if (!error)
        seek_conflicts(win, ours, count);
    free(ours);
    free(sent);
    current->count = 0;
    return true;
}

/* Calls */

/* A lock among a fence epoch's operations is refused in any run. One that stands alone between two
 * fences works, though the standard takes it to be inside their epoch too. A program that only
 * alternates between the two kinds of epoch has a barrier or an assertion in between. */
static void check_fence(const ompi_call *call, const ompi_win *win, epoch *current)
{
    if (current->fence_opens && current->lock && current->used_under_lock &&
        current->collectives + 1 == collectives && !(call->assertion & MPI_MODE_NOPRECEDE) &&
        ompi_check_finds("lock", current->lock, current->lock))
        opal_warn("found (--check) a lock inside a fence epoch.\nThe window was locked%s\n"
                  "before the fence%s\nRemove the fences, or give the first MPI_MODE_NOSUCCEED.",
                  ompi_site_text(current->lock), ompi_site_text(ompi_site_here()));
    bool closes = !ompi_can_check(win->comm) || complete_at_targets(win, current);
    complete_own(win, current, MPI_ANY_SOURCE);
    current->fence_opens = !closes && !(call->assertion & MPI_MODE_NOSUCCEED);
    current->collectives = collectives;
    current->lock = NULL;
    current->used_under_lock = false;
}

void ompi_check_window_begin(const ompi_call *call)
{
    collectives += ompi_call_is(call, OMPI_CALL_COLLECTIVE);
    bool frees = call->given && call->given == call->scope && call->scope->kind == OMPI_WIN;
    if (!frees && !ompi_call_is(call, OMPI_CALL_COMPLETES))
        return;
    const ompi_win *win = (const ompi_win *)call->scope;
    epoch *current = epoch_of(win);
    int rank = ompi_call_is(call, OMPI_CALL_TARGETS) ? call->dest : MPI_ANY_SOURCE;
    ompi_check_release_origins(call->scope, rank);
    if (ompi_call_is(call, OMPI_CALL_COLLECTIVE) && !frees)
        check_fence(call, win, current);
    else
        complete_own(win, current, rank);
    if (frees) {
        opal_map_remove(&epochs, (uintptr_t)win);
        free(current->accesses);
        free(current);
    }
}

typedef struct listing {
    epoch *into;
    rma_access pattern; /* its `start` is that of the target buffer */
} listing;

static bool list_accesses(void *context, const ompi_run *run)
{
    const listing *list = context;
    epoch *current = list->into;
    for (int64_t i = 0; i < run->count && current->count < MOST_ACCESSES; i++) {
        if (current->count == current->capacity) {
            current->capacity = 2 * current->capacity + 16;
            current->accesses =
                opal_resize(current->accesses, current->capacity, sizeof(rma_access));
        }
        rma_access *added = &current->accesses[current->count++];
        memcpy(added, &list->pattern, sizeof *added);
        added->start += run->displacement + i * run->stride;
        added->end = added->start + run->length;
    }
    return current->count < MOST_ACCESSES;
}

/* An operation with a request may complete without a synchronisation, and is left out. */
static void note_access(const ompi_call *call, const ompi_win *win, epoch *current)
{
    const ompi_rma_member *target = win->members[call->dest];
    int64_t unit = win->common_unit || !target ? win->common_unit : target->unit;
    ompi_amount amount = ompi_side_amount(&call->target, 0);
    current->used_under_lock |= win->locks || win->locked_all;
    if (call->request || !unit || ompi_amount_bytes(amount) == 0 ||
        (call->op && ompi_handle(call->op) == MPI_NO_OP))
        return;
    listing list;
    memset(&list, 0, sizeof list); /* its padding goes on the wire */
    list.into = current;
    list.pattern.start = call->displacement * unit;
    list.pattern.origin = win->comm->rank;
    list.pattern.target = call->dest;
    list.pattern.kind = call->op ? ACCUMULATES : WRITES;
    if (ompi_call_is(call, OMPI_CALL_GETS))
        list.pattern.kind = READS;
    memcpy(list.pattern.function, call->function->name, OMPI_FUNCTION_NAME);
    list.pattern.site = *ompi_site_here();
    ompi_walk(amount.type, 0, ompi_amount_bytes(amount), list_accesses, &list);
}

void ompi_check_window_end(const ompi_call *call)
{
    const ompi_win *win = (const ompi_win *)call->scope;
    if (ompi_call_is(call, OMPI_CALL_LOCKS))
        epoch_of(win)->lock = ompi_site_here();
    else if (ompi_call_is(call, OMPI_CALL_PUTS | OMPI_CALL_GETS) && call->dest != MPI_PROC_NULL)
        note_access(call, win, epoch_of(win));
}

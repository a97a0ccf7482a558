/* Plans a collective access from the summaries of all ranks, and drives it to its end. */
#include "ompi/io/collective.h"

#include <errno.h>
#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "ompi/ft/ft.h"
#include "ompi/op/op.h"
#include "opal/progress/lock.h"
#include "opal/progress/thread.h"

enum {
    LONG_BLOCK = 64 * OPAL_KIB, /* from this size, a system call per block beats a message */
    TAG_CYCLE = 1 << 28,
};

typedef struct operation {
    ompi_io_collective coll;
    ompi_request *gathering; /* of the summaries */
    bool planned;
    char *encoded; /* coll.plain, if we allocated it */

    opal_list link; /* this field and the rest are for a nonblocking operation */
    ompi_io_done_fn *done;
    void *context;
} operation;

static opal_list busy_files = OPAL_LIST_INIT(busy_files); /* with nonblocking operations */

ompi_request *ompi_io_send(ompi_io_collective *coll, ompi_io_message kind, int rank,
                           const void *data, int64_t bytes)
{
    return ompi_post_send(data, bytes, ompi_type(MPI_BYTE), rank, coll->tag + (int)kind,
                          coll->access.file->comm, OMPI_CONTEXT_POINT);
}

ompi_request *ompi_io_receive(ompi_io_collective *coll, ompi_io_message kind, int rank, void *data,
                              int64_t bytes)
{
    return ompi_post_recv(data, bytes, ompi_type(MPI_BYTE), rank, coll->tag + (int)kind,
                          coll->access.file->comm, OMPI_CONTEXT_POINT);
}

void ompi_io_fall_short(ompi_io_collective *coll, ompi_io_outcome outcome)
{
    int64_t bytes = OPAL_MIN(coll->outcome.bytes, outcome.bytes);
    if (!coll->outcome.error)
        coll->outcome = outcome;
    coll->outcome.bytes = bytes;
}

/* Messages to this same rank are never cancelled: they always get through, and our aggregator is
 * using the memory of their pieces. */
static bool is_with_other_rank(const ompi_request *request, const ompi_comm *comm)
{
    return request && request->transfer.type && request->transfer.rank != comm->rank;
}

bool ompi_io_settle(ompi_io_collective *coll, ompi_request **requests, int count, bool *failed)
{
    /* After a death, a survivor may have failed to get the summaries, and will take no part. */
    ompi_comm *comm = coll->access.file->comm;
    int interruption = ompi_ft_interruption(comm);
    bool settled = true;
    for (int i = 0; i < count; i++) {
        if (interruption && is_with_other_rank(requests[i], comm))
            ompi_request_cancel(requests[i]);
        if (requests[i] && requests[i]->complete) {
            MPI_Status status;
            int error = ompi_request_retire(requests[i], &status);
            if (!error && status.MPI_internal[OMPI_STATUS_CANCELLED])
                error = interruption;
            requests[i] = NULL;
            if (error) {
                ompi_io_fall_short(coll, (ompi_io_outcome){.error = error});
                *failed = true;
            }
        }
        settled &= !requests[i];
    }
    return settled;
}

static void work_in_background(ompi_io_job *job)
{
    ompi_io_collective *coll = OPAL_CONTAINER(job, ompi_io_collective, job);
    coll->work(coll);
}

static void end_work(ompi_io_job *job)
{
    OPAL_CONTAINER(job, ompi_io_collective, job)->working = false;
}

void ompi_io_work(ompi_io_collective *coll, void (*work)(ompi_io_collective *coll))
{
    if (coll->blocking) {
        opal_unlock();
        work(coll);
        opal_lock();
        return;
    }
    coll->job = (ompi_io_job){.work = work_in_background, .done = end_work};
    coll->work = work;
    coll->working = true;
    ompi_io_submit(&coll->job);
}

char *ompi_io_reserve(ompi_io_scratch *scratch, int64_t bytes)
{
    if (bytes > scratch->capacity) {
        scratch->capacity = OPAL_MAX(bytes, scratch->capacity + scratch->capacity / 2);
        scratch->start = opal_resize(scratch->start, scratch->capacity, 1);
    }
    return scratch->start;
}

bool ompi_io_is_client(const ompi_io_collective *coll, int rank, int aggregator)
{
    const ompi_io_summary *summary = &coll->summaries[rank];
    if (summary->first == summary->end)
        return false;
    int64_t first = summary->first / coll->window, last = (summary->end - 1) / coll->window;
    int count = coll->aggregators;
    return (aggregator + count - first % count) % count <= last - first;
}

static ompi_io_summary summarize(const ompi_io_access *access)
{
    const ompi_io_hints *hints = &access->file->hints;
    ompi_io_choice buffering = access->writing ? hints->buffer_writes : hints->buffer_reads;
    ompi_io_summary summary = {.ascends = true,
                               .window = ompi_io_window(access->file),
                               .aggregators = hints->aggregators,
                               .buffering =
                                   hints->collective_buffering ? buffering : OMPI_IO_DISABLE};
    const ompi_view *view = &access->view;
    int64_t bytes = access->data.bytes;
    if (bytes > 0) {
        summary.first = ompi_view_offset(view, access->position);
        summary.end = ompi_view_offset(view, access->position + bytes - 1) + 1;
        summary.ascends = ompi_view_ascends(view, access->position, bytes);
        summary.fragmented =
            summary.end - summary.first > bytes && view->filetype->size / view->blocks < LONG_BLOCK;
    }
    return summary;
}

static int by_first_offset(const void *left, const void *right)
{
    const ompi_io_summary *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static bool any_interleave(const ompi_io_summary *summaries, int size)
{
    ompi_io_summary *sorted = opal_alloc(size, sizeof *sorted);
    memcpy(sorted, summaries, size * sizeof *sorted);
    qsort(sorted, size, sizeof *sorted, by_first_offset);
    bool found = false;
    int64_t end = 0;
    for (int i = 0; i < size && !found; i++) {
        if (sorted[i].first != sorted[i].end) {
            found = sorted[i].first < end;
            end = sorted[i].end;
        }
    }
    free(sorted);
    return found;
}

static bool wants_two_phases(const ompi_io_summary *summaries, int size)
{
    bool fragmented = false;
    for (int rank = 0; rank < size; rank++) {
        const ompi_io_summary *summary = &summaries[rank];
        if (!summary->ascends || summary->first < 0 || summary->end < summary->first)
            return false;
        fragmented |= summary->fragmented != 0;
    }
    if (summaries[0].buffering != OMPI_IO_AUTOMATIC)
        return summaries[0].buffering == OMPI_IO_ENABLE;
    return fragmented && any_interleave(summaries, size);
}

/* A piece may end inside an item, but only whole items can be converted. So a buffer that needs
 * conversion is converted all at once. */
static void find_plain_bytes(operation *op)
{
    ompi_io_collective *coll = &op->coll;
    ompi_io_data *data = &coll->access.data;
    coll->plain = ompi_io_data_plain(data);
    if (data->datarep->kind == OMPI_DATAREP_NATIVE || data->bytes == 0)
        return;
    coll->plain = op->encoded = malloc(data->bytes);
    ompi_io_outcome failure = ompi_io_ended(0, op->encoded ? 0 : ENOMEM);
    if (op->encoded && coll->access.writing)
        failure.error = ompi_io_encode(data, 0, data->bytes, op->encoded);
    if (failure.error)
        ompi_io_fall_short(coll, failure);
}

/* Fills ranks_by_host, so that any number of aggregators spreads evenly over the hosts. */
static void order_ranks(ompi_file *file)
{
    const opal_hostmap *hosts = ompi_group_hostmap(file->comm->group);
    int *next = file->ranks_by_host = opal_alloc(hosts->size, sizeof *file->ranks_by_host);
    for (int local_rank = 0; local_rank < hosts->most; local_rank++)
        for (int host = 0; host < hosts->count; host++)
            if (local_rank < opal_hostmap_local_size(hosts, host))
                *next++ = opal_hostmap_rank(hosts, host, local_rank);
}

static void start_two_phases(operation *op)
{
    ompi_io_collective *coll = &op->coll;
    ompi_file *file = coll->access.file;
    if (!file->ranks_by_host)
        order_ranks(file);
    const ompi_io_summary *leader = &coll->summaries[0];
    coll->window = OPAL_MAX(OPAL_MIN(leader->window, OMPI_IO_LARGEST_WINDOW), 1);
    coll->aggregators = (int)OPAL_MAX(OPAL_MIN(leader->aggregators, file->comm->size), 1);
    find_plain_bytes(op);
    ompi_io_client_start(coll);
    for (int index = 0; index < coll->aggregators; index++)
        if (file->ranks_by_host[index] == file->comm->rank)
            ompi_io_aggregator_start(coll, index);
}

static void transfer_own_data(ompi_io_collective *coll)
{
    coll->outcome = ompi_io_transfer(&coll->access);
}

static void plan(operation *op)
{
    ompi_io_collective *coll = &op->coll;
    op->planned = true;
    if (coll->outcome.error)
        return;
    if (coll->summaries && wants_two_phases(coll->summaries, coll->access.file->comm->size))
        start_two_phases(op);
    else if (!coll->blocking && ompi_io_is_brief(&coll->access))
        transfer_own_data(coll);
    else
        ompi_io_work(coll, transfer_own_data);
}

/* Returns whether anything happened. */
static bool step(operation *op)
{
    ompi_io_collective *coll = &op->coll;
    if (!op->planned) {
        bool failed = false;
        if (ompi_io_settle(coll, &op->gathering, 1, &failed))
            plan(op);
        return op->planned;
    }
    if (coll->working)
        return false;
    bool moved = coll->client && ompi_io_client_step(coll);
    return (coll->aggregator && ompi_io_aggregator_step(coll)) || moved;
}

static bool is_finished(const operation *op)
{
    return op->planned && !op->coll.working && !op->coll.client && !op->coll.aggregator;
}

/* Most blocking accesses can tell with one reduction that they need no summaries. A nonblocking one
 * could not start a second collective in the same order in all ranks. */
static int gather_summaries(operation *op)
{
    ompi_io_collective *coll = &op->coll;
    ompi_comm *comm = coll->access.file->comm;
    ompi_io_summary ours = summarize(&coll->access);
    if (coll->blocking) {
        int needed = ours.fragmented || ours.buffering == OMPI_IO_ENABLE;
        int error = ompi_allreduce(MPI_IN_PLACE, &needed, 1, ompi_type(MPI_INT),
                                   ompi_operator(MPI_MAX), comm, OMPI_BLOCKING);
        if (error || !needed)
            return error;
    }
    coll->summaries = opal_alloc(comm->size, sizeof *coll->summaries);
    coll->summaries[comm->rank] = ours;
    ompi_form form = {.request = coll->blocking ? NULL : &op->gathering};
    return ompi_allgather(MPI_IN_PLACE, 0, NULL, coll->summaries, sizeof *coll->summaries,
                          ompi_type(MPI_BYTE), comm, form);
}

static operation *begin(const ompi_io_access *access, bool blocking)
{
    ompi_file *file = ompi_retain(access->file);
    ompi_io_access_retain(access);
    file->pending++;

    operation *op = opal_alloc(1, sizeof *op);
    ompi_io_collective *coll = &op->coll;
    coll->access = *access;
    coll->blocking = blocking;
    coll->tag = OMPI_IO_TAG_COLLECTIVE + (int)(file->collectives++ % TAG_CYCLE) * OMPI_IO_MESSAGES;
    coll->outcome.bytes = access->data.bytes;
    int error = gather_summaries(op);
    if (error)
        ompi_io_fall_short(coll, (ompi_io_outcome){.error = error});
    return op;
}

static ompi_io_outcome end(operation *op)
{
    const ompi_io_access *access = &op->coll.access;
    ompi_io_outcome outcome = op->coll.outcome;
    if (op->encoded && access->writing) {
        outcome.bytes = ompi_io_data_covered(&access->data, outcome.bytes);
    } else if (op->encoded) {
        outcome.bytes = 0;
        int error =
            ompi_io_decode(&access->data, 0, op->coll.outcome.bytes, op->encoded, &outcome.bytes);
        outcome.error = outcome.error ? outcome.error : error;
    }
    access->file->unsynced |= access->writing;
    OPAL_ASSERT(access->file->pending > 0 && is_finished(op));
    access->file->pending--;
    ompi_io_access_release(access);
    ompi_release(access->file);
    free(op->coll.summaries);
    free(op->encoded);
    free(op);
    return outcome;
}

ompi_io_outcome ompi_io_collective_run(const ompi_io_access *access)
{
    operation *op = begin(access, true);
    opal_waiter waiter = {0};
    while (!is_finished(op)) {
        waiter.nap = ompi_ft_nap();
        if (step(op))
            waiter = (opal_waiter){0};
        else
            opal_wait(&waiter);
    }
    return end(op);
}

static int poll_nonblocking(void);
static const opal_poller poller = {.poll = poll_nonblocking};

/* Only a file's oldest operation advances, so a turn costs the same however many are outstanding.
 * That holds nobody up, since every rank starts them in the same order. */
static int poll_nonblocking(void)
{
    int events = 0;
    OPAL_LIST_EACH (file, &busy_files, ompi_file, link) {
        operation *op = OPAL_CONTAINER(file->nonblocking.next, operation, link);
        events += step(op);
        if (!is_finished(op))
            continue;
        ompi_io_done_fn *done = op->done;
        void *context = op->context;
        opal_list_remove(&op->link);
        if (opal_list_empty(&file->nonblocking))
            opal_list_remove(&file->link);
        opal_outstanding_work--;
        done(context, end(op));
    }
    if (opal_list_empty(&busy_files))
        opal_poller_remove(&poller);
    return events;
}

void ompi_io_collective_start(const ompi_io_access *access, ompi_io_done_fn *done, void *context)
{
    operation *op = begin(access, false);
    op->done = done;
    op->context = context;
    if (opal_list_empty(&access->file->nonblocking))
        opal_list_append(&busy_files, &access->file->link);
    opal_list_append(&access->file->nonblocking, &op->link);
    opal_outstanding_work++;
    opal_poller_add(&poller);
}

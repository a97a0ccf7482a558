/* Checks a read or a write, finds its place in the view, performs it and reports how it ended. */
#include "ompi/io/access.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "ompi/core/error.h"
#include "ompi/datatype/device.h"
#include "ompi/ft/ft.h"
#include "ompi/io/background.h"
#include "ompi/io/collective.h"
#include "ompi/io/shared.h"
#include "ompi/op/op.h"
#include "opal/progress/lock.h"

/* Checks the access against the file's amode, so all ranks get the same answer. */
static int check_mode(const ompi_file *file, int mode)
{
    if ((mode & OMPI_IO_READ) && (file->amode & MPI_MODE_WRONLY))
        return ompi_error(MPI_ERR_ACCESS, "\"%s\" was opened with MPI_MODE_WRONLY", file->name);
    int error = mode & OMPI_IO_WRITE ? ompi_io_check_writable(file) : MPI_SUCCESS;
    return error || (mode & OMPI_IO_SHARED) ? error : ompi_io_check_seekable(file);
}

static int check_amount(ompi_io_access *access)
{
    int64_t bytes = access->data.bytes;
    if (bytes % access->view.etype_bytes != 0)
        return ompi_error(MPI_ERR_TYPE,
                          "the data has %" PRId64 " bytes, and is not made of etypes of %" PRId64,
                          bytes, access->view.etype_bytes);
    if (bytes > 0 && access->view.filetype->size == 0) {
        if (access->writing)
            return ompi_error(MPI_ERR_TYPE, "the filetype is empty, so the view has no room");
        access->data.bytes = 0;
    }
    return MPI_SUCCESS;
}

/* Collective. Takes room at the shared pointer for all ranks, and stores where ours starts. */
static int claim_in_order(ompi_file *file, int64_t etypes, int64_t *offset)
{
    ompi_comm *comm = file->comm;
    ompi_datatype *type = ompi_type(MPI_INT64_T);
    int64_t through_us;
    int error =
        ompi_scan(&etypes, &through_us, 1, type, ompi_operator(MPI_SUM), comm, OMPI_BLOCKING);
    if (error)
        return error;

    int last = comm->size - 1;
    int64_t start = 0;
    if (comm->rank == last && ompi_shared_pointer_add(file, through_us, &start) != MPI_SUCCESS)
        start = -1;
    error = ompi_bcast(&start, 1, type, last, comm, OMPI_BLOCKING);
    if (!error && (start < 0 || __builtin_add_overflow(start, through_us - etypes, offset)))
        return ompi_error(MPI_ERR_IO, "rank %d cannot move the shared pointer", last);
    return error;
}

/* Sets the position of the access, and moves the pointer that it uses. */
static int place(ompi_io_access *access, int mode, int64_t offset)
{
    ompi_file *file = access->file;
    int64_t etypes = access->data.bytes / access->view.etype_bytes;
    bool individual = !(mode & (OMPI_IO_AT | OMPI_IO_SHARED));
    int error = MPI_SUCCESS;
    if (individual)
        offset = file->position;
    else if ((mode & OMPI_IO_ORDERED) == OMPI_IO_ORDERED)
        error = claim_in_order(file, etypes, &offset);
    else if (mode & OMPI_IO_SHARED)
        error = ompi_shared_pointer_add(file, etypes, &offset);
    if (!error)
        error = ompi_view_check_range(&access->view, offset, access->data.bytes, &access->position);
    if (!error && individual)
        file->position += etypes;
    return error;
}

/* After an error, the access is an empty one, with which this rank can still take part. */
static int prepare(ompi_io_access *access, ompi_file *file, int mode, int64_t offset,
                   const void *buffer, int64_t count, ompi_datatype *type)
{
    ompi_io_choice sieving =
        mode & OMPI_IO_WRITE ? file->hints.sieve_writes : file->hints.sieve_reads;
    *access = (ompi_io_access){.file = file,
                               .writing = mode & OMPI_IO_WRITE,
                               .atomic = file->atomic,
                               .may_sieve = sieving != OMPI_IO_DISABLE,
                               .locks_writes = file->locks_writes,
                               .view = file->view};
    int error = ompi_io_data_init(&access->data, file->datarep, (void *)buffer, count, type);
    if (!error)
        error = check_amount(access);
    if (error)
        access->data.bytes = 0;
    int placing = place(access, mode, offset);
    if (placing)
        access->data.bytes = 0;
    return placing ? placing : error;
}

/* Whether the access goes through collective.c. All ranks get the same answer. Ordered accesses do
 * not, since they follow one another in the file and never interleave. */
static bool is_collective(const ompi_file *file, int mode)
{
    return (mode & OMPI_IO_ORDERED) == OMPI_IO_ALL && file->comm->size > 1 && !file->atomic &&
           file->datarep->kind != OMPI_DATAREP_USER;
}

static ompi_io_outcome perform_alone(const ompi_io_access *access)
{
    ompi_io_access_retain(access);
    opal_unlock();
    ompi_io_outcome outcome = ompi_io_transfer(access);
    opal_lock();
    ompi_io_access_release(access);
    access->file->unsynced |= access->writing;
    return outcome;
}

static int report(const ompi_file *file, int mode, ompi_io_outcome outcome, MPI_Status *status)
{
    ompi_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, outcome.bytes);
    const char *action = mode & OMPI_IO_WRITE ? "write" : "read";
    if (outcome.cause || !outcome.error)
        return ompi_io_error(outcome.cause, action, file->name);
    if (outcome.error == OMPI_ERR_DEVICE)
        return ompi_error(outcome.error, "cannot %s \"%s\": a copy to or from device memory failed",
                          action, file->name);
    bool converting =
        outcome.error == MPI_ERR_CONVERSION || outcome.error == MPI_ERR_VALUE_TOO_LARGE;
    return ompi_error(outcome.error, "cannot %s \"%s\": %s", action, file->name,
                      converting ? "the representation's conversion failed"
                                 : "the exchange with another rank failed");
}

int ompi_file_access(ompi_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                     ompi_datatype *type, MPI_Status *status)
{
    int error = check_mode(file, mode);
    if (error || (error = ompi_ft_check_usable(file->comm)))
        return error;
    ompi_ft_begin_access(file->comm);
    ompi_io_access access;
    error = prepare(&access, file, mode, offset, buffer, count, type);
    ompi_io_outcome outcome =
        is_collective(file, mode) ? ompi_io_collective_run(&access) : perform_alone(&access);
    ompi_ft_end_access(file->comm);
    return error ? error : report(file, mode, outcome, status);
}

/* An access that needs no other rank, in the I/O thread. */
typedef struct lone_job {
    ompi_io_job job;
    ompi_io_access access;
    ompi_io_outcome outcome;
    ompi_io_done_fn *done;
    void *context;
} lone_job;

static void work_alone(ompi_io_job *job)
{
    lone_job *own = (lone_job *)job;
    own->outcome = ompi_io_transfer(&own->access);
}

static void end_alone(ompi_io_job *job)
{
    lone_job *own = (lone_job *)job;
    ompi_file *file = own->access.file;
    ompi_io_access_release(&own->access);
    file->unsynced |= own->access.writing;
    file->pending--;
    own->done(own->context, own->outcome);
    free(own);
}

/* A user's conversion must run in the user's thread, and that thread has selected the device. */
static bool needs_this_thread(const ompi_io_data *data)
{
    return data->datarep->kind == OMPI_DATAREP_USER ||
           opal_on_device(ompi_displace(data->buffer, data->type->true_lb));
}

/* Calls `done` now or from later progress. Until then the file counts as being accessed. */
static void launch(const ompi_io_access *access, int mode, ompi_io_done_fn *done, void *context)
{
    if (is_collective(access->file, mode)) {
        ompi_io_collective_start(access, done, context);
    } else if (ompi_io_is_brief(access) || needs_this_thread(&access->data)) {
        done(context, perform_alone(access));
    } else {
        lone_job *own = opal_alloc(1, sizeof *own);
        *own = (lone_job){.job = {.work = work_alone, .done = end_alone},
                          .access = *access,
                          .done = done,
                          .context = context};
        ompi_io_access_retain(access);
        access->file->pending++;
        ompi_io_submit(&own->job);
    }
}

static void complete_split(void *context, ompi_io_outcome outcome)
{
    ompi_file *file = context;
    file->split_outcome = outcome;
    file->split_ended = true;
    ompi_ft_end_access(file->comm);
}

static void await_split(ompi_file *file)
{
    for (opal_waiter waiter = {0}; !file->split_ended; opal_wait(&waiter))
        waiter.nap = ompi_ft_nap();
    file->split_mode = 0;
}

int ompi_file_begin(ompi_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                    ompi_datatype *type)
{
    if (file->split_mode)
        return ompi_error(MPI_ERR_IO, "a split collective has begun on fh, and has not ended");
    int error = check_mode(file, mode);
    if (error || (error = ompi_ft_check_usable(file->comm)))
        return error;
    ompi_ft_begin_access(file->comm);
    ompi_io_access access;
    error = prepare(&access, file, mode, offset, buffer, count, type);
    file->split_mode = mode;
    file->split_ended = false;
    launch(&access, mode, complete_split, file);
    if (error) /* no call will end it */
        await_split(file);
    return error;
}

int ompi_file_end(ompi_file *file, int mode, MPI_Status *status)
{
    if (file->split_mode != mode)
        return ompi_error(MPI_ERR_IO, "no split collective of this kind has begun on fh");
    await_split(file);
    return report(file, mode, file->split_outcome, status);
}

/* The state of a request, kept so that the thread that asks for the status learns the reason. */
typedef struct result {
    int mode;
    ompi_io_outcome outcome;
} result;

static int query_result(ompi_request *request)
{
    const result *known = request->state;
    return report((ompi_file *)request->owner, known->mode, known->outcome, &request->status);
}

static int free_result(ompi_request *request)
{
    free(request->state);
    return MPI_SUCCESS;
}

static ompi_request *new_request(ompi_file *file, int mode)
{
    static const ompi_request_ops alone = {.query = query_result, .free = free_result};
    static const ompi_request_ops collective = {
        .query = query_result, .free = free_result, .collective = true};
    ompi_request *request = ompi_request_new(mode & OMPI_IO_ALL ? &collective : &alone, file);
    result *known = request->state = opal_alloc(1, sizeof *known);
    known->mode = mode;
    return request;
}

static void complete_request(void *context, ompi_io_outcome outcome)
{
    ompi_request *request = context;
    result *known = request->state;
    known->outcome = outcome;
    ompi_ft_end_access(((ompi_file *)request->owner)->comm);
    ompi_request_complete(request, outcome.error);
}

int ompi_file_start(ompi_file *file, int mode, int64_t offset, const void *buffer, int64_t count,
                    ompi_datatype *type, ompi_request **request)
{
    int error = check_mode(file, mode);
    if (error || (error = ompi_ft_check_usable(file->comm)))
        return error;
    ompi_ft_begin_access(file->comm); /* until complete_request() */
    ompi_io_access access;
    error = prepare(&access, file, mode, offset, buffer, count, type);
    ompi_request *started = new_request(file, mode);
    launch(&access, mode, complete_request, started);
    if (error)
        ompi_request_abandon(started);
    else
        *request = started;
    return error;
}

/* The life of a request, and the pool. A spare request already has the handle of its next use,
 * which OMPI_NO_KIND hides from lookups. */
#include "ompi/core/request.h"

#include <stdlib.h>

#include "generated/request.h"
#include "ompi/core/error.h"
#include "ompi/core/notifier.h"

enum { SLAB = 64 };

const ompi_request_ops ompi_no_ops;

ompi_request ompi_request_done = {
    .ops = &ompi_no_ops, .active = true, .complete = true, .status = OMPI_EMPTY_STATUS};
ompi_request *ompi_spare_requests;
unsigned ompi_completions;

static ompi_request **slabs;
static size_t slab_count;

__attribute__((constructor)) static void name_done(void)
{
    ompi_object_init(&ompi_request_done, OMPI_REQUEST, NULL);
}

void ompi_grow_request_pool(void)
{
    slabs = opal_resize(slabs, slab_count + 1, sizeof(ompi_request *));
    ompi_request *slab = slabs[slab_count++] = opal_alloc_lines(SLAB, sizeof *slab);
    for (int i = 0; i < SLAB; i++) {
        ompi_object_init(&slab[i], OMPI_NO_KIND, NULL);
        slab[i].next_spare = i + 1 < SLAB ? &slab[i + 1] : NULL;
    }
    ompi_spare_requests = slab;
}

ompi_request *ompi_request_next(size_t *cursor)
{
    while (*cursor < slab_count * SLAB) {
        ompi_request *request = &slabs[*cursor / SLAB][*cursor % SLAB];
        ++*cursor;
        if (request->object.kind == OMPI_REQUEST)
            return request;
    }
    return NULL;
}

static inline int destroy(ompi_request *request)
{
    request->object.kind = OMPI_NO_KIND;
    int error = OPAL_UNLIKELY(request->ops->free) ? request->ops->free(request) : MPI_SUCCESS;
    ompi_request_recycle(request);
    return error;
}

void ompi_request_announce(ompi_request *request)
{
    if (OPAL_UNLIKELY(opal_sleeping_threads))
        opal_wake_threads();
    if (request->waiter && opal_threaded)
        opal_wake_follower(request->waiter);
    if (OPAL_UNLIKELY(request->on_complete))
        request->on_complete(request);
    else if (OPAL_UNLIKELY(request->abandoned))
        destroy(request);
}

int ompi_request_abandon(ompi_request *request)
{
    if (request == &ompi_request_done)
        return MPI_SUCCESS;
    if (!request->active || request->complete)
        return destroy(request);
    request->abandoned = true;
    if (request->on_complete != ompi_notify)
        request->on_complete = NULL;
    return MPI_SUCCESS;
}

static inline int inspect(ompi_request *request, MPI_Status *status)
{
    int error = OPAL_UNLIKELY(request->ops->query) ? request->ops->query(request) : MPI_SUCCESS;
    ompi_request_copy_status(request, status);
    if (OPAL_LIKELY(error || !request->status.MPI_ERROR))
        return error;
    error = request->status.MPI_ERROR;
    if (request->transfer.type)
        ompi_hooks.explain_transfer(request, error);
    else if (!request->ops->query)
        ompi_error_reason(error, error == OMPI_ERR_DEVICE
                                     ? "a rank could not copy to or from device memory"
                                     : "the operation failed");
    return error;
}

int ompi_request_inspect(ompi_request *request, MPI_Status *status)
{
    return inspect(request, status);
}

int ompi_request_retire(ompi_request *request, MPI_Status *status)
{
    int error = inspect(request, status);
    if (request == &ompi_request_done)
        return MPI_SUCCESS;
    if (request->ops->start) {
        request->active = request->complete = false;
        return error;
    }
    int late_error = destroy(request);
    return late_error ? late_error : error;
}

int ompi_request_await(ompi_request *request, MPI_Status *status)
{
    opal_waiter waiter = {.by_name = true};
    while (!request->complete) {
        if (OPAL_UNLIKELY(opal_peer_failures) && ompi_hooks.is_held_up(request)) {
            ompi_request_cancel(request);
            request->status = (MPI_Status){MPI_ANY_SOURCE, MPI_ANY_TAG, MPIX_ERR_PROC_FAILED};
        } else {
            request->waiter = opal_thread_pointer();
            opal_wait(&waiter);
        }
    }
    opal_wait_end(&waiter);
    return !status && ompi_request_retire_quietly(request) ? MPI_SUCCESS
                                                           : ompi_request_retire(request, status);
}

int ompi_request_cancel(ompi_request *request)
{
    return request->ops->cancel && !request->complete ? request->ops->cancel(request) : MPI_SUCCESS;
}

/* The user's calls on one request. Errors go to the handler of its communicator. */

static int blame(ompi_request *request, int error)
{
    if (error)
        ompi_error_blame(request->owner);
    return error;
}

int ompi_start(ompi_request *request)
{
    if (!request->ops->start)
        return blame(request, ompi_error(MPI_ERR_REQUEST, "the request is not persistent"));
    if (request->active)
        return blame(request, ompi_error(MPI_ERR_REQUEST, "the request is active already"));
    ompi_request_activate(request);
    int error = request->ops->start(request);
    if (error)
        request->active = request->complete = false;
    return blame(request, error);
}

int ompi_startall(int count, MPI_Request array_of_requests[])
{
    for (int i = 0; i < count; i++)
        if (!ompi_lookup(array_of_requests[i], OMPI_REQUEST))
            return ompi_bad_handle("array_of_requests", array_of_requests[i], OMPI_REQUEST);
    int error = MPI_SUCCESS;
    for (int i = 0; !error && i < count; i++)
        error = ompi_start(ompi_lookup(array_of_requests[i], OMPI_REQUEST));
    return error;
}

int ompi_cancel(ompi_request **handle)
{
    ompi_request *request = *handle;
    if (request->active && request->ops->collective)
        return blame(request,
                     ompi_error(MPI_ERR_REQUEST, "this kind of request cannot be cancelled"));
    /* A generalized request's cancel callback runs even when the request is complete. */
    bool tell = request->active && request->ops->cancel &&
                (!request->complete || request->ops == &ompi_generalized_ops);
    return tell ? blame(request, request->ops->cancel(request)) : MPI_SUCCESS;
}

int ompi_request_free(ompi_request **handle)
{
    ompi_request *request = *handle;
    if (request->active && !request->complete && request->ops->collective)
        return blame(request, ompi_error(MPI_ERR_REQUEST,
                                         "this kind of request cannot be freed while active"));
    if (request->abandoned)
        return blame(request, ompi_error(MPI_ERR_REQUEST, "the request has been freed already"));
    *handle = NULL;
    return ompi_request_abandon(request);
}

static void free_buffer(ompi_request *send)
{
    free(send->state);
    ompi_request_retire(send, NULL);
}

void ompi_request_abandon_with(ompi_request *send, void *buffer)
{
    if (send->complete) {
        free(buffer);
        ompi_request_retire(send, NULL);
    } else {
        send->state = buffer;
        send->on_complete = free_buffer;
    }
}

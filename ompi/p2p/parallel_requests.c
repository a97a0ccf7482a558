/* Requests for threads that work in parallel: each one's spares, and its waits and tests. */
#include "ompi/p2p/parallel.h"

enum { BATCH = 32 }; /* of the requests that move between a thread and the pool */

static opal_spinlock pool_lock;

static void move_spare(ompi_request **from, ompi_request **to)
{
    ompi_request *request = *from;
    *from = request->next_spare;
    request->next_spare = *to;
    *to = request;
}

bool ompi_parallel_restock(opal_thread *self, int count)
{
    ompi_request *own = self->spare_requests;
    opal_spin_lock(&pool_lock);
    for (; self->spare_count < BATCH && ompi_spare_requests; self->spare_count++)
        move_spare(&ompi_spare_requests, &own);
    opal_spin_unlock(&pool_lock);
    self->spare_requests = own;
    return self->spare_count >= count;
}

/* A thread may complete the requests that another makes. */
static OPAL_NOINLINE void return_surplus(opal_thread *self)
{
    ompi_request *own = self->spare_requests;
    opal_spin_lock(&pool_lock);
    for (int i = 0; i < BATCH; i++, self->spare_count--)
        move_spare(&own, &ompi_spare_requests);
    opal_spin_unlock(&pool_lock);
    self->spare_requests = own;
}

void ompi_parallel_recycle(opal_thread *self, ompi_request *request)
{
    request->object.kind = OMPI_NO_KIND;
    if (ompi_object_keeps_slot(&request->object)) /* or else the user has not seen it */
        ompi_object_renew(&request->object);
    opal_add_later(self, &request->owner->references, -1);
    opal_add_later(self, &request->transfer.type->object.references, -1);
    request->next_spare = self->spare_requests;
    self->spare_requests = request;
    if (OPAL_UNLIKELY(++self->spare_count > 8 * BATCH))
        return_surplus(self);
}

static inline bool is_transfer(const ompi_request *request)
{
    const ompi_request_ops *ops = request->ops;
    return ops == &ompi_receive_ops || request == &ompi_request_done || ops == &ompi_send_ops ||
           ops == &ompi_persistent_receive_ops || ops == &ompi_persistent_send_ops;
}

/* Whether a complete transfer has succeeded, and its end destroys nothing and moves no handle. */
static inline bool may_retire(const ompi_request *request)
{
    if (request == &ompi_request_done || request->ops->start)
        return !request->status.MPI_ERROR;
    return !request->status.MPI_ERROR && request->owner && request->owner->kind == OMPI_COMM &&
           !request->transfer.type->freed && ompi_object_keeps_slot(&request->object);
}

/* Returns whether the request's handle is now void. */
static inline bool retire(opal_thread *self, ompi_request *request, MPI_Status *status)
{
    ompi_request_copy_status(request, status);
    if (request == &ompi_request_done)
        return true;
    if (request->ops->start) {
        request->active = request->complete = false;
        return false;
    }
    ompi_parallel_recycle(self, request);
    return true;
}

bool ompi_parallel_await(opal_thread *self, ompi_request *request, MPI_Status *status)
{
    for (opal_waiter waiter = {0}; !ompi_parallel_is_complete(request);)
        if (!opal_wait_shared(self, &waiter))
            return false;
    return may_retire(request) && retire(self, request, status);
}

/* Finds the request, or NULL for the null handle and an idle request. Returns false for a handle
 * that only the exclusive lock's holder can deal with. */
static inline bool find(MPI_Request handle, ompi_request **request)
{
    *request = NULL;
    if (handle == MPI_REQUEST_NULL)
        return true;
    ompi_request *found = ompi_lookup(handle, OMPI_REQUEST);
    if (OPAL_UNLIKELY(!found || found->abandoned || !is_transfer(found)))
        return false;
    *request = found->active ? found : NULL;
    return true;
}

bool ompi_parallel_complete_any(opal_thread *self, int count, const MPI_Request handles[],
                                int *index, int *flag, MPI_Status *status, ompi_manner manner)
{
    opal_waiter waiter = {0};
    for (bool polled = false;; polled = true) {
        bool any_active = false;
        for (int i = 0; i < count; i++) {
            ompi_request *request;
            if (!find(handles[i], &request))
                return false;
            any_active |= request != NULL;
            if (!request || !ompi_parallel_is_complete(request))
                continue;
            if (!may_retire(request))
                return false;
            if (retire(self, request, status))
                ((MPI_Request *)handles)[i] = MPI_REQUEST_NULL;
            *index = i;
            if (flag)
                *flag = true;
            return true;
        }
        if (!any_active)
            return false;
        if (manner == OMPI_TEST && polled)
            break;
        if (!opal_wait_shared(self, &waiter))
            return false;
    }
    *index = MPI_UNDEFINED;
    *flag = false;
    return true;
}

static bool retire_all(opal_thread *self, int count, MPI_Request handles[], MPI_Status statuses[],
                       ompi_manner manner)
{
    ompi_request *request;
    for (int i = 0; i < count; i++)
        if (!find(handles[i], &request) || (request && !may_retire(request)))
            return false;
    for (int i = 0; i < count; i++) {
        MPI_Status *status = statuses ? &statuses[i] : NULL;
        find(handles[i], &request);
        if (!request)
            ompi_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        else if (retire(self, request, status))
            handles[i] = MPI_REQUEST_NULL;
        if (status && (!request || manner == OMPI_WAIT)) /* as in ompi_complete_all() */
            status->MPI_ERROR = MPI_SUCCESS;
    }
    return true;
}

bool ompi_parallel_complete_all(opal_thread *self, int count, const MPI_Request handles[],
                                int *flag, MPI_Status statuses[], ompi_manner manner)
{
    opal_waiter waiter = {0};
    bool polled = false;
    for (int i = 0; i < count;) {
        ompi_request *request;
        if (!find(handles[i], &request))
            return false;
        if (!request || ompi_parallel_is_complete(request)) {
            i++;
        } else if (manner == OMPI_TEST && polled) {
            *flag = false;
            return true;
        } else if (!(polled = opal_wait_shared(self, &waiter))) {
            return false;
        }
    }
    if (flag)
        *flag = true;
    return retire_all(self, count, (MPI_Request *)handles, statuses, manner);
}

/* Waiting for, testing and asking about one request, any, some or all. */
#include "ompi/core/completion.h"

#include "generated/request.h"
#include "ompi/core/error.h"
#include "ompi/core/request.h"

/* The request, or NULL for the null handle and an idle request. */
static inline ompi_request *active(MPI_Request handle)
{
    ompi_request *request = ompi_lookup(handle, OMPI_REQUEST);
    return request && request->active ? request : NULL;
}

static inline bool is_held_up(ompi_request *request)
{
    return OPAL_UNLIKELY(opal_peer_failures) && ompi_hooks.is_held_up(request);
}

/* Whether a wait for it may return. */
static inline bool is_ready(ompi_request *request)
{
    return request->complete || is_held_up(request);
}

static inline bool is_valid(MPI_Request handle, const ompi_request *request)
{
    return OPAL_LIKELY(request ? !request->abandoned : handle == MPI_REQUEST_NULL);
}

static inline int check(const char *name, int count, const MPI_Request handles[])
{
    for (int i = 0; i < count; i++)
        if (!is_valid(handles[i], ompi_lookup(handles[i], OMPI_REQUEST)))
            return ompi_bad_handle(name, handles[i], OMPI_REQUEST);
    return MPI_SUCCESS;
}

static void empty(MPI_Status *status)
{
    ompi_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    if (status)
        status->MPI_ERROR = MPI_SUCCESS;
}

/* Reports on a request that is ready, and retires it unless we only ask. */
static inline int take(ompi_request *request, const MPI_Request *handle, MPI_Status *status,
                       ompi_manner manner)
{
    if (OPAL_UNLIKELY(!request->complete || request->status.MPI_ERROR))
        ompi_error_blame(request->owner);
    if (OPAL_UNLIKELY(!request->complete))
        return ompi_error(MPIX_ERR_PROC_FAILED_PENDING,
                          "a rank that might have sent the message has died");
    if (manner == OMPI_ASK)
        return ompi_request_inspect(request, status);
    bool persistent = request->ops->start;
    int error = ompi_request_retire(request, status);
    if (!persistent)
        *(MPI_Request *)handle = MPI_REQUEST_NULL;
    return error;
}

/* Waits until some request has completed, or for a test polls once. Returns whether to look at the
 * requests again. So a turn of progress costs the same however many there are. */
static inline bool persevere(ompi_manner manner, opal_waiter *waiter, bool *polled)
{
    unsigned before = ompi_completions;
    if (manner == OMPI_WAIT) {
        do
            opal_wait(waiter);
        while (ompi_completions == before && !opal_peer_failures);
    } else if (*polled || !opal_poll()) {
        return false;
    }
    return *polled = true;
}

/* The index of the first request that is ready or has a bad handle; `count` if there is none, or
 * MPI_UNDEFINED if none is active. */
OPAL_INLINE int first_ready(int count, const MPI_Request handles[], ompi_manner manner)
{
    bool any_active = false;
    for (int i = 0; i < count; i++) {
        if (handles[i] == MPI_REQUEST_NULL)
            continue;
        ompi_request *request = ompi_lookup(handles[i], OMPI_REQUEST);
        if (!is_valid(handles[i], request) || (request->active && is_ready(request)))
            return i;
        any_active |= request->active;
        if (manner == OMPI_WAIT && request->active)
            request->waiter = opal_thread_pointer();
    }
    return any_active ? count : MPI_UNDEFINED;
}

/* The same, after waiting or polling. */
OPAL_INLINE int find_ready(int count, const MPI_Request handles[], ompi_manner manner)
{
    opal_waiter waiter = {.by_name = true};
    bool polled = false;
    int found;
    do
        found = first_ready(count, handles, manner);
    while (found == count && persevere(manner, &waiter, &polled));
    opal_wait_end(&waiter);
    return found;
}

OPAL_INLINE int complete_any(const char *name, int count, const MPI_Request handles[], int *index,
                             int *flag, MPI_Status *status, ompi_manner manner)
{
    int found = find_ready(count, handles, manner);
    int error = found >= 0 && found < count ? check(name, 1, &handles[found]) : MPI_SUCCESS;
    if (error)
        return error;
    ompi_request *request = found >= 0 && found < count ? active(handles[found]) : NULL;
    *index = request ? found : MPI_UNDEFINED;
    if (flag)
        *flag = request ? request->complete : found == MPI_UNDEFINED;
    if (found == MPI_UNDEFINED)
        empty(status);
    return request ? take(request, &handles[found], status, manner) : MPI_SUCCESS;
}

/* The fast path of a test: every request is still pending, and a poll finds nothing. */
OPAL_INLINE bool test_is_in_vain(int count, const MPI_Request handles[], ompi_manner manner)
{
    if (manner == OMPI_WAIT || OPAL_UNLIKELY(opal_peer_failures))
        return false;
    bool any_active = false;
    for (int i = 0; i < count; i++) {
        if (handles[i] == MPI_REQUEST_NULL)
            continue;
        const ompi_request *request = ompi_lookup(handles[i], OMPI_REQUEST);
        if (OPAL_UNLIKELY(!request || !request->active || request->complete || request->abandoned))
            return false;
        any_active = true;
    }
    return OPAL_LIKELY(any_active) && OPAL_LIKELY(!opal_poll());
}

int ompi_complete_one(const MPI_Request *handle, int *flag, MPI_Status *status, ompi_manner manner)
{
    if (test_is_in_vain(1, handle, manner)) {
        *flag = false;
        return MPI_SUCCESS;
    }
    int index;
    return complete_any("request", 1, handle, &index, flag, status, manner);
}

int ompi_wait_timeout(MPI_Request *handle, double seconds, int *flag, MPI_Status *status)
{
    if (!(seconds >= 0))
        return ompi_error(MPI_ERR_ARG, "seconds is %g, and must be 0 or more", seconds);
    const double century = 100 * 365 * 86400.0; /* which still fits in ns */
    int64_t deadline = opal_now() + (int64_t)(OPAL_MIN(seconds, century) * 1e9);
    opal_waiter waiter = {0};
    while (first_ready(1, handle, OMPI_WAIT) == 1 && (waiter.nap = deadline - opal_now()) > 0)
        opal_wait(&waiter);
    return ompi_complete_one(handle, flag, status, OMPI_TEST);
}

/* Not inlined, so that the fast path of an unsuccessful test saves few registers. */
static OPAL_NOINLINE int complete_any_in_full(int count, const MPI_Request handles[], int *index,
                                              int *flag, MPI_Status *status, ompi_manner manner)
{
    return complete_any("array_of_requests", count, handles, index, flag, status, manner);
}

int ompi_complete_any(int count, const MPI_Request handles[], int *index, int *flag,
                      MPI_Status *status, ompi_manner manner)
{
    if (OPAL_LIKELY(test_is_in_vain(count, handles, manner))) {
        *index = MPI_UNDEFINED;
        *flag = false;
        return MPI_SUCCESS;
    }
    return complete_any_in_full(count, handles, index, flag, status, manner);
}

/* A call that fills several statuses sets their error fields only if one of them is an error. */
static OPAL_COLD void note_error(MPI_Status statuses[], int position, int error, bool first)
{
    for (int i = 0; statuses && first && i < position; i++)
        statuses[i].MPI_ERROR = MPI_SUCCESS;
    if (statuses)
        statuses[position].MPI_ERROR = error;
}

static OPAL_COLD int in_status(int index)
{
    return ompi_error(MPI_ERR_IN_STATUS, "array_of_requests[%d] failed: %s", index,
                      ompi_error_last_reason());
}

int ompi_complete_some(int count, const MPI_Request handles[], int *outcount, int indices[],
                       MPI_Status statuses[], ompi_manner manner)
{
    int error = check("array_of_requests", count, handles);
    if (error)
        return error;
    int first = find_ready(count, handles, manner), taken = 0, culprit = -1;
    if (first != MPI_UNDEFINED && !indices)
        return ompi_bad_pointer("array_of_indices");
    for (int i = first; i >= 0 && i < count; i++) {
        ompi_request *request = active(handles[i]);
        if (!request || !is_ready(request))
            continue;
        error = take(request, &handles[i], statuses ? &statuses[taken] : NULL, manner);
        if (OPAL_UNLIKELY(error || culprit >= 0))
            note_error(statuses, taken, error, culprit < 0);
        culprit = error ? i : culprit;
        indices[taken++] = i;
    }
    *outcount = first == MPI_UNDEFINED ? MPI_UNDEFINED : taken;
    return culprit < 0 ? MPI_SUCCESS : in_status(culprit);
}

/* Whether a process failure has hit any request. The others may then never complete. */
static OPAL_COLD bool any_is_lost(int count, const MPI_Request handles[])
{
    for (int i = 0; i < count; i++) {
        ompi_request *request = active(handles[i]);
        int error = request && request->complete ? request->status.MPI_ERROR : MPI_SUCCESS;
        if (error == MPIX_ERR_PROC_FAILED || (request && is_held_up(request)))
            return true;
    }
    return false;
}

/* Skips the requests from `next` on that need no more waiting, and returns the index of the first
 * that does. With `retires`, it also retires those that have simply succeeded. */
static inline int settle(int next, int count, const MPI_Request handles[], bool retires)
{
    for (; next < count; next++) {
        ompi_request *request = active(handles[next]);
        if (request && !request->complete)
            break;
        if (retires && request && ompi_request_retire_quietly(request))
            ((MPI_Request *)handles)[next] = MPI_REQUEST_NULL;
    }
    return next;
}

int ompi_complete_all(int count, const MPI_Request handles[], int *flag, MPI_Status statuses[],
                      ompi_manner manner)
{
    /* A test looks no further than the first request that is pending. */
    int error = manner == OMPI_WAIT ? check("array_of_requests", count, handles) : MPI_SUCCESS;
    if (error)
        return error;
    opal_waiter waiter = {.by_name = true};
    bool polled = false, lost = false;
    int settled = 0;
    do {
        settled = settle(settled, count, handles, !statuses && manner == OMPI_WAIT);
        if (settled < count && manner == OMPI_WAIT)
            active(handles[settled])->waiter = opal_thread_pointer();
        lost = OPAL_UNLIKELY(opal_peer_failures) && any_is_lost(count, handles);
    } while (settled < count && !lost && persevere(manner, &waiter, &polled));
    opal_wait_end(&waiter);
    if (manner != OMPI_WAIT)
        error = check("array_of_requests", lost || settled == count ? count : settled + 1, handles);
    if (error)
        return error;
    if (flag)
        *flag = settled == count;
    if (settled < count && !lost)
        return MPI_SUCCESS;

    int culprit = -1, first = 0;
    while (!statuses && first < count && handles[first] == MPI_REQUEST_NULL)
        first++;
    for (int i = first; i < count; i++) {
        ompi_request *request = active(handles[i]);
        MPI_Status *status = statuses ? &statuses[i] : NULL;
        error = MPI_SUCCESS;
        if (!request)
            empty(status);
        else
            error =
                is_ready(request) ? take(request, &handles[i], status, manner) : MPI_ERR_PENDING;
        if (OPAL_UNLIKELY(error || culprit >= 0))
            note_error(statuses, i, error, culprit < 0);
        else if (status && manner == OMPI_WAIT) /* as other MPIs do; programs read it */
            status->MPI_ERROR = MPI_SUCCESS;
        if (OPAL_UNLIKELY(error) && (culprit < 0 || error != MPI_ERR_PENDING))
            culprit = i;
    }
    return culprit < 0 ? MPI_SUCCESS : in_status(culprit);
}

/* Requests of every kind, and statuses. Callers hold the lock.
 *
 * A request is idle (persistent ones only), then active, then complete, and then the one who waits
 * for it retires it. The pool owns the memory, so requests are not reference-counted. */
#ifndef OMPI_CORE_REQUEST_H
#define OMPI_CORE_REQUEST_H

#include <string.h>

#include "ompi/core/hooks.h"
#include "ompi/core/object.h"
#include "opal/progress/leader.h"
#include "opal/progress/lock.h"

/* What differs between kinds of request. All are optional. */
typedef struct ompi_request_ops {
    int (*start)(ompi_request *request);  /* present in a persistent request, and only there */
    int (*cancel)(ompi_request *request); /* absent: the operation just completes */
    int (*query)(ompi_request *request);  /* updates the status, and gives an error's reason */
    int (*free)(ompi_request *request);   /* frees `state` */
    bool collective; /* the user may not cancel it, or free it while it is active */
} ompi_request_ops;

extern const ompi_request_ops ompi_generalized_ops;

struct ompi_request {
    _Alignas(OPAL_CACHE_LINE) ompi_object object;
    const ompi_request_ops *ops;
    ompi_object *owner; /* a reference to the communicator, window or file that gets its errors */
    bool active, complete;
    bool abandoned;    /* freed by its holder while active; destroyed on completion */
    bool observed;     /* ompi/diagnose remembers where it came from */
    MPI_Status status; /* MPI_ERROR holds the outcome */

    /* Optional, for the library's own requests; set it only while the request is not complete. It
     * is called on completion, perhaps inside a packet handler, and may free the request. */
    void (*on_complete)(ompi_request *request);
    void *state;  /* the creator's */
    void *waiter; /* the opal_thread_pointer() of a thread that may sleep on it, or NULL */
    ompi_transfer transfer;
    ompi_request *next_spare;
};

/* For the inline functions. */
#define OMPI_EMPTY_STATUS                                                                          \
    {                                                                                              \
        MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS                                                   \
    }
extern const ompi_request_ops ompi_no_ops;
extern OPAL_NEAR ompi_request *ompi_spare_requests;
extern OPAL_NEAR unsigned ompi_completions; /* grows, and wraps, with each one */
OPAL_COLD void ompi_grow_request_pool(void);
void ompi_request_announce(ompi_request *request);

/* Sets up a spare request, which takes over a reference to `owner`. */
static inline void ompi_request_init(ompi_request *request, const ompi_request_ops *ops,
                                     void *owner)
{
    request->object.kind = OMPI_REQUEST;
    request->ops = ops ? ops : &ompi_no_ops;
    request->owner = owner;
    request->active = !request->ops->start;
    request->complete = request->abandoned = request->observed = false;
    request->status = (MPI_Status)OMPI_EMPTY_STATUS;
    request->on_complete = NULL;
    request->state = request->waiter = NULL;
    request->transfer.type = NULL;
}

/* A new request with an empty status, active unless it is persistent. `owner` may be NULL. */
static inline ompi_request *ompi_request_new(const ompi_request_ops *ops, void *owner)
{
    if (OPAL_UNLIKELY(!ompi_spare_requests))
        ompi_grow_request_pool();
    ompi_request *request = ompi_spare_requests;
    ompi_spare_requests = request->next_spare;
    ompi_request_init(request, ops, ompi_retain(owner));
    return request;
}

/* Gives a request back to the pool, with no call of its operations. */
static inline void ompi_request_recycle(ompi_request *request)
{
    request->object.kind = OMPI_NO_KIND;
    ompi_object_renew(&request->object);
    ompi_release(request->transfer.type);
    ompi_release(request->owner);
    request->next_spare = ompi_spare_requests;
    ompi_spare_requests = request;
}

/* Returns the requests in use in turn, then NULL. Start with *cursor 0. Any may end meanwhile. */
ompi_request *ompi_request_next(size_t *cursor);

/* Stands for any operation that has already succeeded and has an empty status. It is shared, so
 * never change it; retiring it does nothing. */
extern OPAL_NEAR ompi_request ompi_request_done;

/* Marks an active request complete with this outcome. The request may be gone afterwards. */
static inline void ompi_request_complete(ompi_request *request, int error)
{
    OPAL_ASSERT(request->active && request != &ompi_request_done);
    request->status.MPI_ERROR = error;
    request->complete = true;
    ompi_completions++;
    if (OPAL_UNLIKELY(opal_sleeping_threads || opal_threaded || request->on_complete ||
                      request->abandoned))
        ompi_request_announce(request);
}

/* Frees a request now, or when it completes if it is active. */
int ompi_request_abandon(ompi_request *request);

/* The same for a send of the library's own, whose buffer it then frees too. */
void ompi_request_abandon_with(ompi_request *send, void *buffer);

/* The outcome of a complete request, as ompi_request_retire() gives it. The request stays. */
int ompi_request_inspect(ompi_request *request, MPI_Status *status);

/* Takes the outcome of a complete request, and its status if that is not NULL (MPI_ERROR is left
 * alone). Then frees it, or makes it idle if it is persistent. */
int ompi_request_retire(ompi_request *request, MPI_Status *status);

/* Retires a complete request if it succeeded, is not persistent and has no query or free callback.
 * Returns whether it did. */
static inline bool ompi_request_retire_quietly(ompi_request *request)
{
    if (request == &ompi_request_done)
        return true;
    const ompi_request_ops *ops = request->ops;
    if (request->status.MPI_ERROR || ops->start || ops->query || ops->free)
        return false;
    ompi_request_recycle(request);
    return true;
}

/* Runs progress until the request is complete, and retires it. */
int ompi_request_await(ompi_request *request, MPI_Status *status);

/* Asks an active request to end early. It still has to complete. */
int ompi_request_cancel(ompi_request *request);

/* The first step of starting an idle persistent request. */
static inline void ompi_request_activate(ompi_request *request)
{
    request->active = true;
    request->waiter = NULL;
    request->status = (MPI_Status)OMPI_EMPTY_STATUS;
}

/* Starts an idle persistent request. */
int ompi_start(ompi_request *request);

static inline int64_t ompi_status_bytes(const MPI_Status *status)
{
    int64_t bytes;
    memcpy(&bytes, status->MPI_internal, sizeof bytes);
    return bytes;
}

static inline void ompi_status_set_bytes(MPI_Status *status, int64_t bytes)
{
    memcpy(status->MPI_internal, &bytes, sizeof bytes);
}

enum { OMPI_STATUS_CANCELLED = 2 }; /* an index into MPI_internal */

/* Gives a request's status to the user, unless that is ignored. MPI_ERROR is left alone. */
static inline void ompi_request_copy_status(const ompi_request *request, MPI_Status *status)
{
    if (!status)
        return;
    int kept = status->MPI_ERROR;
    *status = request->status;
    status->MPI_ERROR = kept;
}

/* Fills a user's status, unless it is ignored. MPI_ERROR is left alone. */
static inline void ompi_status_fill(MPI_Status *status, int source, int tag, int64_t bytes)
{
    if (!status)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    ompi_status_set_bytes(status, bytes);
    status->MPI_internal[OMPI_STATUS_CANCELLED] = false;
}

#endif

/* Generalized requests, which the user's code completes. Its callbacks run without the lock. */
#include <stdlib.h>

#include "generated/request.h"
#include "ompi/core/error.h"
#include "ompi/core/request.h"
#include "opal/progress/lock.h"

typedef struct callbacks {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *free;
    MPI_Grequest_cancel_function *cancel;
    void *state;
} callbacks;

static int query(ompi_request *request)
{
    const callbacks *user = request->state;
    MPI_Status status = request->status;
    opal_unlock();
    int code = user->query ? user->query(user->state, &status) : MPI_SUCCESS;
    opal_lock();
    status.MPI_ERROR = MPI_SUCCESS;
    request->status = status;
    return ompi_callback_outcome(code, "the request's query callback");
}

static int free_request(ompi_request *request)
{
    callbacks *user = request->state;
    opal_unlock();
    int code = user->free ? user->free(user->state) : MPI_SUCCESS;
    opal_lock();
    free(user);
    return ompi_callback_outcome(code, "the request's free callback");
}

static int cancel(ompi_request *request)
{
    callbacks user = *(const callbacks *)request->state;
    bool complete = request->complete;
    opal_unlock();
    int code = user.cancel ? user.cancel(user.state, complete) : MPI_SUCCESS;
    opal_lock();
    return ompi_callback_outcome(code, "the request's cancel callback");
}

const ompi_request_ops ompi_generalized_ops = {
    .cancel = cancel, .query = query, .free = free_request};

int ompi_grequest_start(MPI_Grequest_query_function *query_fn, MPI_Grequest_free_function *free_fn,
                        MPI_Grequest_cancel_function *cancel_fn, void *extra_state,
                        ompi_request **request)
{
    callbacks *user = opal_alloc(1, sizeof *user);
    *user = (callbacks){query_fn, free_fn, cancel_fn, extra_state};
    *request = ompi_request_new(&ompi_generalized_ops, NULL);
    (*request)->state = user;
    return MPI_SUCCESS;
}

int ompi_grequest_complete(ompi_request *request)
{
    if (request->ops != &ompi_generalized_ops || request->complete)
        return ompi_error(MPI_ERR_REQUEST, "request is not an unfinished generalized request");
    bool abandoned = request->abandoned;
    request->abandoned = false; /* so that the free callback's code reaches this caller */
    ompi_request_complete(request, MPI_SUCCESS);
    return abandoned ? ompi_request_abandon(request) : MPI_SUCCESS;
}

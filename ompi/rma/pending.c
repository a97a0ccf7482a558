/* Keeps track of the operations under way, so that completing them costs what was touched. */
#include "ompi/rma/pending.h"

#include "ompi/ft/ft.h"

static void touch(ompi_rma_member *target)
{
    if (opal_list_empty(&target->in_touched))
        opal_list_append(&target->win->touched, &target->in_touched);
}

void ompi_rma_begin(ompi_rma_pending *pending, ompi_rma_member *target, bool holds_buffer)
{
    ompi_win *win = target->win;
    *pending = (ompi_rma_pending){.serial = ++win->serial, .target = target};
    opal_list_append(&target->pending, &pending->in_target);
    opal_list_append(&win->pending, &pending->in_window);
    target->pending_count++;
    if (holds_buffer)
        ompi_rma_hold_buffer(pending);
    touch(target);
    ompi_ft_begin_access(win->comm);
    ompi_retain(win);
}

void ompi_rma_hold_buffer(ompi_rma_pending *pending)
{
    pending->target->holding_count += !pending->holds_buffer;
    pending->target->win->holding_count += !pending->holds_buffer;
    pending->holds_buffer = true;
}

void ompi_rma_end(ompi_rma_pending *pending, int error)
{
    ompi_rma_member *target = pending->target;
    ompi_win *win = target->win;
    opal_list_remove(&pending->in_target);
    opal_list_remove(&pending->in_window);
    target->pending_count--;
    target->holding_count -= pending->holds_buffer;
    win->holding_count -= pending->holds_buffer;
    OPAL_ASSERT((target->pending_count == 0) == opal_list_empty(&target->pending));
    if (error) {
        target->error = error;
        touch(target);
    }
    if (win->comm) /* the runtime may have closed under an open epoch */
        ompi_ft_end_access(win->comm);
    if (OPAL_UNLIKELY(opal_sleeping_threads))
        opal_wake_threads();
    ompi_release(win);
}

/* The `state` of a user's request counts its parts. The call that made it is one of them, until it
 * has started all the others. */
ompi_request *ompi_rma_add_part(ompi_rma_member *target, ompi_rma_access *access)
{
    if (!access->wants_request)
        return NULL;
    if (!access->request) {
        access->request = ompi_request_new(NULL, target->win);
        access->request->state = (void *)(intptr_t)1;
    }
    access->request->state = (void *)((intptr_t)access->request->state + 1);
    return access->request;
}

int ompi_rma_end_part(ompi_request *request, int error)
{
    if (!request)
        return error;
    if (error)
        request->status.MPI_ERROR = error;
    OPAL_ASSERT(request->state);
    request->state = (void *)((intptr_t)request->state - 1);
    if (!request->state)
        ompi_request_complete(request, request->status.MPI_ERROR);
    return MPI_SUCCESS;
}

int ompi_rma_await_room(ompi_rma_member *target, int most)
{
    for (opal_waiter waiter = {0}; target->pending_count >= most && !target->peer->failed;)
        opal_wait(&waiter);
    return target->peer->failed ? ompi_rma_failed(target->rank) : MPI_SUCCESS;
}

static void push(ompi_rma_member *target, ompi_rma_completion completion)
{
    if (completion != OMPI_RMA_AT_ORIGIN || target->holding_count)
        ompi_rma_dispatch(target);
    if (completion != OMPI_RMA_AT_ORIGIN && target->unflushed)
        ompi_rma_rdma_flush(target);
}

static OPAL_COLD int explain(int error, int rank)
{
    if (error == MPIX_ERR_PROC_FAILED)
        return ompi_rma_failed(rank);
    if (error == OMPI_ERR_DEVICE)
        return ompi_error(error, "an operation on rank %d could not copy to or from device memory",
                          rank);
    if (error == MPI_ERR_RMA_RANGE)
        return ompi_error(error, "an operation was outside the memory attached at rank %d", rank);
    return ompi_error(error, "an operation on rank %d failed", rank);
}

static int take_outcome(ompi_rma_member *target)
{
    int error = target->error;
    target->error = MPI_SUCCESS;
    if (!target->pending_count && !target->unflushed)
        opal_list_remove(&target->in_touched);
    return error ? explain(error, target->rank) : MPI_SUCCESS;
}

/* In both calls, other threads may go on adding operations, which come after `last`. */

int ompi_rma_complete(ompi_rma_member *target, ompi_rma_completion completion)
{
    push(target, completion);
    uint64_t last = target->win->serial;
    const int *awaited =
        completion == OMPI_RMA_AT_TARGET ? &target->pending_count : &target->holding_count;
    opal_waiter waiter = {0};
    while (*awaited &&
           OPAL_CONTAINER(target->pending.next, ompi_rma_pending, in_target)->serial <= last)
        opal_wait(&waiter);
    return take_outcome(target);
}

int ompi_rma_complete_all(ompi_win *win, ompi_rma_completion completion)
{
    OPAL_LIST_EACH (target, &win->touched, ompi_rma_member, in_touched)
        push(target, completion);
    uint64_t last = win->serial;
    opal_waiter waiter = {0};
    while ((completion == OMPI_RMA_AT_TARGET ? !opal_list_empty(&win->pending)
                                             : win->holding_count > 0) &&
           OPAL_CONTAINER(win->pending.next, ompi_rma_pending, in_window)->serial <= last)
        opal_wait(&waiter);
    int outcome = MPI_SUCCESS;
    OPAL_LIST_EACH (target, &win->touched, ompi_rma_member, in_touched) {
        int error = take_outcome(target);
        outcome = error ? error : outcome;
    }
    return outcome;
}

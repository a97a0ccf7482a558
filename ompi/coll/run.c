/* Runs schedules, in the blocking, nonblocking and persistent forms. */
#include "ompi/coll/schedule.h"
#include "ompi/core/failure.h"
#include "ompi/datatype/device.h"
#include "ompi/op/op.h"
#include "ompi/p2p/p2p.h"
#include "opal/progress/thread.h"

static bool is_message(const coll_step *step)
{
    return step->action == COLL_SEND || step->action == COLL_RECV;
}

/* After these errors the run goes on, as the other ranks are waiting for it. */
static bool is_bearable(int error)
{
    return error == MPI_ERR_TRUNCATE || error == OMPI_ERR_DEVICE;
}

/* Starts no more steps, so that no rank takes bad data for a result, and cancels pending ones. */
OPAL_COLD static void give_up(coll_schedule *schedule, int error)
{
    if (schedule->error && !is_bearable(schedule->error))
        return;
    schedule->error = error;
    schedule->end = schedule->started;
    for (int i = schedule->settled; i < schedule->started; i++) {
        coll_step *step = &schedule->steps[i];
        if (is_message(step) && !step->request->complete)
            ompi_request_cancel(step->request);
    }
}

OPAL_COLD static void note_error(coll_schedule *schedule, int error)
{
    if (!is_bearable(error))
        give_up(schedule, error);
    else if (!schedule->error || schedule->error == MPI_ERR_TRUNCATE)
        schedule->error = error;
}

static void copy(coll_schedule *schedule, coll_data to, coll_data from)
{
    if (coll_bytes(from) > coll_bytes(to))
        note_error(schedule, MPI_ERR_TRUNCATE);
    ompi_copy_typed((void *)to.buffer, to.type, from.buffer, from.type,
                    OPAL_MIN(coll_bytes(from), coll_bytes(to)));
}

static void start_step(coll_schedule *schedule, coll_step *step)
{
    void *buffer = (void *)step->data.buffer;
    int64_t count = step->data.count;
    ompi_datatype *type = step->data.type;
    switch (step->action) {
    case COLL_SEND:
        if (OPAL_UNLIKELY(schedule->error == OMPI_ERR_DEVICE)) {
            step->request = ompi_post_spoiled_send(count * type->size, step->peer, step->route->tag,
                                                   step->route->comm, OMPI_CONTEXT_COLLECTIVE);
            break;
        }
        step->request = ompi_post_send(buffer, count, type, step->peer, step->route->tag,
                                       step->route->comm, OMPI_CONTEXT_COLLECTIVE);
        break;
    case COLL_RECV:
        step->request = ompi_post_recv(buffer, count, type, step->peer, step->route->tag,
                                       step->route->comm, OMPI_CONTEXT_COLLECTIVE);
        break;
    case COLL_COPY:
        copy(schedule, step->data, step->source);
        break;
    case COLL_COMBINE:
        ompi_op_combine(schedule->op, step->left, step->right, buffer, count, type);
        break;
    case COLL_HOLD:
        break;
    }
    if (ompi_device_error())
        note_error(schedule, OMPI_ERR_DEVICE);
}

/* Takes the outcomes of the messages so far. Returns the first that is not complete, or NULL. */
static ompi_request *settle(coll_schedule *schedule)
{
    while (schedule->settled < schedule->started) {
        coll_step *step = &schedule->steps[schedule->settled];
        ompi_request *request = is_message(step) ? step->request : &ompi_request_done;
        if (!request->complete)
            return request;
        schedule->settled++;
        if (request == &ompi_request_done)
            continue;
        int error = request->status.MPI_ERROR;
        ompi_request_abandon(request);
        if (error)
            note_error(schedule, error);
    }
    return NULL;
}

/* Runs as far as it can without waiting. Returns the request to wait for, or NULL at the end.
 * It may call the user's operator, and so give up the lock. */
static ompi_request *advance(coll_schedule *schedule)
{
    for (;;) {
        ompi_request *awaited = settle(schedule);
        if (awaited || schedule->started == schedule->end)
            return awaited;
        coll_step *step;
        do {
            step = &schedule->steps[schedule->started++];
            start_step(schedule, step);
        } while (!step->ends_round && schedule->started < schedule->end);
    }
}

static void reset(coll_schedule *schedule)
{
    schedule->started = schedule->settled = 0;
    schedule->error = ompi_ft_check(schedule->across.comm);
    schedule->end = schedule->error ? 0 : schedule->count;
}

/* A rank that sees a failure leaves the collective, so messages from live ranks may never come. */
static void heed_failures(coll_schedule *schedule)
{
    int error = ompi_ft_interruption(schedule->across.comm);
    if (error)
        give_up(schedule, error);
}

OPAL_COLD static int explain(coll_schedule *schedule)
{
    if (schedule->started > schedule->essential)
        return MPI_SUCCESS;
    if (schedule->error == MPI_ERR_TRUNCATE)
        return coll_truncated();
    if (schedule->error == OMPI_ERR_DEVICE)
        return ompi_error(OMPI_ERR_DEVICE, "a rank could not copy to or from device memory");
    int cause = ompi_ft_check(schedule->across.comm);
    return cause ? cause : ompi_error(schedule->error, "a message of the collective failed");
}

static int run_blocking(coll_schedule *schedule)
{
    reset(schedule);
    for (ompi_request *awaited; (awaited = advance(schedule));) {
        opal_waiter waiter = {0};
        while (!awaited->complete) {
            waiter.nap = ompi_ft_nap();
            opal_wait(&waiter);
            heed_failures(schedule);
        }
    }
    int error = schedule->error ? explain(schedule) : MPI_SUCCESS;
    coll_discard(schedule);
    return error;
}

/* The nonblocking runs. One that a thread is advancing is on neither list. */
static opal_list stopped = OPAL_LIST_INIT(stopped); /* waiting for a message */
static opal_list ready = OPAL_LIST_INIT(ready);     /* whose message has completed */

static int poll_runs(void);

static int64_t arm(bool sleeping)
{
    return opal_list_empty(&ready) || opal_in_progress_thread() ? ompi_ft_nap() : 1;
}

static const opal_poller poller = {poll_runs, arm};

/* A packet handler may call this, and must not run an operator, so the poller takes over. */
static void message_completed(ompi_request *message)
{
    coll_schedule *schedule = message->state;
    opal_list_remove(&schedule->link);
    opal_list_append(&ready, &schedule->link);
}

static void resume(coll_schedule *schedule)
{
    ompi_request *awaited = advance(schedule);
    if (awaited) {
        awaited->on_complete = message_completed;
        awaited->state = schedule;
        opal_list_append(&stopped, &schedule->link);
        opal_poller_add(&poller);
        return;
    }
    ompi_request *request = schedule->request;
    int error = schedule->error ? explain(schedule) : MPI_SUCCESS;
    if (!schedule->form.persistent)
        coll_discard(schedule);
    ompi_request_complete(request, error);
}

static int poll_runs(void)
{
    if (opal_in_progress_thread()) /* a run may call the user's operator */
        return 0;
    /* Giving up moves only the current run between the lists, so this walk is safe. */
    if (OPAL_UNLIKELY(opal_peer_failures))
        OPAL_LIST_EACH (schedule, &stopped, coll_schedule, link)
            heed_failures(schedule);

    int resumed = 0;
    for (; !opal_list_empty(&ready); resumed++) {
        coll_schedule *schedule = OPAL_CONTAINER(ready.next, coll_schedule, link);
        opal_list_remove(&schedule->link);
        resume(schedule);
    }
    if (opal_list_empty(&stopped))
        opal_poller_remove(&poller);
    return resumed;
}

static int start_persistent(ompi_request *request)
{
    reset(request->state);
    resume(request->state);
    return MPI_SUCCESS;
}

static int free_persistent(ompi_request *request)
{
    coll_discard(request->state);
    return MPI_SUCCESS;
}

static const ompi_request_ops nonblocking_ops = {.collective = true};
static const ompi_request_ops persistent_ops = {
    .start = start_persistent, .free = free_persistent, .collective = true};

int coll_launch(coll_schedule *schedule)
{
    ompi_form form = schedule->form;
    if (schedule->out_of_memory) {
        coll_discard(schedule);
        return ompi_error(MPI_ERR_NO_MEM, "there is no memory for the collective's work space");
    }
    if (!form.request)
        return run_blocking(schedule);

    const ompi_request_ops *ops = form.persistent ? &persistent_ops : &nonblocking_ops;
    *form.request = schedule->request = ompi_request_new(ops, schedule->across.comm);
    if (form.persistent) {
        schedule->request->state = schedule;
    } else {
        reset(schedule);
        resume(schedule);
    }
    return MPI_SUCCESS;
}

int coll_launch_empty(ompi_comm *comm, ompi_form form)
{
    coll_room room;
    return coll_launch(coll_begin(&room, comm, COLL_BARRIER, NULL, form));
}

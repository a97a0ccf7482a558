/* Runs schedules, in the blocking, nonblocking and persistent forms. */
#include "ompi/coll/coll.h"
#include "ompi/coll/reuse.h"
#include "ompi/coll/step.h"
#include "ompi/core/failure.h"
#include "ompi/core/notifier.h"
#include "opal/progress/thread.h"

static inline void reset(coll_schedule *schedule)
{
    schedule->started = schedule->settled = 0;
    schedule->error = ompi_ft_check(schedule->across.comm);
    schedule->end = schedule->error ? 0 : schedule->count;
    schedule->woken = false;
}

/* A rank that sees a failure leaves the collective, so messages from live ranks may never come. */
static inline void heed_failures(coll_schedule *schedule)
{
    int error = ompi_ft_interruption(schedule->across.comm);
    if (error)
        coll_note_error(schedule, error);
}

OPAL_COLD static int explain(coll_schedule *schedule)
{
    if (schedule->started > schedule->essential)
        return MPI_SUCCESS;
    if (schedule->error == MPI_ERR_TRUNCATE)
        return coll_truncated();
    if (schedule->error == OMPI_ERR_DEVICE)
        return ompi_error(OMPI_ERR_DEVICE, "a rank could not copy to or from device memory");
    if (schedule->error == MPI_ERR_NO_MEM)
        return ompi_error(MPI_ERR_NO_MEM, "there is no memory for the collective's work space");
    int cause = ompi_ft_check(schedule->across.comm);
    return cause ? cause : ompi_error(schedule->error, "a message of the collective failed");
}

static int finish(coll_schedule *schedule)
{
    int error = OPAL_UNLIKELY(schedule->error) ? explain(schedule) : MPI_SUCCESS;
    if (schedule->kept)
        coll_keep(schedule);
    else
        coll_discard(schedule);
    return error;
}

static int run_blocking(coll_schedule *schedule)
{
    reset(schedule);
    if (!coll_advance(schedule)) {
        opal_waiter waiter = {0};
        do {
            if (schedule->woken)
                waiter = (opal_waiter){0};
            schedule->woken = false;
            waiter.nap = ompi_ft_nap();
            opal_wait(&waiter);
            heed_failures(schedule);
        } while (!coll_advance(schedule));
    } else if (schedule->shared) {
        opal_progress(); /* or the other work of a rank that always comes last would stand still */
    }
    return finish(schedule);
}

/* The nonblocking runs. One that a thread is advancing is on no list. */
static opal_list stopped = OPAL_LIST_INIT(stopped);   /* waiting for a message */
static opal_list ready = OPAL_LIST_INIT(ready);       /* whose message has moved on */
static opal_list deferred = OPAL_LIST_INIT(deferred); /* waiting for a thread of the program */

static int poll_runs(void);

static bool can_resume_deferred(void)
{
    return !opal_list_empty(&deferred) && !opal_in_progress_thread();
}

static int64_t arm(bool sleeping)
{
    return opal_list_empty(&ready) && !can_resume_deferred() ? ompi_ft_nap() : 1;
}

static const opal_poller poller = {.poll = poll_runs, .arm = arm};

/* A packet handler may call this, and must not run an operator, so the poller takes over. */
void coll_wake(coll_schedule *schedule)
{
    if (schedule->running) {
        schedule->woken = true;
    } else {
        opal_list_remove(&schedule->link);
        opal_list_append(&ready, &schedule->link);
    }
}

static void resume(coll_schedule *schedule)
{
    bool complete;
    schedule->running = true;
    do {
        schedule->woken = schedule->needs_program = false;
        complete = coll_advance(schedule);
    } while (!complete && schedule->woken);
    schedule->running = false;
    if (!complete) {
        opal_list_append(schedule->needs_program ? &deferred : &stopped, &schedule->link);
        opal_poller_add(&poller);
        if (schedule->needs_program)
            ompi_notifiers_signal();
        return;
    }
    ompi_request *request = schedule->request;
    int error = schedule->error ? explain(schedule) : MPI_SUCCESS;
    opal_outstanding_work--;
    if (!schedule->form.persistent)
        coll_discard(schedule);
    ompi_request_complete(request, error);
}

static void wake_interrupted(void)
{
    OPAL_LIST_EACH (schedule, &stopped, coll_schedule, link)
        if (!coll_has_given_up(schedule) && ompi_ft_interruption(schedule->across.comm))
            coll_wake(schedule);
}

static int poll_runs(void)
{
    if (OPAL_UNLIKELY(opal_peer_failures))
        wake_interrupted();
    int resumed = 0;
    for (; !opal_list_empty(&ready) || can_resume_deferred(); resumed++) {
        opal_list *list = opal_list_empty(&ready) ? &deferred : &ready;
        coll_schedule *schedule = OPAL_CONTAINER(list->next, coll_schedule, link);
        opal_list_remove(&schedule->link);
        schedule->running = true;
        heed_failures(schedule);
        resume(schedule);
    }
    if (opal_list_empty(&stopped) && opal_list_empty(&deferred))
        opal_poller_remove(&poller);
    return resumed;
}

void ompi_coll_interrupt(void)
{
    wake_interrupted();
    opal_wake_threads();
}

static void start(coll_schedule *schedule)
{
    opal_outstanding_work++;
    reset(schedule);
    resume(schedule);
}

static int start_persistent(ompi_request *request)
{
    start(request->state);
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
    if (OPAL_UNLIKELY(schedule->out_of_memory)) {
        schedule->error = MPI_ERR_NO_MEM;
        schedule->started = 0;
        return finish(schedule);
    }
    if (!form.request)
        return run_blocking(schedule);

    const ompi_request_ops *ops = form.persistent ? &persistent_ops : &nonblocking_ops;
    *form.request = schedule->request = ompi_request_new(ops, schedule->across.comm);
    if (form.persistent)
        schedule->request->state = schedule;
    else
        start(schedule);
    return MPI_SUCCESS;
}

int coll_launch_empty(ompi_comm *comm, ompi_form form)
{
    coll_room room;
    return coll_launch(coll_begin(&room, comm, COLL_BARRIER, NULL, form));
}

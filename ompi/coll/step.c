/* Starts the steps of a schedule, and takes their outcomes. */
#include "ompi/coll/step.h"

#include <string.h>

#include "ompi/coll/mailbox.h"
#include "ompi/coll/partials.h"
#include "ompi/datatype/device.h"
#include "ompi/op/op.h"
#include "ompi/p2p/p2p.h"
#include "opal/progress/lock.h"
#include "opal/progress/thread.h"
#include "opal/util/copy.h"

/* Errors */

static void cancel_pending(coll_schedule *schedule)
{
    schedule->end = schedule->started;
    for (int i = schedule->settled; i < schedule->started; i++) {
        coll_step *step = &schedule->steps[i];
        if (step->action == COLL_PIPELINE) {
            coll_pipeline *pipeline = step->pipeline;
            pipeline->exhausted = true;
            for (int64_t k = pipeline->oldest; k < pipeline->next; k++)
                cancel_pending(pipeline->segments[k % pipeline->window]);
        } else if (step->action == COLL_SEND || step->action == COLL_RECV) {
            if (!step->message.request)
                coll_mailbox_cancel(&step->message);
            else if (!step->message.request->complete)
                ompi_request_cancel(step->message.request);
        }
    }
}

void coll_note_error(coll_schedule *schedule, int error)
{
    coll_schedule *whole = schedule->whole;
    if (coll_has_given_up(whole) || (whole->error && error == MPI_ERR_TRUNCATE))
        return;
    whole->error = error;
    if (coll_has_given_up(whole)) { /* so that no rank takes bad data for a result */
        cancel_pending(whole);
        whole->woken = true;
    }
}

static inline void check_device(coll_schedule *schedule)
{
    if (ompi_device_error())
        coll_note_error(schedule, OMPI_ERR_DEVICE);
}

/* Messages */

void coll_post_send(coll_message *message)
{
    const coll_route *route = message->route;
    coll_data data = message->data;
    if (OPAL_UNLIKELY(message->error))
        message->request = ompi_post_spoiled_send(coll_bytes(data), message->peer, route->tag,
                                                  route->comm, OMPI_CONTEXT_COLLECTIVE);
    else
        message->request = ompi_post_send(data.buffer, data.count, data.type, message->peer,
                                          route->tag, route->comm, OMPI_CONTEXT_COLLECTIVE);
}

void coll_post_recv(coll_message *message)
{
    const coll_route *route = message->route;
    coll_data data = message->data;
    message->request = ompi_post_recv((void *)data.buffer, data.count, data.type, message->peer,
                                      route->tag, route->comm, OMPI_CONTEXT_COLLECTIVE);
}

/* Resets a message, and returns the mailbox that it goes through, or NULL. */
static inline coll_mailbox *prepare(coll_schedule *schedule, coll_step *step)
{
    coll_message *message = &step->message;
    message->error = MPI_SUCCESS;
    message->request = NULL;
    message->loan.segment = NULL;
    coll_local *local = step->shared ? coll_local_of(schedule->hierarchy, message->peer) : NULL;
    if (!local)
        return NULL;
    if (OPAL_UNLIKELY(!local->has_asked)) {
        local->mailbox = coll_mailbox_with(ompi_comm_peer(message->route->comm, message->peer));
        local->has_asked = true;
    }
    return local->mailbox && local->mailbox->state != COLL_REFUSED ? local->mailbox : NULL;
}

/* Whether a step sends the same data as the one before it, at the same time. */
static bool is_twin(const coll_schedule *schedule, const coll_step *step)
{
    if (step == schedule->steps || step == schedule->steps + schedule->count)
        return false;
    return step[-1].action == COLL_SEND && step->action == COLL_SEND && !step->is_list &&
           step[-1].after == step->after &&
           memcmp(&step[-1].message.data, &step->message.data, sizeof(coll_data)) == 0;
}

static inline void start_send(coll_schedule *schedule, coll_step *step)
{
    coll_message *message = &step->message;
    coll_mailbox *mailbox = prepare(schedule, step);
    if (step->is_list)
        message->data.count = coll_partials_length(message->data.buffer);
    if (OPAL_UNLIKELY(schedule->whole->error == OMPI_ERR_DEVICE))
        message->error = OMPI_ERR_DEVICE;
    if (!mailbox)
        coll_post_send(message);
    else if (coll_bytes(message->data) > COLL_SLOT_BYTES)
        coll_mailbox_send(mailbox, message, is_twin(schedule, step) ? &step[-1].message : NULL,
                          is_twin(schedule, step + 1));
    else
        coll_mailbox_send(mailbox, message, NULL, false);
}

static inline void start_recv(coll_schedule *schedule, coll_step *step)
{
    coll_mailbox *mailbox = prepare(schedule, step);
    if (step->is_list)
        coll_partials_clear((void *)step->message.data.buffer);
    if (mailbox)
        coll_mailbox_recv(mailbox, &step->message);
    else
        coll_post_recv(&step->message);
}

static void return_loan(coll_schedule *schedule, coll_message *message)
{
    if (!coll_mailbox_release(message))
        coll_note_error(schedule, MPIX_ERR_PROC_FAILED);
}

static void copy_from_loan(coll_schedule *schedule, coll_message *message)
{
    coll_data data = message->data;
    int64_t bytes = OPAL_MIN(coll_bytes(data), (int64_t)message->loan.bytes);
    void *plain = coll_plain(data);
    bool unlocked = opal_unlocked_begin(bytes);
    if (plain)
        opal_copy(plain, coll_loan_data(message->loan), bytes);
    else if (bytes)
        ompi_scatter_bytes(coll_loan_data(message->loan), (void *)data.buffer, data.type, 0, bytes);
    opal_unlocked_end(unlocked);
    check_device(schedule);
    if (bytes < message->loan.bytes)
        coll_note_error(schedule, MPI_ERR_TRUNCATE);
    return_loan(schedule, message);
}

static void request_completed(ompi_request *request)
{
    coll_wake(request->state);
}

static inline bool settle_message(coll_schedule *schedule, coll_step *step)
{
    coll_message *message = &step->message;
    ompi_request *request = message->request;
    if (!coll_message_is_complete(message)) {
        if (request && message->route->owner) {
            request->on_complete = request_completed;
            request->state = message->route->owner;
        }
        return false;
    }
    int error = message->error;
    if (request != &ompi_request_done) {
        error = request->status.MPI_ERROR;
        message->request = &ompi_request_done;
        ompi_request_abandon(request);
    } else if (message->loan.segment && step->action == COLL_RECV &&
               !(step->is_operand && message->loan.bytes == coll_bytes(message->data))) {
        copy_from_loan(schedule, message);
    }
    if (OPAL_UNLIKELY(error))
        coll_note_error(schedule, error);
    return true;
}

/* Local steps */

static void copy(coll_schedule *schedule, const coll_step *step)
{
    coll_data to = step->copy.to, from = step->copy.from;
    int64_t bytes = OPAL_MIN(coll_bytes(from), coll_bytes(to));
    bool unlocked = opal_unlocked_begin(bytes);
    if (step->action == COLL_PACK)
        ompi_gather_bytes((void *)to.buffer, from.buffer, from.type, step->copy.offset, bytes);
    else if (step->action == COLL_UNPACK)
        ompi_scatter_bytes(from.buffer, (void *)to.buffer, to.type, step->copy.offset, bytes);
    else
        ompi_copy_typed((void *)to.buffer, to.type, from.buffer, from.type, bytes);
    opal_unlocked_end(unlocked);
    check_device(schedule);
    if (step->action == COLL_COPY && coll_bytes(from) > bytes)
        coll_note_error(schedule, MPI_ERR_TRUNCATE);
}

static inline void apply(coll_schedule *schedule, const void *left, const void *right,
                         coll_data out)
{
    const ompi_op *op = schedule->op;
    if (op->function || schedule->residence.context) {
        ompi_op_combine(op, left, right, (void *)out.buffer, out.count, out.type);
        check_device(schedule);
        return;
    }
    bool unlocked = opal_unlocked_begin(coll_bytes(out));
    ompi_op_combine_on_host(op, left, right, (void *)out.buffer, out.count, out.type);
    opal_unlocked_end(unlocked);
}

static void combine_loans(coll_schedule *schedule, const coll_step *step)
{
    const void *operands[2];
    coll_message *loans[2] = {NULL, NULL};
    for (int i = 0; i < 2; i++) {
        int receive = step->combine.receives[i];
        operands[i] = step->combine.operands[i];
        if (receive != COLL_NO_STEP && schedule->steps[receive].message.loan.segment) {
            loans[i] = &schedule->steps[receive].message;
            operands[i] =
                ompi_displace(coll_loan_data(loans[i]->loan), -step->combine.out.type->true_lb);
        }
    }
    apply(schedule, operands[0], operands[1], step->combine.out);
    for (int i = 0; i < 2; i++)
        if (loans[i])
            return_loan(schedule, loans[i]);
}

static inline void combine(coll_schedule *schedule, const coll_step *step)
{
    const void *const *operands = step->combine.operands;
    if (step->is_list) {
        if (!coll_partials_merge(step->combine.partials, (void *)step->combine.out.buffer,
                                 operands[0], operands[1]))
            coll_note_error(schedule, MPI_ERR_TRUNCATE);
    } else if (step->combine.receives[0] == step->combine.receives[1]) {
        apply(schedule, operands[0], operands[1], step->combine.out);
    } else {
        combine_loans(schedule, step);
    }
}

static void call(coll_schedule *schedule, const coll_step *step)
{
    int error = step->call.function(schedule, step->call.state);
    check_device(schedule);
    if (error)
        coll_note_error(schedule, error);
}

/* Pipelines */

static bool is_complete(const coll_schedule *schedule)
{
    return schedule->settled == schedule->end;
}

static void start_segment(coll_schedule *whole, const coll_step *step)
{
    coll_pipeline *pipeline = step->pipeline;
    coll_schedule **place = &pipeline->segments[pipeline->next % pipeline->window];
    if (pipeline->next < pipeline->window)
        *place = coll_segment_new(whole, step, (int)pipeline->next);
    else
        coll_segment_clear(*place, pipeline->keeps_scratch);
    coll_schedule *segment = *place;
    segment->started = segment->settled = segment->end = 0;
    if (!pipeline->plan(segment, pipeline->state, pipeline->next++))
        pipeline->exhausted = true;
    if (segment->out_of_memory)
        coll_note_error(whole, MPI_ERR_NO_MEM);
    if (!coll_has_given_up(whole))
        segment->end = segment->count;
    coll_advance(segment);
    whole->woken = true;
}

static bool advance_pipeline(coll_schedule *whole, const coll_step *step)
{
    coll_pipeline *pipeline = step->pipeline;
    int window = pipeline->window;
    for (int64_t k = pipeline->oldest, place = k % window; k < pipeline->next; k++) {
        coll_schedule *segment = pipeline->segments[place];
        int before = segment->started + segment->settled;
        coll_advance(segment);
        whole->woken |= segment->started + segment->settled != before; /* it may free another */
        place = place + 1 < window ? place + 1 : 0;
    }
    for (;;) {
        while (pipeline->oldest < pipeline->next &&
               is_complete(pipeline->segments[pipeline->oldest % window]))
            pipeline->oldest++;
        if (pipeline->exhausted || pipeline->next - pipeline->oldest == window)
            return pipeline->oldest == pipeline->next;
        start_segment(whole, step);
    }
}

static bool settle_pipeline(coll_schedule *whole, const coll_step *step)
{
    if (!advance_pipeline(whole, step))
        return false;
    for (int i = 0; i < OPAL_MIN(step->pipeline->next, step->pipeline->window); i++)
        coll_discard(step->pipeline->segments[i]);
    return true;
}

static void start_pipeline(coll_schedule *whole, const coll_step *step)
{
    step->pipeline->oldest = step->pipeline->next = 0;
    step->pipeline->exhausted = false;
    advance_pipeline(whole, step);
}

/* Schedules */

static inline void start_step(coll_schedule *schedule, coll_step *step)
{
    switch ((coll_action)step->action) {
    case COLL_SEND:
        start_send(schedule, step);
        break;
    case COLL_RECV:
        start_recv(schedule, step);
        break;
    case COLL_COPY:
    case COLL_PACK:
    case COLL_UNPACK:
        copy(schedule, step);
        break;
    case COLL_COMBINE:
        combine(schedule, step);
        break;
    case COLL_CALL:
        call(schedule, step);
        break;
    case COLL_PIPELINE:
        start_pipeline(schedule, step);
        break;
    }
}

static inline bool settle_step(coll_schedule *schedule, coll_step *step)
{
    if (step->action == COLL_SEND || step->action == COLL_RECV)
        return settle_message(schedule, step);
    return step->action != COLL_PIPELINE || settle_pipeline(schedule, step);
}

static inline bool needs_program(const coll_schedule *schedule, const coll_step *step)
{
    return (step->action == COLL_COMBINE || step->action == COLL_CALL) && schedule->op &&
           OPAL_UNLIKELY(schedule->op->function) && opal_in_progress_thread();
}

/* The combines that would have read these will not run. */
OPAL_COLD static void return_operands(coll_schedule *schedule)
{
    for (coll_step *step = schedule->steps; step < schedule->steps + schedule->started; step++)
        if (step->is_operand && step->message.loan.segment)
            coll_mailbox_release(&step->message);
}

static inline bool run_steps(coll_schedule *schedule)
{
    for (;;) {
        coll_step *next = &schedule->steps[schedule->started];
        bool has_next = schedule->started < schedule->end;
        if (schedule->settled < (has_next ? next->after : schedule->started)) {
            if (!settle_step(schedule, &schedule->steps[schedule->settled]))
                return false;
            schedule->settled++;
        } else if (!has_next) {
            if (OPAL_UNLIKELY(schedule->end < schedule->count))
                return_operands(schedule);
            return true;
        } else if (needs_program(schedule, next)) {
            schedule->whole->needs_program = true;
            return false;
        } else {
            schedule->started++;
            start_step(schedule, next);
        }
    }
}

bool coll_advance(coll_schedule *schedule)
{
    bool complete = run_steps(schedule);
    coll_mailbox_flush();
    return complete;
}

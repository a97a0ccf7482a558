/* Describes the call that this rank is in, whom it waits for, and what has nearly matched. */
#include "ompi/diagnose/state.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "ompi/core/session.h"
#include "ompi/diagnose/observe.h"
#include "ompi/diagnose/text.h"
#include "ompi/diagnose/threads.h"
#include "ompi/io/background.h"
#include "ompi/io/file.h"
#include "ompi/p2p/match.h"
#include "ompi/p2p/protocol.h"
#include "ompi/rma/window.h"
#include "opal/framework/pm.h"
#include "opal/progress/lock.h"
#include "opal/progress/thread.h"

enum { MOST_SHOWN = 3 };

/* A description in the making. */
typedef struct sketch {
    ompi_state *state;
    FILE *out;
    bool as_pattern;
    bool *awaited; /* by rank in the job */
    int items;
    int likeness; /* of the near miss so far */
} sketch;

/* A callback that calls MPI clears ompi_current_call, which is common in MPI_Finalize. */
static const ompi_call *current_call(void)
{
    static const ompi_function finalize = {OMPI_CALL_WAITS | OMPI_CALL_COLLECTIVE,
                                           OMPI_PATTERN_NONE, "MPI_Finalize"};
    static const ompi_call finalizing = {&finalize};
    if (ompi_current_call.function)
        return &ompi_current_call;
    return ompi_world_stage == OMPI_WORLD_ENDING ? &finalizing : NULL;
}

static bool is_at_rest(const ompi_request *request)
{
    ompi_transfer_state state = request->transfer.state;
    return state == OMPI_TRANSFER_NONE || state == OMPI_TRANSFER_RTS_SENT ||
           state == OMPI_TRANSFER_POSTED;
}

bool ompi_is_blocked(void)
{
    const ompi_call *call = current_call();
    if (call && (!ompi_call_is(call, OMPI_CALL_WAITS) || ompi_call_is(call, OMPI_CALL_EXTERNAL)))
        return false;
    bool has_transfers = false;
    const ompi_request *request;
    for (size_t cursor = 0; (request = ompi_request_next(&cursor));) {
        if (!is_at_rest(request))
            return false;
        has_transfers |= request->transfer.state != OMPI_TRANSFER_NONE;
    }
    /* The end of another thread's call clears ompi_current_call too. */
    if (!call && !(has_transfers && opal_threaded && ompi_threads_may_call()))
        return false;
    return ompi_channels_idle() && opal_peers_idle() && !ompi_credit_will_grow() &&
           !ompi_io_is_busy();
}

/* Names */

static void print_named(FILE *out, const char *kind, const char *name)
{
    fprintf(out, "%s \"", kind);
    ompi_print_plain(out, name);
    fputc('"', out);
}

void ompi_print_comm(FILE *out, const ompi_comm *comm)
{
    if (!comm->name || !*comm->name)
        fprintf(out, "%scommunicator #%04x (%d rank%s)", comm->remote ? "inter" : "",
                (unsigned)(comm->context >> 48), comm->size, ompi_plural(comm->size));
    else if (strstr(comm->name, "MPI_COMM_") == comm->name)
        ompi_print_plain(out, comm->name);
    else
        print_named(out, "communicator", comm->name);
}

void ompi_print_scope(FILE *out, const ompi_object *scope)
{
    const char *window = scope->kind == OMPI_WIN ? ((const ompi_win *)scope)->name : NULL;
    if (scope->kind == OMPI_COMM)
        ompi_print_comm(out, (const ompi_comm *)scope);
    else if (scope->kind == OMPI_FILE)
        print_named(out, "file", ((const ompi_file *)scope)->name);
    else if (window && *window)
        print_named(out, "window", window);
    else if (scope->kind == OMPI_WIN)
        fputs("a window", out);
    else
        fputs(scope->kind == OMPI_SESSION ? "a session" : "a freed object", out);
}

/* The process's rank in this job, or -1. */
static int job_rank(const opal_peer *peer)
{
    bool ours = peer->name.job == opal_process.job && peer->name.rank < (uint64_t)opal_process.size;
    return ours ? (int)peer->name.rank : -1;
}

static void print_peer(FILE *out, const ompi_comm *comm, int rank, bool as_pattern)
{
    if (rank < 0 || rank >= comm->peer_count) {
        fputs("any rank", out);
    } else if (as_pattern && !comm->remote) {
        int ahead = (rank - comm->rank + comm->size) % comm->size;
        fprintf(out, "rank r%+d", ahead > comm->size / 2 ? ahead - comm->size : ahead);
    } else {
        int in_job = job_rank(ompi_comm_peer(comm, rank));
        fprintf(out, "rank %d", rank);
        if (in_job < 0)
            fputs(" (of another job)", out);
        else if (in_job != rank)
            fprintf(out, " (world rank %d)", in_job);
    }
}

static void print_tag(FILE *out, int tag)
{
    if (tag == MPI_ANY_TAG)
        fputs("any tag", out);
    else
        fprintf(out, "tag %d", tag);
}

/* Whom we wait for */

static void await_peer(void *drawing, const opal_peer *peer)
{
    sketch *s = drawing;
    if (peer && job_rank(peer) >= 0)
        s->awaited[job_rank(peer)] = true;
    else if (peer)
        s->state->outside = true;
}

static void await_group(sketch *s, const ompi_group *group)
{
    for (int i = 0; group && i < group->size; i++) {
        if (ompi_group_in_job(group))
            s->awaited[ompi_group_name(group, i).rank] = true;
        else
            await_peer(s, ompi_group_peer(group, i));
    }
}

static void store_awaited(const sketch *s)
{
    ompi_state *state = s->state;
    for (int rank = 0; rank < opal_process.size; rank++) {
        if (!s->awaited[rank])
            continue;
        if (rank == 0 || !s->awaited[rank - 1]) {
            if (state->run_count == OMPI_STATE_RUNS)
                return;
            state->awaited[state->run_count++].first = rank;
        }
        state->awaited[state->run_count - 1].last = rank;
    }
}

/* Near misses: messages that differ from a receive in one respect. The likeliest mistake has the
 * highest value. */
enum { UNLIKE, WRONG_SOURCE, WRONG_COMM, WRONG_TAG };

static int likeness(const ompi_message *message, const ompi_comm *comm, int source, int tag)
{
    const ompi_envelope *has = &message->nodes[0].envelope;
    bool same_source = source == MPI_ANY_SOURCE || message->from == ompi_comm_peer(comm, source);
    bool same_tag = tag == MPI_ANY_TAG || has->tag == tag,
         same_comm = has->context == comm->context;
    if (has->context % OMPI_CONTEXT_OFFSETS != OMPI_CONTEXT_POINT ||
        same_source + same_tag + same_comm != 2)
        return UNLIKE;
    if (!same_tag)
        return WRONG_TAG;
    return same_comm ? WRONG_SOURCE : WRONG_COMM;
}

static void note_near_miss(sketch *s, const ompi_message *message, const ompi_comm *comm,
                           int source, int tag)
{
    const ompi_envelope *has = &message->nodes[0].envelope;
    const ompi_comm *its_comm = ompi_comm_with_context(has->context);
    ompi_text text;
    FILE *out = ompi_text_open(&text);
    fprintf(out, "a message from rank %d with tag %d", has->source, has->tag);
    if (s->likeness == WRONG_COMM && its_comm) {
        fputs(" on ", out);
        ompi_print_comm(out, its_comm);
    } else if (s->likeness == WRONG_COMM) {
        fputs(" on a communicator that it does not have", out);
    }
    fputs("; the receive wants ", out);
    if (s->likeness == WRONG_TAG)
        print_tag(out, tag);
    else if (s->likeness == WRONG_COMM)
        ompi_print_comm(out, comm);
    else
        fprintf(out, "rank %d", source);
    ompi_text_close_into(&text, s->state->near_miss, sizeof s->state->near_miss);
}

static void seek_near_miss(sketch *s, const ompi_comm *comm, int source, int tag)
{
    ompi_queues *queues;
    for (size_t cursor = 0; (queues = ompi_queues_next(&cursor));)
        OPAL_LIST_EACH (message, &queues->unexpected, ompi_message, arrival) {
            int alike = likeness(message, comm, source, tag);
            if (alike > s->likeness) {
                s->likeness = alike;
                note_near_miss(s, message, comm, source, tag);
            }
        }
}

/* What the call waits for */

/* Counts one more thing, and returns whether to print it. */
static bool next_item(sketch *s)
{
    if (s->items++ >= MOST_SHOWN)
        return false;
    fputs(s->items > 1 ? " and " : " ", s->out);
    return true;
}

/* `noun` is what to call it if the name of the call does not say. */
static void add_message(sketch *s, const char *noun, bool receives, const ompi_comm *comm, int rank,
                        int tag)
{
    if (rank == MPI_PROC_NULL)
        return;
    if (rank == MPI_ANY_SOURCE)
        await_group(s, comm->remote ? comm->remote : comm->group);
    else
        await_peer(s, ompi_comm_peer(comm, rank));
    s->state->any |= rank == MPI_ANY_SOURCE;
    if (!next_item(s))
        return;
    fprintf(s->out, "%s%s ", noun, receives ? "from" : "to");
    print_peer(s->out, comm, rank, s->as_pattern);
    fputs(" with ", s->out);
    print_tag(s->out, tag);
    fputs(" on ", s->out);
    ompi_print_comm(s->out, comm);
    if (receives)
        seek_near_miss(s, comm, rank, tag);
}

static bool is_users_transfer(const ompi_request *request)
{
    return request->transfer.state != OMPI_TRANSFER_NONE &&
           request->transfer.context_offset == OMPI_CONTEXT_POINT;
}

static bool is_receive(const ompi_request *request)
{
    return request->transfer.state >= OMPI_TRANSFER_POSTED;
}

static void add_transfer(sketch *s, const ompi_request *request)
{
    add_message(s, is_receive(request) ? "for a receive " : "for a send ", is_receive(request),
                ompi_comm_of(request), request->transfer.rank, request->transfer.tag);
}

/* A request that is made of others: a collective, an exchange, or an operation on a file. */
static void add_compound(sketch *s, const ompi_request *whole)
{
    int before = s->items;
    const ompi_request *part;
    for (size_t cursor = 0; (part = ompi_request_next(&cursor));)
        if (is_users_transfer(part) && part->state == whole)
            add_transfer(s, part);
        else if (part->transfer.state && !is_users_transfer(part) && part->owner == whole->owner)
            await_peer(s, part->transfer.peer);
    ompi_coll_visit_awaited(whole->owner, await_peer, s);
    if (s->items > before || !next_item(s))
        return;
    if (whole->ops == &ompi_generalized_ops)
        fputs("for a generalized request", s->out);
    else if (whole->ops->collective)
        fputs("for a collective or partitioned request", s->out);
    else
        fputs("for a request", s->out);
    if (whole->owner) {
        fputs(" on ", s->out);
        ompi_print_scope(s->out, whole->owner);
    }
}

static void add_request(sketch *s, const ompi_request *request)
{
    if (!request || !request->active)
        return;
    if (ompi_check_holds(request)) {
        const ompi_call *send = &ompi_origin_of(request)->call;
        add_message(s, "for a send ", false, (ompi_comm *)send->scope, send->dest, send->send_tag);
    } else if (is_users_transfer(request)) {
        add_transfer(s, request);
    } else if (!request->complete) {
        add_compound(s, request);
    }
}

static bool has_transfer(const ompi_comm *comm, bool receives, int rank, int tag)
{
    const ompi_request *request;
    for (size_t cursor = 0; (request = ompi_request_next(&cursor));)
        if (is_users_transfer(request) && is_receive(request) == receives &&
            ompi_comm_of(request) == comm && request->transfer.rank == rank &&
            request->transfer.tag == tag)
            return true;
    return false;
}

static void add_messages(sketch *s, const ompi_call *call, const ompi_comm *comm)
{
    bool sends = ompi_call_is(call, OMPI_CALL_SENDS);
    bool receives = ompi_call_is(call, OMPI_CALL_RECEIVES);
    if (sends && receives) { /* one half may be over */
        sends = has_transfer(comm, false, call->dest, call->send_tag);
        receives = !sends || has_transfer(comm, true, call->source, call->receive_tag);
    }
    if (sends)
        add_message(s, "", false, comm, call->dest, call->send_tag);
    if (receives)
        add_message(s, "", true, comm, call->source, call->receive_tag);
}

static void add_scope(sketch *s, const ompi_call *call, const ompi_comm *comm)
{
    if (comm && ompi_call_is(call, OMPI_CALL_TARGETS) &&
        (unsigned)call->dest < (unsigned)comm->size) {
        fputs(" of ", s->out);
        print_peer(s->out, comm, call->dest, s->as_pattern);
    }
    if (call->scope) {
        fputs(" on ", s->out);
        ompi_print_scope(s->out, call->scope);
    }
    if (ompi_call_is(call, OMPI_CALL_ROOTED))
        fprintf(s->out, " with root %d", call->root);
}

static void join_collective(sketch *s, const ompi_call *call, const ompi_comm *comm)
{
    const char *name = call->function->name;
    bool rooted = comm && !comm->remote && ompi_call_is(call, OMPI_CALL_ROOTED);
    uint64_t place = opal_mix(comm ? comm->context : 0, rooted ? call->root : 0);
    s->state->collective = opal_hash(place, name, strlen(name)) | 1;
    if (comm) {
        await_group(s, comm->group);
        await_group(s, comm->remote);
    } else if (!call->scope) {
        memset(s->awaited, true, opal_process.size);
    }
}

static void describe(sketch *s, const ompi_call *call)
{
    const ompi_comm *comm = ompi_call_comm(call);
    fprintf(s->out, "%s%s", ompi_call_is(call, OMPI_CALL_POLLS) ? "polling with " : "",
            call->function->name);
    if (ompi_call_is(call, OMPI_CALL_ON_REQUESTS))
        for (int i = 0; i < call->request_count; i++)
            add_request(s, ompi_lookup(call->requests[i], OMPI_REQUEST));
    else if (comm && ompi_call_is(call, OMPI_CALL_SENDS | OMPI_CALL_RECEIVES))
        add_messages(s, call, comm);
    else
        add_scope(s, call, comm);
    if (s->items > MOST_SHOWN)
        fprintf(s->out, " and %d more", s->items - MOST_SHOWN);
    if (ompi_call_is(call, OMPI_CALL_COLLECTIVE))
        join_collective(s, call, comm);
    s->state->any |= ompi_call_is(call, OMPI_CALL_ANY) && s->items > 1;
}

/* For a call that is not known. */
static void describe_transfers(sketch *s)
{
    fputs("a thread is inside MPI", s->out);
    const ompi_request *request;
    for (size_t cursor = 0; (request = ompi_request_next(&cursor));) {
        if (!is_users_transfer(request))
            continue;
        if (s->items == 0)
            fputs(", and may be waiting", s->out);
        add_transfer(s, request);
    }
    s->state->any = true;
}

static uint64_t fingerprint(void)
{
    uint64_t print = ompi_observed_calls;
    const ompi_request *request;
    for (size_t cursor = 0; (request = ompi_request_next(&cursor));)
        print = opal_mix(print, ompi_token_of(request) + request->complete);
    return print;
}

void ompi_state_take(ompi_state *state)
{
    *state = (ompi_state){.fingerprint = fingerprint()};
    if (opal_in_progress_thread() && !current_call()) {
        state->presence = OMPI_SILENT;
        return;
    }
    bool one_caller = !opal_threaded;
    state->presence = ompi_is_blocked() && !ompi_threads_may_call() ? OMPI_BLOCKED : OMPI_BUSY;
    /* Otherwise the call may be on another stack. */
    if ((one_caller || ompi_is_only_waiter()) && !opal_in_progress_thread())
        state->site = *ompi_site_here();

    const ompi_call *call = current_call();
    int64_t buffered = ompi_credit_limit_reached();
    bool *awaited = opal_alloc(opal_process.size, sizeof *awaited);
    for (int form = 0; form < 2; form++) {
        ompi_text text;
        sketch s = {
            .state = state, .out = ompi_text_open(&text), .as_pattern = form, .awaited = awaited};
        if (call)
            describe(&s, call);
        else if (one_caller)
            fputs("inside MPI", s.out);
        else
            describe_transfers(&s);
        if (call && !one_caller)
            fputs(", in one of its threads", s.out);
        if (buffered)
            fprintf(s.out, ", with %.0f MiB of unreceived messages, the limit (p2p_buffer_limit)",
                    (double)buffered / OPAL_MIB);
        ompi_text_close_into(&text, form ? state->pattern : state->doing, OMPI_STATE_TEXT);
        if (form)
            store_awaited(&s);
    }
    free(awaited);
}

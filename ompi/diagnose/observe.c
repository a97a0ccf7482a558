/* Turns --check, --profile and --explain on and off, and passes each observed call to them. */
#include "ompi/diagnose/observe.h"

#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "ompi/core/comm.h"
#include "ompi/core/request.h"
#include "ompi/core/session.h"
#include "ompi/diagnose/diagnose.h"
#include "ompi/diagnose/gather.h"
#include "opal/framework/gpu.h"
#include "opal/framework/pm.h"
#include "opal/param/param.h"
#include "opal/util/message.h"

static bool check, explain;
static const char *profile;

static const opal_param params[] = {
    {"diagnose_check", OPAL_PARAM_BOOL, &check, "false", .level = 1,
     .help = "Look for mistakes in the use of MPI, as mpirun --check does"},
    {"diagnose_explain", OPAL_PARAM_BOOL, &explain, "false", .level = 1,
     .help = "Print what the job chose and why, as mpirun --explain does"},
    {"diagnose_profile", OPAL_PARAM_TEXT, &profile, "", .level = 1,
     .help = "Write a profile to this .html or .json file, as mpirun --profile does"},
    {0}};
OPAL_CORE_PARAMS(params)

bool ompi_observed;
uint64_t ompi_observed_calls;

static bool profiling;
static ompi_comm *everyone; /* it outlasts MPI_COMM_WORLD */
static opal_map origins;    /* by the request's address */

bool ompi_is_of_world(const ompi_comm *comm)
{
    return comm && comm->session == ompi_world_session;
}

/* Requests */

ompi_origin *ompi_origin_of(const ompi_request *request)
{
    bool held = request && request->observed && !request->abandoned;
    return held ? opal_map_get(&origins, (uintptr_t)request) : NULL;
}

static void remember(ompi_call *call)
{
    if (call->request == &ompi_request_done) { /* it is shared, so it cannot be tracked */
        call->request = ompi_request_new(NULL, call->scope);
        ompi_request_complete(call->request, MPI_SUCCESS);
    }
    ompi_request *request = call->request;
    request->observed = true;
    ompi_origin *origin = opal_map_get(&origins, (uintptr_t)request);
    if (!origin) {
        origin = opal_alloc(1, sizeof *origin);
        opal_map_put(&origins, (uintptr_t)request, origin);
    }
    *origin = (ompi_origin){.call = *call,
                            .site = ompi_checking ? ompi_site_here() : NULL,
                            .of_world = ompi_is_of_world(ompi_call_comm(call))};
}

static void visit_request(ompi_call *call, ompi_request *request)
{
    ompi_origin *origin = ompi_origin_of(request);
    if (!origin || !ompi_call_is(&origin->call, OMPI_CALL_SENDS))
        return;
    if (ompi_call_is(call, OMPI_CALL_STARTS)) {
        if (request->active)
            return;
        if (profiling)
            ompi_profile_data(call, &origin->call);
        if (ompi_checking)
            origin->call.ticket = ompi_check_send(&origin->call);
    } else if (ompi_call_is(call, OMPI_CALL_CANCELS)) {
        ompi_check_cancel(&origin->call);
    } else if (request->complete) {
        ompi_check_hold(&origin->call);
    }
}

static void visit_requests(ompi_call *call)
{
    bool awaits_all = ompi_call_is(call, OMPI_CALL_WAITS) && !ompi_call_is(call, OMPI_CALL_ANY);
    if (ompi_call_is(call, OMPI_CALL_STARTS) ||
        (ompi_checking && (awaits_all || ompi_call_is(call, OMPI_CALL_CANCELS))))
        for (int i = 0; i < call->request_count; i++)
            visit_request(call, ompi_lookup(call->requests[i], OMPI_REQUEST));
}

/* Calls */

static bool is_message(const void *object)
{
    return object && ((const ompi_object *)object)->kind == OMPI_MESSAGE &&
           !ompi_is_predefined(object);
}

void ompi_observe_begin(ompi_call *call)
{
    ompi_observed_calls++;
    if (profiling)
        ompi_profile_begin(call);
    visit_requests(call);
    if (!ompi_checking)
        return;
    if (ompi_call_is(call, OMPI_CALL_COMPARED))
        ompi_check_collective(call);
    if (ompi_call_is(call, OMPI_CALL_SENDS) && !ompi_call_is(call, OMPI_CALL_PERSISTENT))
        call->ticket = ompi_check_send(call);
    if (is_message(call->given))
        ompi_check_take_up(call->given);
}

static void check_outcome(const ompi_call *call, int error)
{
    if (error && call->ticket)
        ompi_check_cancel(call);
    if (!error && call->ticket && !call->request)
        ompi_check_hold(call);
    if (!error && is_message(call->made))
        ompi_check_set_aside((const ompi_message *)call->made);
    ompi_check_ownership(call);
}

void ompi_observe_end(ompi_call *call, int error)
{
    bool persistent = ompi_call_is(call, OMPI_CALL_PERSISTENT);
    if (!error && call->request && (ompi_checking || persistent))
        remember(call);
    if (ompi_checking)
        check_outcome(call, error);
    if (profiling && call->tally) {
        if (!error && !persistent)
            ompi_profile_data(call, call);
        ompi_profile_end(call);
    }
}

/* Beginning and ending */

static void close_observers(void)
{
    if (ompi_world_stage == OMPI_WORLD_UNBORN && opal_process.rank == 0 && (*profile || explain))
        opal_warn("has used only sessions, and --profile and --explain need MPI_Init.");
    ompi_observed = ompi_checking = false;
    ompi_check_messages_close();
    ompi_check_leaks_close();
    opal_map_destroy(&origins, free);
}

void ompi_diagnose_open(void)
{
    ompi_observed = ompi_checking = check;
    opal_gpu_explains = explain;
    if (check || explain || *profile)
        ompi_runtime_at_close(close_observers);
}

void ompi_diagnose_start_world(void)
{
    if (!ompi_checking && !explain && !*profile)
        return;
    everyone = ompi_comm_private(ompi_lookup(MPI_COMM_WORLD, OMPI_COMM));
    if (explain)
        ompi_explain(everyone);
    if (*profile) {
        ompi_profile_start(profile);
        ompi_observed = profiling = true;
    }
}

static bool has_open_session(void)
{
    for (size_t slot = 0; slot <= ompi_handle_mask; slot++) {
        const ompi_object *object = ompi_handles[slot];
        if (object && object->kind == OMPI_SESSION && !((const ompi_session *)object)->ending)
            return true;
    }
    return false;
}

static void report_leftovers(void)
{
    ompi_barrier(everyone, OMPI_BLOCKING); /* unreceived messages arrive meanwhile */
    ompi_text lines;
    ompi_text_open(&lines);
    ompi_check_print_leaks(lines.file, has_open_session());
    ompi_check_print_unreceived(lines.file);
    char *merged = ompi_gather_lines(everyone, ompi_text_close(&lines));
    if (merged && *merged)
        fprintf(stderr, "sonde: --check found these left at MPI_Finalize.\n%s", merged);
    free(merged);
}

void ompi_diagnose_end_world(void)
{
    if (!everyone)
        return;
    if (profiling)
        ompi_profile_finish(everyone);
    profiling = false;
    ompi_observed = ompi_checking;
    if (ompi_checking)
        report_leftovers();
    ompi_release(everyone);
    everyone = NULL;
}

/* Delays calls, and picks at random among the outcomes that the standard allows. */
#include "ompi/diagnose/race.h"
#include "ompi/p2p/match.h"
#include "opal/param/param.h"
#include "opal/progress/wait.h"
#include "opal/util/process.h"

enum { MILLISECOND = 1000000, LONGEST_DELAY = 2 * MILLISECOND, FREE_DELAYS = 200 * MILLISECOND };

static int64_t seed;

static const opal_param params[] = {
    {"diagnose_shuffle", OPAL_PARAM_INT, &seed, "-1", .min = -1, .max = INT32_MAX, .level = 2,
     .help = "Delay and reorder messages with this seed, as mpirun --shuffle does. -1 means not"},
    {0}};
OPAL_CORE_PARAMS(params)

static uint64_t generator;
static int64_t started, delayed;

/* What the program has been told is there must stay there. */
static bool has_asked_for_status, has_probed;

bool ompi_shuffle_open(void)
{
    generator = opal_mix(seed, opal_process.rank);
    started = opal_now();
    delayed = 0;
    return seed >= 0;
}

static int64_t random_below(int64_t limit)
{
    generator = opal_mix(generator, 0);
    return (int64_t)(generator % limit);
}

/* Delays soon take at most half of the time, so that a long run stays usable. */
static void delay(void)
{
    int64_t length = random_below(2 * LONGEST_DELAY) - LONGEST_DELAY, began = opal_now();
    if (length <= 0 || delayed > FREE_DELAYS + (began - started) / 2)
        return;
    for (opal_waiter waiter = {.nap = length}; opal_now() - began < length;)
        opal_wait(&waiter);
    delayed += opal_now() - began;
}

/* Any sender's oldest matching message may be taken. */
static void pick_source(ompi_call *call)
{
    ompi_comm *comm = ompi_call_comm(call);
    ompi_envelope wanted = {comm->context + OMPI_CONTEXT_POINT, call->source, call->receive_tag};
    int count = 0;
    OPAL_LIST_EACH (message, &ompi_queues_of(comm)->unexpected, ompi_message, arrival) {
        const ompi_envelope *has = &message->nodes[0].envelope;
        if (!ompi_envelope_matches(&wanted, has))
            continue;
        if (random_below(++count) == 0)
            call->source = has->source;
        if (count == 4 * comm->peer_count) /* or emptying a long queue would be quadratic */
            break;
    }
}

static void pick_request(ompi_call *call)
{
    int count = 0, picked = 0;
    for (int i = 0; i < call->request_count; i++) {
        const ompi_request *request = ompi_call_request(call, i);
        if (request && request->complete && random_below(++count) == 0)
            picked = i;
    }
    if (count > 1) {
        ompi_steer_hide_requests(call);
        ompi_steer_show_request(call, picked);
    }
}

static bool may_miss(const ompi_call *call)
{
    if (ompi_call_matches(call))
        return !has_probed;
    bool any_active = false;
    for (int i = 0; i < call->request_count; i++)
        any_active |= ompi_call_request(call, i) != NULL;
    return any_active && !has_asked_for_status;
}

void ompi_shuffle_begin(ompi_call *call)
{
    bool is_wild = ompi_call_matches(call) && call->source == MPI_ANY_SOURCE;
    has_asked_for_status |= ompi_call_is(call, OMPI_CALL_ASKS);
    if (ompi_call_is(call, OMPI_CALL_POLLS) && may_miss(call) && random_below(2)) {
        ompi_steer_miss(call);
        return;
    }
    if (ompi_call_matches(call))
        has_probed = ompi_call_is(call, OMPI_CALL_PROBES);
    if (is_wild || ompi_call_is(call, OMPI_CALL_SENDS | OMPI_CALL_STARTS | OMPI_CALL_ANY |
                                          OMPI_CALL_PUTS | OMPI_CALL_GETS | OMPI_CALL_TARGETS))
        delay();
    if (is_wild)
        pick_source(call);
    if (call->index)
        pick_request(call);
}

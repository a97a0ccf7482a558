/* Gives communicators teams of the coll component, and runs calls on them.
 *
 * Whether a component opens depends on the host, so the members agree before they make a team. That
 * is worth its messages only for a communicator that is used a lot. */
#include "ompi/coll/offload.h"

#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "ompi/coll/decision.h"
#include "ompi/core/failure.h"
#include "ompi/datatype/device.h"
#include "ompi/op/op.h"
#include "opal/registry/plugin.h"
#include "opal/util/counter.h"
#include "opal/util/message.h"

typedef struct ompi_coll_state {
    opal_coll_group group;
    ompi_comm *comm;
    int64_t calls; /* that were offered */
    bool has_decided;
    void *team; /* NULL while they decide, so that they use the core's collectives for it */
    opal_list link;
} offload;

bool coll_may_offload;

static bool is_named;
static int64_t offload_after;
static opal_list teams = OPAL_LIST_INIT(teams);
static opal_counter *offloaded;

static const opal_param params[] = {
    {"coll_offload_after", OPAL_PARAM_INT, &offload_after, "100", .unit = "calls", .level = 5,
     .help = "How many collectives a communicator makes before they are offered to a component "
             "that the user has not named; the same on all ranks"},
    {0}};
OPAL_CORE_PARAMS(params)

__attribute__((constructor)) static void make_counter(void)
{
    offloaded = opal_counter_named("coll_offloaded", OPAL_COUNTER_TOTAL,
                                   "Collectives that a component of the coll framework has run");
}

static const opal_coll_ops *component(void)
{
    const opal_coll_ops *first = opal_registry_ops(OPAL_COLL);
    return first && !first->is_for_devices ? first : NULL; /* those have the lowest priority */
}

/* Teams */

static int job_rank(const opal_coll_group *group, int rank)
{
    return (int)ompi_group_name(OPAL_CONTAINER(group, offload, group)->comm->group, rank).rank;
}

static bool allgather(const opal_coll_group *group, const void *ours, void *all, size_t bytes)
{
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    return !ompi_allgather(ours, (int64_t)bytes, byte, all, (int64_t)bytes, byte,
                           OPAL_CONTAINER(group, offload, group)->comm, OMPI_BLOCKING);
}

bool coll_all_say(ompi_comm *comm, bool yes)
{
    int all = yes;
    return !ompi_allreduce(MPI_IN_PLACE, &all, 1, ompi_type(MPI_INT), ompi_operator(MPI_MIN), comm,
                           OMPI_BLOCKING) &&
           all;
}

static void decide(offload *state)
{
    static bool is_creating;
    state->has_decided = true;
    bool willing = component() && !is_creating && component()->accepts(&state->group);
    is_creating |= willing;
    if (coll_all_say(state->comm, willing)) {
        void *team = component()->create(&state->group);
        if (coll_all_say(state->comm, team)) {
            state->team = team;
            opal_list_append(&teams, &state->link);
        } else if (team) {
            component()->destroy(team);
        }
    }
    is_creating &= !willing;
}

/* MPI_COMM_WORLD decides at once, as a component may build its other teams on that one. Deciding
 * waits for all members, which programs do not expect of a call with a root. */
static void *team_of(ompi_comm *comm, opal_coll_kind kind)
{
    if (!ompi_group_in_job(comm->group) ||
        (!is_named && ompi_group_hostmap(comm->group)->count == 1))
        return NULL;
    offload *state = comm->coll;
    if (!state) {
        state = comm->coll = opal_alloc(1, sizeof *state);
        state->group = (opal_coll_group){comm->rank, comm->size, job_rank, allgather};
        state->comm = comm;
    }
    bool is_rooted = kind == OPAL_COLL_BCAST || kind == OPAL_COLL_REDUCE;
    bool is_due = state->calls++ >= offload_after || ompi_is_predefined(comm);
    if (!state->has_decided && (is_named || (is_due && !is_rooted)))
        decide(state);
    return state->team;
}

static void end_team(offload *state)
{
    component()->destroy(state->team);
    state->team = NULL;
    opal_list_remove(&state->link);
}

void coll_offload_forget(ompi_comm *comm)
{
    if (comm->coll && comm->coll->team)
        end_team(comm->coll);
    free(comm->coll);
}

/* A component knows nothing of failures, so a job that outlives them offers it nothing. */
opal_verdict coll_offload_open(void)
{
    opal_verdict verdict = opal_registry_acquire(OPAL_COLL);
    if (!verdict.ok)
        return verdict;
    opal_selection selection = opal_selection_of(OPAL_COLL);
    is_named = *selection.names && !selection.excludes;
    coll_may_offload =
        !opal_process.fault_tolerant && (is_named || opal_process.local_size < opal_process.size);
    if (coll_may_offload)
        opal_registry_widen(OPAL_COLL);
    return verdict;
}

void coll_offload_close(void)
{
    OPAL_LIST_EACH (state, &teams, offload, link)
        end_team(state);
    coll_may_offload = false;
    opal_registry_release(OPAL_COLL);
}

/* Calls */

bool coll_describe_reduction(const coll_offer *offer, opal_coll_call *call)
{
    static const struct {
        bool exists;
        opal_coll_type type;
    } types[OMPI_FORMATS] = {
        [OMPI_INT8] = {true, OPAL_COLL_INT8},     [OMPI_INT16] = {true, OPAL_COLL_INT16},
        [OMPI_INT32] = {true, OPAL_COLL_INT32},   [OMPI_INT64] = {true, OPAL_COLL_INT64},
        [OMPI_UINT8] = {true, OPAL_COLL_UINT8},   [OMPI_UINT16] = {true, OPAL_COLL_UINT16},
        [OMPI_UINT32] = {true, OPAL_COLL_UINT32}, [OMPI_UINT64] = {true, OPAL_COLL_UINT64},
        [OMPI_FLOAT] = {true, OPAL_COLL_FLOAT},   [OMPI_DOUBLE] = {true, OPAL_COLL_DOUBLE},
    };
    _Static_assert((int)OMPI_SUM == OPAL_COLL_SUM && (int)OMPI_LXOR == OPAL_COLL_LXOR,
                   "the operators are in the same order");
    const ompi_op *op = offer->op;
    if (op->function || coll_order_for(op, offer->send.type, offer->bytes) != COLL_ANY_ORDER)
        return false;
    const ompi_datatype *basic = offer->send.type->basic;
    call->op = (opal_coll_op)op->operation;
    call->type = types[basic->element.format].type;
    call->count = offer->bytes / basic->size;
    return types[basic->element.format].exists &&
           !(basic->element.family & (OMPI_COMPLEX | OMPI_PAIR));
}

/* The other members have taken the component's way, so we cannot fall back. */
static void *stage(coll_data data)
{
    void *memory = malloc(coll_bytes(data));
    if (!memory)
        opal_fatal("is out of memory for a collective.");
    return memory;
}

/* Nothing wakes us when the component's library makes progress. Its traffic is also hidden from the
 * deadlock report, so no single wait may last long enough to count as blocked. */
static opal_coll_status await(ompi_comm *comm, void *team, opal_coll_status status)
{
    enum { NAP = 100000 };
    opal_waiter waiter = {.nap = NAP};
    while (status == OPAL_COLL_PENDING && !comm->revoked &&
           (status = component()->test(team)) == OPAL_COLL_PENDING) {
        if (waiter.since && opal_now() - waiter.since > OPAL_LONG_WAIT / 2)
            waiter = (opal_waiter){.nap = NAP};
        opal_wait(&waiter);
    }
    return status;
}

static bool overlap(const char *a, int64_t a_bytes, const char *b, int64_t b_bytes)
{
    return (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

bool coll_offload(ompi_comm *comm, const coll_offer *offer, int *error)
{
    opal_coll_call call = {
        .kind = offer->kind, .count = offer->bytes, .type = OPAL_COLL_UINT8, .root = offer->root};
    void *team = team_of(comm, offer->kind);
    if (!team || comm->revoked || (offer->op && !coll_describe_reduction(offer, &call)))
        return false;

    coll_data send = offer->send, recv = offer->recv;
    bool sends_recv = offer->kind == OPAL_COLL_BCAST && offer->root == comm->rank;
    void *staged_send = NULL, *staged_recv = NULL;
    if (recv.type && !(call.recv = coll_plain(recv)))
        call.recv = staged_recv = stage(recv);
    if (staged_recv && sends_recv)
        ompi_gather_bytes(staged_recv, recv.buffer, recv.type, 0, coll_bytes(recv));
    if (send.type)
        call.send = coll_plain(send);
    if (send.type && (!call.send || (recv.type && overlap(call.send, coll_bytes(send), call.recv,
                                                          coll_bytes(recv))))) {
        call.send = staged_send = stage(send);
        ompi_gather_bytes(staged_send, send.buffer, send.type, 0, coll_bytes(send));
    }
    if (ompi_device_failed())
        opal_fatal("could not copy from device memory, and cannot tell the other ranks of a "
                   "collective that the component \"%s\" runs.",
                   opal_registry_component(OPAL_COLL, 0)->name);

    ompi_retain(recv.type);
    opal_coll_status status = await(comm, team, component()->start(team, &call));
    if (status == OPAL_COLL_DONE && staged_recv && !sends_recv)
        ompi_scatter_bytes(staged_recv, (void *)recv.buffer, recv.type, 0, coll_bytes(recv));
    ompi_release(recv.type);
    if (status == OPAL_COLL_PENDING) { /* the component may still use the staged copies */
        *error = ompi_ft_check(comm);  /* NOLINT(clang-analyzer-unix.Malloc) */
        return true;
    }
    free(staged_send);
    free(staged_recv);
    offloaded->value += status == OPAL_COLL_DONE;
    *error = status != OPAL_COLL_FAILED
                 ? MPI_SUCCESS
                 : ompi_error(MPI_ERR_OTHER, "the collective failed in the component \"%s\"",
                              opal_registry_component(OPAL_COLL, 0)->name);
    return status != OPAL_COLL_DECLINED;
}

/* A barrier that still waits for the live members after a failure or a revocation.
 *
 * It is the ordinary barrier first, which may fail in only some members. Those ask every other
 * member whether it has arrived. A member answers once it has, or when it frees the communicator,
 * or at once if it has none. So nothing is sent unless something has gone wrong, and a member whose
 * constructor failed holds nobody up. Nor does one that is seen to have ended MPI.
 *
 * A member that has turned to recovery may never arrive, so a revocation is the way out. It ends
 * the wait on a communicator of the user's. The wait for a window or a file must go on while anyone
 * can access it, so there the member that is asked gives the object up, and then answers. */
#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "ompi/ft/state.h"
#include "opal/framework/pm.h"
#include "opal/progress/wait.h"

/* In place of a count of barriers: the member will enter no more. */
#define GONE UINT32_MAX

enum { LOOK_FOR_DEPARTURES_NS = 20 * 1000 * 1000 };

static void tell(opal_peer *peer, ft_subject subject, uint64_t context, uint32_t barriers)
{
    ft_header header = {
        .type = OMPI_PACKET_FT, .subject = subject, .number = barriers, .context = context};
    ompi_packet_send(peer, &header, sizeof header, NULL, 0);
}

static ft_arrival *arrivals_of(ompi_comm *comm)
{
    ft_state *state = ft_state_of(comm);
    if (!state->arrivals)
        state->arrivals = opal_alloc(ft_member_count(comm), sizeof *state->arrivals);
    return state->arrivals;
}

static void answer_if_due(const ompi_comm *comm, int member)
{
    ft_arrival *arrival = &comm->ft->arrivals[member];
    if (!arrival->asks || arrival->barriers > comm->ft->barriers ||
        ft_member_has_failed(comm, member))
        return;
    arrival->asks = false;
    tell(ft_member(comm, member), FT_ARRIVED, comm->context, comm->ft->barriers);
}

static void arrive(ompi_comm *comm, uint32_t barriers)
{
    OPAL_ASSERT(barriers >= comm->ft->barriers);
    comm->ft->barriers = barriers;
    for (int member = 0; comm->ft->arrivals && member < ft_member_count(comm); member++)
        answer_if_due(comm, member);
}

void ompi_ft_bind(ompi_comm *comm, const ompi_comm *parent, void (*on_give_up)(void *object),
                  void *object)
{
    ft_state *state = ft_state_of(comm);
    state->parent = parent->context;
    state->parent_revoked = parent->revoked;
    state->on_give_up = on_give_up;
    state->object = object;
}

static void give_up(ompi_comm *comm)
{
    ft_state *state = comm->ft;
    if (state->given_up)
        return;
    OPAL_ASSERT(state->barriers != GONE); /* so the object still exists */
    state->given_up = true;
    if (state->on_give_up)
        state->on_give_up(state->object);
    if (state->accesses == 0)
        ompi_ft_leave(comm);
    opal_wake_threads();
}

static bool waits_for_us(const ompi_comm *comm, int member)
{
    const ft_arrival *arrival = &comm->ft->arrivals[member];
    return arrival->asks && arrival->barriers > comm->ft->barriers;
}

static void note_if_parent(ompi_comm *comm, void *revoked_context)
{
    ft_state *state = comm->ft;
    if (!state || !state->parent || state->parent != *(const uint64_t *)revoked_context)
        return;
    state->parent_revoked = true;
    for (int member = 0; state->arrivals && member < ft_member_count(comm); member++)
        if (waits_for_us(comm, member))
            give_up(comm);
}

void ft_barrier_on_revocation(uint64_t context)
{
    ompi_comm_visit(note_if_parent, &context);
}

bool ft_barrier_receive(opal_peer *from, const ft_header *header)
{
    ompi_comm *comm = ompi_comm_with_context(header->context);
    int member = comm ? ft_member_index(comm, from) : -1;
    if (member < 0) {
        if (header->subject == FT_ASK_ARRIVAL && !from->failed)
            tell(from, FT_ARRIVED, header->context, GONE);
        return true;
    }
    ft_arrival *arrival = &arrivals_of(comm)[member];
    arrival->barriers = OPAL_MAX(arrival->barriers, header->number);
    arrival->asks |= header->subject == FT_ASK_ARRIVAL;
    answer_if_due(comm, member);
    if (comm->ft->parent_revoked && waits_for_us(comm, member))
        give_up(comm);
    return true;
}

/* A process of another job may disconnect instead of answering, and we learn of that only if it is
 * on this host. */
static bool can_answer(opal_peer *peer)
{
    if (peer == opal_self || peer->failed || opal_peer_has_departed(peer))
        return false;
    return peer->name.job == opal_process.job || opal_peer_on_host(peer);
}

static bool is_awaited(ompi_comm *comm, int member, uint32_t barriers)
{
    return !comm->revoked && arrivals_of(comm)[member].barriers < barriers &&
           can_answer(ft_member(comm, member));
}

static void wait_for_survivors(ompi_comm *comm)
{
    ompi_group_await_endpoints(comm->group);
    if (comm->remote)
        ompi_group_await_endpoints(comm->remote);
    uint32_t barriers = comm->ft->barriers;
    int members = ft_member_count(comm);
    for (int member = 0; member < members; member++)
        if (is_awaited(comm, member, barriers))
            tell(ft_member(comm, member), FT_ASK_ARRIVAL, comm->context, barriers);
    opal_waiter waiter = {.nap = LOOK_FOR_DEPARTURES_NS};
    for (int member = 0; member < members; member++)
        while (is_awaited(comm, member, barriers))
            opal_wait(&waiter);
}

int ompi_ft_barrier(ompi_comm *comm)
{
    const ft_state *state = ft_state_of(comm);
    if (state->barriers != GONE)
        arrive(comm, state->barriers + 1);
    int error = ompi_barrier(comm, OMPI_BLOCKING);
    if (error)
        wait_for_survivors(comm);
    else if (opal_process.fault_tolerant)
        opal_poll(); /* answers members whose barrier failed before we came */
    return error;
}

bool ompi_ft_has_arrived(const ompi_comm *comm, int rank)
{
    const ft_state *state = comm->ft;
    return state && state->arrivals && state->arrivals[rank].barriers > state->barriers;
}

void ompi_ft_leave(ompi_comm *comm)
{
    ft_state_of(comm);
    arrive(comm, GONE);
}

/* FT_ASK_ARRIVAL may come after our transports have closed, so this answers in advance. It makes no
 * new link, as connecting to a member that is closing too would make that one seem dead. */
static void answer_unasked(const ompi_comm *comm)
{
    for (int member = 0; member < ft_member_count(comm); member++) {
        opal_peer *peer = ft_member_if_used(comm, member);
        if (peer && peer->transport && can_answer(peer))
            tell(peer, FT_ARRIVED, comm->context, GONE);
    }
}

static void leave_if_of_session(ompi_comm *comm, void *session)
{
    if (comm->session != session)
        return;
    ompi_ft_leave(comm);
    /* Nobody waits on a communicator that is revoked. */
    if (comm->ft->failed_count > 0 && !comm->revoked)
        answer_unasked(comm);
}

void ompi_ft_leave_session(ompi_session *session)
{
    ompi_comm_visit(leave_if_of_session, session);
}

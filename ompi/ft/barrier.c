/* A barrier that still waits for the living after a death or a revocation.
 *
 * It is the ordinary barrier first, which may fail in only some members. Those ask each other
 * member whether it has arrived. A member answers once it has, or when it lets go of the
 * communicator, or at once if it has none. So nothing is sent unless something has gone wrong, and
 * a member whose constructor failed holds nobody up. */
#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "ompi/ft/state.h"
#include "opal/framework/pm.h"
#include "opal/progress/wait.h"

/* In place of a count of barriers: the member will enter no more. */
#define GONE UINT32_MAX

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
    opal_peer *peer = ft_member(comm, member);
    if (!arrival->asks || arrival->barriers > comm->ft->barriers || peer->failed)
        return;
    arrival->asks = false;
    tell(peer, FT_ARRIVED, comm->context, comm->ft->barriers);
}

static void arrive(ompi_comm *comm, uint32_t barriers)
{
    comm->ft->barriers = barriers;
    for (int member = 0; comm->ft->arrivals && member < ft_member_count(comm); member++)
        answer_if_due(comm, member);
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
    return true;
}

/* A process of another job may let go of us instead of answering, and we hear of that only if it is
 * on this host. */
static bool can_answer(opal_peer *peer)
{
    if (peer == opal_self || peer->failed || opal_peer_has_departed(peer))
        return false;
    return peer->name.job == opal_process.job || opal_peer_on_host(peer);
}

static void wait_for_survivors(ompi_comm *comm)
{
    const ft_arrival *arrivals = arrivals_of(comm);
    uint32_t barriers = comm->ft->barriers;
    int members = ft_member_count(comm);
    for (int member = 0; member < members; member++)
        if (arrivals[member].barriers < barriers && can_answer(ft_member(comm, member)))
            tell(ft_member(comm, member), FT_ASK_ARRIVAL, comm->context, barriers);
    opal_waiter waiter = {0};
    for (int member = 0; member < members; member++)
        while (arrivals[member].barriers < barriers && can_answer(ft_member(comm, member)))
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
        opal_poll(); /* for those who gave up on the barrier before we came */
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

static void leave_if_of_session(ompi_comm *comm, void *session)
{
    if (comm->session == session)
        ompi_ft_leave(comm);
}

void ompi_ft_leave_session(ompi_session *session)
{
    ompi_comm_visit(leave_if_of_session, session);
}

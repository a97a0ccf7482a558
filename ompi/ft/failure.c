/* Which members of a communicator have failed, and which of those the user has acknowledged. */
#include <limits.h>
#include <stdlib.h>

#include "ompi/ft/state.h"
#include "ompi/p2p/p2p.h"

static bool precedes(opal_name a, opal_name b)
{
    return a.job != b.job ? a.job < b.job : a.rank < b.rank;
}

static const ompi_group *first_group(const ompi_comm *comm)
{
    bool remote = comm->remote && precedes(comm->peers[0]->name, comm->group->peers[0]->name);
    return remote ? comm->remote : comm->group;
}

int ft_member_count(const ompi_comm *comm)
{
    return comm->size + (comm->remote ? comm->remote->size : 0);
}

opal_peer *ft_member(const ompi_comm *comm, int index)
{
    const ompi_group *first = first_group(comm);
    const ompi_group *second = first == comm->group ? comm->remote : comm->group;
    return index < first->size ? first->peers[index] : second->peers[index - first->size];
}

int ft_first_member(const ompi_comm *comm, const ompi_group *group)
{
    return group == first_group(comm) ? 0 : first_group(comm)->size;
}

int ft_member_index(const ompi_comm *comm, const opal_peer *peer)
{
    ompi_group *groups[] = {comm->group, comm->remote};
    for (size_t i = 0; i < OPAL_LENGTH(groups) && groups[i]; i++) {
        int rank = ompi_group_find(groups[i], peer);
        if (rank != MPI_UNDEFINED)
            return ft_first_member(comm, groups[i]) + rank;
    }
    return -1;
}

static void note_failed(ft_state *state, opal_peer *peer)
{
    for (int i = 0; i < state->failed_count; i++)
        if (state->failed[i] == peer)
            return;
    if (!state->failed_count)
        state->first_noticed = opal_now();
    state->failed = opal_resize(state->failed, state->failed_count + 1, sizeof(opal_peer *));
    state->failed[state->failed_count++] = peer;
}

ft_state *ft_state_of(ompi_comm *comm)
{
    if (!comm->ft)
        comm->ft = opal_alloc(1, sizeof *comm->ft);
    ft_state *state = comm->ft;
    if (state->failures_seen != opal_peer_failures) {
        state->failures_seen = opal_peer_failures;
        for (int i = 0; i < ft_member_count(comm); i++)
            if (ft_member(comm, i)->failed)
                note_failed(state, ft_member(comm, i));
    }
    return state;
}

void ompi_ft_forget(ompi_comm *comm)
{
    if (!comm->ft)
        return;
    ompi_ft_leave(comm);
    free(comm->ft->arrivals);
    free(comm->ft->failed);
    free(comm->ft);
}

bool ompi_ft_unacknowledged(ompi_comm *comm)
{
    if (!opal_peer_failures)
        return false;
    const ft_state *state = ft_state_of(comm);
    for (int i = state->acknowledged; i < state->failed_count; i++)
        if (!comm->remote || ompi_group_find(comm->remote, state->failed[i]) != MPI_UNDEFINED)
            return true;
    return false;
}

int ompi_ft_diagnose(ompi_comm *comm, int64_t patience)
{
    if (comm->revoked)
        return ompi_error(MPIX_ERR_REVOKED, "the communicator has been revoked");
    const ft_state *state = ft_state_of(comm);
    if (!state->failed_count || opal_now() - state->first_noticed < patience)
        return MPI_SUCCESS;
    int rank = ompi_group_find(comm->group, state->failed[0]);
    if (rank == MPI_UNDEFINED)
        return ompi_error(MPIX_ERR_PROC_FAILED, "rank %d of the remote group has failed",
                          ompi_group_find(comm->remote, state->failed[0]));
    return ompi_error(MPIX_ERR_PROC_FAILED, "rank %d of the communicator has failed", rank);
}

int ompi_comm_get_failed(ompi_comm *comm, ompi_group **failedgrp)
{
    opal_poll(); /* a program may do nothing but ask */
    const ft_state *state = ft_state_of(comm);
    *failedgrp = ompi_group_new(comm->session, state->failed, state->failed_count);
    return MPI_SUCCESS;
}

int ompi_comm_ack_failed(ompi_comm *comm, int num_to_ack, int *num_acked)
{
    if (num_to_ack < 0)
        return ompi_error(MPI_ERR_ARG, "num_to_ack is %d, which is negative", num_to_ack);
    opal_poll();
    ft_state *state = ft_state_of(comm);
    state->acknowledged = OPAL_MAX(state->acknowledged, OPAL_MIN(num_to_ack, state->failed_count));
    *num_acked = state->acknowledged;
    return MPI_SUCCESS;
}

int ompi_comm_failure_ack(ompi_comm *comm)
{
    int acknowledged;
    return ompi_comm_ack_failed(comm, INT_MAX, &acknowledged);
}

int ompi_comm_failure_get_acked(ompi_comm *comm, ompi_group **failedgrp)
{
    const ft_state *state = ft_state_of(comm);
    *failedgrp = ompi_group_new(comm->session, state->failed, state->acknowledged);
    return MPI_SUCCESS;
}

static void on_failure(opal_peer *peer)
{
    ft_revoke_on_failure();
    ft_agreement_on_failure();
}

static bool receive(opal_peer *from, const void *packet, size_t bytes)
{
    const ft_header *header = packet;
    if (bytes < sizeof *header)
        return false;
    if (header->subject == FT_ASK_ARRIVAL || header->subject == FT_ARRIVED)
        return ft_barrier_receive(from, header);
    if (header->subject != FT_REVOKE)
        return ft_agreement_receive(from, header, bytes);
    ft_revoke_receive(header);
    return true;
}

__attribute__((constructor)) static void listen_for_trouble(void)
{
    ompi_p2p_on_failure = on_failure;
    ompi_packet_handle(OMPI_PACKET_FT, receive);
}

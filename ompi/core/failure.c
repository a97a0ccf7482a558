/* Keeps the list of a communicator's failed members up to date. */
#include "ompi/core/failure.h"

#include "ompi/core/error.h"

static bool precedes(opal_name a, opal_name b)
{
    return a.job != b.job ? a.job < b.job : a.rank < b.rank;
}

static const ompi_group *first_group(const ompi_comm *comm)
{
    bool remote =
        comm->remote && precedes(ompi_group_name(comm->remote, 0), ompi_group_name(comm->group, 0));
    return remote ? comm->remote : comm->group;
}

int ft_member_count(const ompi_comm *comm)
{
    return comm->size + (comm->remote ? comm->remote->size : 0);
}

/* The group of a member, in which *index then is its rank. */
static const ompi_group *group_of(const ompi_comm *comm, int *index)
{
    const ompi_group *first = first_group(comm);
    if (*index < first->size)
        return first;
    *index -= first->size;
    return first == comm->group ? comm->remote : comm->group;
}

opal_peer *ft_member(const ompi_comm *comm, int index)
{
    const ompi_group *group = group_of(comm, &index);
    return ompi_group_peer(group, index);
}

opal_peer *ft_member_if_used(const ompi_comm *comm, int index)
{
    const ompi_group *group = group_of(comm, &index);
    return ompi_group_peer_if_used(group, index);
}

bool ft_member_has_failed(const ompi_comm *comm, int index)
{
    const opal_peer *peer = ft_member_if_used(comm, index);
    return peer && peer->failed;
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
            if (ft_member_has_failed(comm, i))
                note_failed(state, ft_member(comm, i));
    }
    return state;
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

int ompi_ft_given_up(void)
{
    return ompi_error(MPIX_ERR_REVOKED, "another rank is freeing the window or closing the file "
                                        "after a failure, and its communicator has been revoked");
}

int ompi_ft_diagnose(ompi_comm *comm, int64_t patience)
{
    if (comm->revoked)
        return ompi_error(MPIX_ERR_REVOKED, "the communicator has been revoked");
    const ft_state *state = ft_state_of(comm);
    if (state->given_up)
        return ompi_ft_given_up();
    if (!state->failed_count || opal_now() - state->first_noticed < patience)
        return MPI_SUCCESS;
    int rank = ompi_group_find(comm->group, state->failed[0]);
    if (rank == MPI_UNDEFINED)
        return ompi_error(MPIX_ERR_PROC_FAILED, "rank %d of the remote group has failed",
                          ompi_group_find(comm->remote, state->failed[0]));
    return ompi_error(MPIX_ERR_PROC_FAILED, "rank %d of the communicator has failed", rank);
}

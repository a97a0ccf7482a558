/* The user's calls about failed members, and the dispatch of failures and packets. */
#include <stdlib.h>

#include "ompi/ft/state.h"
#include "ompi/p2p/p2p.h"

void ompi_ft_forget(ompi_comm *comm)
{
    if (!comm->ft)
        return;
    ompi_ft_leave(comm);
    free(comm->ft->arrivals);
    free(comm->ft->failed);
    free(comm->ft);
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
    opal_poll();
    ft_state *state = ft_state_of(comm);
    state->acknowledged = OPAL_MAX(state->acknowledged, OPAL_MIN(num_to_ack, state->failed_count));
    *num_acked = state->acknowledged;
    return MPI_SUCCESS;
}

int ompi_comm_failure_get_acked(ompi_comm *comm, ompi_group **failedgrp)
{
    const ft_state *state = ft_state_of(comm);
    *failedgrp = ompi_group_new(comm->session, state->failed, state->acknowledged);
    return MPI_SUCCESS;
}

void ompi_ft_note_failure(opal_peer *peer)
{
    ft_revoke_on_failure();
    ft_agreement_on_failure();
}

bool ompi_ft_take_packet(opal_peer *from, const void *packet, size_t bytes)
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

/* Failures and revocation, as other chapters see them. Callers hold the lock. */
#ifndef OMPI_FT_H
#define OMPI_FT_H

#include "ompi/comm/comm.h"

/* Whether a process that a receive could name has failed, and the user has yet to acknowledge it.
 */
bool ompi_ft_unacknowledged(ompi_comm *comm);

/* MPIX_ERR_REVOKED, MPIX_ERR_PROC_FAILED if a member failed at least `patience` ns ago, or
 * MPI_SUCCESS. */
OPAL_COLD int ompi_ft_diagnose(ompi_comm *comm, int64_t patience);

/* The error with which a collective must refuse to start, or MPI_SUCCESS. */
static inline int ompi_ft_check(ompi_comm *comm)
{
    return OPAL_UNLIKELY(opal_peer_failures || comm->revoked) ? ompi_ft_diagnose(comm, 0) : 0;
}

/* A member may have played its part in a collective before it died, so the others get this many ns
 * to finish. Nothing wakes them when the time is up. */
enum { OMPI_FT_PATIENCE = 50 * 1000 * 1000 };

/* The error with which a collective must stop waiting, or MPI_SUCCESS. */
static inline int ompi_ft_interruption(ompi_comm *comm)
{
    if (OPAL_LIKELY(!opal_peer_failures && !comm->revoked))
        return MPI_SUCCESS;
    return ompi_ft_diagnose(comm, OMPI_FT_PATIENCE);
}

/* The longest that such a wait may sleep, as for opal_waiter. */
static inline int64_t ompi_ft_nap(void)
{
    return opal_peer_failures ? OMPI_FT_PATIENCE / 2 : 0;
}

/* A barrier for calls that end an object. Even when it returns an error, every living member has
 * entered it, or has left the communicator. */
int ompi_ft_barrier(ompi_comm *comm);

/* Whether a rank of an intracommunicator is known to wait for us in that barrier. */
bool ompi_ft_has_arrived(const ompi_comm *comm, int rank);

/* Lets the others pass such barriers without us, on one communicator or on all of a session. */
void ompi_ft_leave(ompi_comm *comm);
void ompi_ft_leave_session(ompi_session *session);

/* Revokes a new communicator if word of that has come ahead of it. Never runs progress. */
void ompi_ft_adopt(ompi_comm *comm);

/* Frees comm->ft when the communicator is destroyed. */
void ompi_ft_forget(ompi_comm *comm);

#endif

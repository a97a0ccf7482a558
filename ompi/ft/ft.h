/* Revocation and the survivors' barrier, as the rest of ompi sees them. Callers hold the lock. */
#ifndef OMPI_FT_FT_H
#define OMPI_FT_FT_H

#include "ompi/core/failure.h"
#include "ompi/p2p/packet.h"

/* A barrier for calls that end an object. Even when it returns an error, every living member has
 * entered it or has left the communicator, unless the communicator has been revoked. */
int ompi_ft_barrier(ompi_comm *comm);

/* Whether a rank of an intracommunicator is known to wait for us in that barrier. */
bool ompi_ft_has_arrived(const ompi_comm *comm, int rank);

/* Lets the others pass such barriers without us, on one communicator or on all of a session. */
void ompi_ft_leave(ompi_comm *comm);
void ompi_ft_leave_session(ompi_session *session);

/* Ties the private communicator of a window or a file to the user's, from which it was made. Once
 * that is revoked and a member waits for us in the barrier, we give the object up: `on_give_up`,
 * which may be NULL and must not wait, is called, and we leave when no access is under way. */
void ompi_ft_bind(ompi_comm *comm, const ompi_comm *parent, void (*on_give_up)(void *object),
                  void *object);

/* The next three take such a communicator. This is the error with which a new access must fail. */
static inline int ompi_ft_check_usable(const ompi_comm *comm)
{
    return OPAL_UNLIKELY(comm->ft->given_up) ? ompi_ft_given_up() : MPI_SUCCESS;
}

/* These bracket whatever may touch the file or another member's memory, or awaits its reply. */
static inline void ompi_ft_begin_access(ompi_comm *comm)
{
    comm->ft->accesses++;
}

static inline void ompi_ft_end_access(ompi_comm *comm)
{
    OPAL_ASSERT(comm->ft->accesses > 0);
    if (--comm->ft->accesses == 0 && OPAL_UNLIKELY(comm->ft->given_up))
        ompi_ft_leave(comm);
}

/* Revokes a new communicator if its revocation arrived before it was made. Never runs progress. */
void ompi_ft_adopt(ompi_comm *comm);

/* Frees comm->ft when the communicator is destroyed. */
void ompi_ft_forget(ompi_comm *comm);

/* For ompi/runtime/hooks.c. */
void ompi_ft_note_failure(opal_peer *peer);
ompi_packet_handler ompi_ft_take_packet;

#endif

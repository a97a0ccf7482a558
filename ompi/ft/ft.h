/* Revocation and the survivors' barrier, as other chapters see them. Callers hold the lock. */
#ifndef OMPI_FT_FT_H
#define OMPI_FT_FT_H

#include "ompi/core/failure.h"
#include "ompi/p2p/packet.h"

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

/* For ompi/runtime/hooks.c. */
void ompi_ft_note_failure(opal_peer *peer);
ompi_packet_handler ompi_ft_take_packet;

#endif

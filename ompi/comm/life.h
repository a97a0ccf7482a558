/* The steps of making and freeing a communicator that involve other ranks or the user's callbacks.
 * Callers hold the lock. */
#ifndef OMPI_COMM_LIFE_H
#define OMPI_COMM_LIFE_H

#include "ompi/core/comm.h"

/* Returns an error if the parent is revoked or has a member that is known to be dead. The failed
 * call still counts in parent->children, as if it had derived a context. */
int ompi_comm_check_parent(ompi_comm *parent);

/* A barrier over the parent, for a constructor that has nothing to exchange. Programs count on it
 * to keep their rounds of messages apart. A failure counts in parent->children, as above. */
int ompi_comm_synchronize_parent(ompi_comm *parent);

/* Takes in the hints that communicators understand. `info` may be NULL. */
void ompi_comm_apply_hints(ompi_comm *comm, const ompi_info *info);

/* The first half of MPI_Comm_free, before ompi_comm_withdraw(). It runs the delete callbacks, which
 * may fail, and waits for buffered sends. */
int ompi_comm_wind_down(ompi_comm *comm);

/* Frees every communicator of a session that is ending, running the delete callbacks of
 * MPI_COMM_SELF first and then MPI_COMM_WORLD's, while MPI still works. */
int ompi_comm_close_session(ompi_session *session);

#endif

/* The steps of making and freeing a communicator that involve other ranks or the user's callbacks.
 * Callers hold the lock. */
#ifndef OMPI_COMM_LIFE_H
#define OMPI_COMM_LIFE_H

#include "ompi/core/comm.h"

/* Refuses a parent that is revoked or has a member that is known to be dead. A refusal counts as
 * a call that derived a context. */
int ompi_comm_check_parent(ompi_comm *parent);

/* Waits for every member of the parent, in a constructor that has nothing to exchange. Programs
 * count on that to keep their rounds of messages apart. A failure counts as a refusal. */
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

/* Collectives for the rest of ompi, which calls the same functions that the entry points do:
 * ompi_bcast(buffer, count, ompi_type(MPI_INT), root, comm, OMPI_BLOCKING). */
#ifndef OMPI_COLL_COLL_H
#define OMPI_COLL_COLL_H

#include <stdio.h>

#include "generated/coll.h"
#include "opal/framework/shmem.h"
#include "opal/peer/peer.h"

/* The barrier of a call that makes a communicator, over both groups if there are two. It does not
 * fail because a member died, or revoked `comm`, after finishing it. */
int ompi_coll_synchronize(ompi_comm *comm, ompi_form form);

/* Gives the same guarantee to a call whose own collectives have just succeeded. It sends nothing
 * where a death would end the job. */
void ompi_coll_confirm(ompi_comm *comm);

/* Makes the collectives that wait for mailboxes notice a revocation. Never runs progress. */
void ompi_coll_interrupt(void);

/* For the deadlock report: the peers for whose mailboxes a communicator's collectives wait. */
void ompi_coll_visit_awaited(const ompi_object *comm,
                             void (*visit)(void *state, const opal_peer *peer), void *state);

/* For --explain: our place in the communicator's hierarchy, and the algorithms that it gets. */
void ompi_coll_print_hierarchy(FILE *out, ompi_comm *comm);
void ompi_coll_print_algorithms(FILE *out, ompi_comm *comm);

/* These are called when a communicator or a group is destroyed. */
void ompi_coll_forget(ompi_comm *comm);
void ompi_coll_free_hierarchy(ompi_group *group);

/* And these when the runtime opens and closes. */
opal_verdict ompi_coll_open(void);
void ompi_coll_close(void);

#endif

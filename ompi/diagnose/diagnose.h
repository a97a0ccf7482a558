/* How a job explains itself, as the other chapters see it. Callers hold the lock. */
#ifndef OMPI_DIAGNOSE_H
#define OMPI_DIAGNOSE_H

#include "ompi/p2p/transfer.h"

/* Once the runtime is up. */
void ompi_diagnose_open(void);

/* In MPI_Init once MPI_COMM_WORLD exists, and in MPI_Finalize after the user's last callback. Both
 * are collective if the user has asked for anything. */
void ompi_diagnose_start_world(void);
void ompi_diagnose_end_world(void);

/* While this is set, each receive is shown to the checks as it matches. */
extern OPAL_NEAR bool ompi_checking;
OPAL_COLD void ompi_check_match(const ompi_request *receive, ompi_envelope envelope);

#endif

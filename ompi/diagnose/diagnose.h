/* Stall reports, --check, --profile and --explain, as other folders see them. Callers hold the
 * lock. */
#ifndef OMPI_DIAGNOSE_DIAGNOSE_H
#define OMPI_DIAGNOSE_DIAGNOSE_H

#include "ompi/core/call.h"
#include "ompi/core/transfer.h"
#include "ompi/p2p/packet.h"

/* Before the runtime starts, once the parameters are read. It may give up the lock. */
void ompi_diagnose_preload(void);

/* Once the runtime is up. */
void ompi_diagnose_open(void);

/* In MPI_Init once MPI_COMM_WORLD exists, and in MPI_Finalize after the user's last callback. Both
 * are collective under --check, --profile or --explain. */
void ompi_diagnose_start_world(void);
void ompi_diagnose_end_world(void);

extern OPAL_NEAR bool ompi_observed;

/* Both may wait. */
OPAL_COLD void ompi_observe_begin(ompi_call *call);
OPAL_COLD void ompi_observe_end(ompi_call *call, int error);

/* For ompi/runtime/hooks.c. */
OPAL_COLD void ompi_observe_match(const ompi_request *receive, ompi_envelope envelope);
void ompi_diagnose_abort(int status, const char *text); /* needs no lock */
void ompi_diagnose_long_wait(int64_t since, int64_t now);
char *ompi_diagnose_encode_state(void);
ompi_packet_handler ompi_check_take_packet, ompi_survey_take_packet;

#endif

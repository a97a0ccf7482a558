/* What follows from the arguments of an observed call. Callers hold the lock. */
#ifndef OMPI_DIAGNOSE_ARGUMENTS_H
#define OMPI_DIAGNOSE_ARGUMENTS_H

#include "ompi/core/call.h"

/* The communicator of the call, of its window or of its file, or NULL. */
ompi_comm *ompi_call_comm(const ompi_call *call);

typedef struct ompi_amount {
    int64_t count;
    ompi_datatype *type; /* NULL: there is nothing, or the arguments are bad */
} ompi_amount;

/* The count and datatype that one side's arguments give for a rank. */
ompi_amount ompi_side_amount(const ompi_side *side, int rank);

/* What this rank gives to a rank in a collective on an intracommunicator, and expects from it. */
ompi_amount ompi_call_gives(const ompi_call *call, int rank);
ompi_amount ompi_call_expects(const ompi_call *call, int rank);

int64_t ompi_amount_bytes(ompi_amount amount);

#endif

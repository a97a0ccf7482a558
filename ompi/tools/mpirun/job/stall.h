/* The deadlock report and the stall report. */
#ifndef OMPI_TOOLS_MPIRUN_JOB_STALL_H
#define OMPI_TOOLS_MPIRUN_JOB_STALL_H

#include "ompi/tools/mpirun/tree/message.h"

/* Asks every rank what it is doing, and prints the heading and the answers within a second or so.
 * Then calls `then`, unless that is NULL. If no rank is in MPI, it only does the last. */
void stall_report(const char *heading, void (*then)(void));

/* The messages BLOCKED and STATE. */
void stall_take_blocked(message *in);
void stall_take_state(message *in);

#endif

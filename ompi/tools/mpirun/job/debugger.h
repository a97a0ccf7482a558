/* The MPIR interface, by which a parallel debugger finds the ranks of the first job. */
#ifndef OMPI_TOOLS_MPIRUN_JOB_DEBUGGER_H
#define OMPI_TOOLS_MPIRUN_JOB_DEBUGGER_H

#include "ompi/tools/mpirun/job/job.h"
#include "opal/pmi/wire.h"

/* Before the options are read. If a debugger has started mpirun, the ranks will wait for it. */
void debugger_open(void);

/* The message PROCESSES, and the command sonde_hold. */
void debugger_take_processes(message *in);
void debugger_take_hold(const job_rank *rank, client_name client, const opal_pmi_line *line);

#endif

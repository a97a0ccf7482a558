/* Starts the ranks of a job on this host. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_START_H
#define OMPI_TOOLS_MPIRUN_DAEMON_START_H

#include "ompi/tools/mpirun/tree/message.h"

/* The message JOB. After a failure, the ranks that have not started are reported as ended. */
void start_take_job(message *in);

#endif

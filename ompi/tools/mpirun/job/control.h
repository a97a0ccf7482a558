/* mpirun's life once it has read its options: it takes the daemons' messages and its own signals
 * until the jobs are over, and then takes everything down. */
#ifndef OMPI_TOOLS_MPIRUN_JOB_CONTROL_H
#define OMPI_TOOLS_MPIRUN_JOB_CONTROL_H

#include <signal.h>
#include <sys/types.h>

#include "ompi/tools/mpirun/placement/map.h"

/* Blocks the signals that mpirun acts on, or exits if a parameter names a wrong one. */
void control_block_signals(void);

/* Takes over the socket to the local daemon, and the first job's map, which is NULL under --serve.
 * Returns mpirun's exit status. */
int control_run(int fd, pid_t daemon, job_map *first);

#endif

/* Makes another host as much like mpirun's as it should be. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_HOST_H
#define OMPI_TOOLS_MPIRUN_DAEMON_HOST_H

#include "ompi/tools/mpirun/tree/records.h"
#include "opal/param/param.h"

/* Takes on mpirun's parameters, folder, limits and environment from `setup`. */
opal_verdict host_follow_mpirun(void);

/* Gives a job that comes from another host what belongs to this one. */
void host_adapt_plan(job_specification *job);

#endif

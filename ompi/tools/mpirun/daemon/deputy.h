/* Spawning on other hosts. The job that we serve is then one process, the deputy: another mpirun,
 * which hands the real job to a launcher, and speaks to us for all its ranks. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_DEPUTY_H
#define OMPI_TOOLS_MPIRUN_DAEMON_DEPUTY_H

#include "ompi/tools/mpirun/daemon/job.h"
#include "opal/param/param.h"

/* The slots that a job leaves free for its children, in the form of --host. */
#define DEPUTY_FREE_SLOTS "SONDE_FREE_SLOTS"

/* If a spawner's plan leaves this host, makes it the deputy's plan and sets `abroad`. */
opal_verdict deputy_consider(job_plan *plan, const char *parent, bool *abroad);

#endif

/* Launches jobs: gets a daemon onto each of their hosts, maps the ranks, and has them started. */
#ifndef OMPI_TOOLS_MPIRUN_JOB_LAUNCH_H
#define OMPI_TOOLS_MPIRUN_JOB_LAUNCH_H

#include "ompi/tools/mpirun/job/job.h"

/* Notes what daemons will need to know of mpirun. Comes before the tree is opened. */
void launch_open(bool full_topology);

/* For root_callbacks: sends a new daemon all that. */
void launch_admit(int daemon);

/* A failure, now or later, goes to ending_fail_job(). The job may be freed by the time this
 * returns.
 */
void launch_job(job_state *job);

/* For the starter: a daemon is ready, or has failed for this reason. */
void launch_note_daemon(int daemon, const char *reason);

#endif

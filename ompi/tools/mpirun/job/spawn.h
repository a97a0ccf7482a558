/* Jobs that a rank asks for. Until all their ranks have started MPI, a failure is only an answer.
 */
#ifndef OMPI_TOOLS_MPIRUN_JOB_SPAWN_H
#define OMPI_TOOLS_MPIRUN_JOB_SPAWN_H

#include "ompi/tools/mpirun/job/job.h"
#include "opal/pmi/wire.h"

/* Serves an unchecked sonde_spawn line. */
void spawn_begin(const job_rank *spawner, client_name client, const opal_pmi_line *line);

/* Serves a sonde_running line, which asks whether the first rank of a job is still there. */
void spawn_tell_running(const job_rank *spawner, client_name client, const opal_pmi_line *line);

/* Kills the ranks of a job that is still spawning. The first reason becomes the answer. */
void spawn_refuse(job_state *job, const char *reason);

/* Answers the spawner, if the outcome is now known. */
void spawn_consider(job_state *job);

/* The message STARTED. */
void spawn_take_started(message *in);

#endif

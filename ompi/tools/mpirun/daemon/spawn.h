/* Jobs that a rank asks for. Until all their ranks have started MPI, a failure is only an answer.
 */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_SPAWN_H
#define OMPI_TOOLS_MPIRUN_DAEMON_SPAWN_H

#include "ompi/tools/mpirun/pmi/connection.h"

/* Serves an unchecked sonde_spawn line. */
void spawn_begin(connection *client, const opal_pmi_line *line);

/* Serves a sonde_running line, which asks whether the first rank of a job is still there. */
void spawn_tell_running(connection *client, const opal_pmi_line *line);

/* Kills the ranks of a job that is still spawning. The first reason becomes the answer. */
void spawn_refuse(job_state *job, const char *format, ...) OPAL_PRINTF(2, 3);

/* Kills a job's ranks and their descendants. */
void spawn_kill(const job_state *job);

/* Answers the spawner, if the outcome is now known. */
void spawn_consider(job_state *job);

void spawn_forget(const connection *client);

#endif

/* A daemon's part of the deadlock report and the stall report. See job/stall.c. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_BLOCKED_H
#define OMPI_TOOLS_MPIRUN_DAEMON_BLOCKED_H

#include "ompi/tools/mpirun/pmi/connection.h"

enum { BLOCKED_JOBS_MAX = 256 };

/* The commands sonde_blocked and sonde_state. */
void blocked_note_wait(connection *client, const opal_pmi_line *line);
void blocked_note_state(connection *client, const opal_pmi_line *line);

/* The message QUERY. */
void blocked_take_query(message *in);

#endif

/* The deadlock report and the stall report. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_STALL_H
#define OMPI_TOOLS_MPIRUN_DAEMON_STALL_H

#include "ompi/tools/mpirun/pmi/connection.h"

/* Asks every rank what it is doing, and prints the heading and the answers within a second or so.
 * Then calls `then`, unless that is NULL. If no rank is in MPI, it only does the last. */
void stall_report(const char *heading, void (*then)(void));

/* The commands sonde_blocked and sonde_state. */
void stall_note_blocked(connection *client, const opal_pmi_line *line);
void stall_note_state(connection *client, const opal_pmi_line *line);

/* Whether a process has a use for this signal, as it catches or blocks it. */
bool stall_process_takes(pid_t process, int signal);

#endif

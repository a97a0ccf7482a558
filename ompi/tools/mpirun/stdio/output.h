/* Carries the ranks' output to mpirun's own, in whole lines, without ever blocking on a reader. */
#ifndef OMPI_TOOLS_MPIRUN_STDIO_OUTPUT_H
#define OMPI_TOOLS_MPIRUN_STDIO_OUTPUT_H

#include "ompi/tools/mpirun/daemon/job.h"

void output_open(void);

/* Makes a rank's standard output and error, for the caller to close. Returns 0 or an errno value.
 */
int output_connect(const job_rank *rank, int ends[2]);

/* Adds "sonde: " and a newline, and queues that for standard error. */
void output_say(const char *format, ...) OPAL_PRINTF(1, 2);

/* Takes what the ranks have written so far, and then no more. */
void output_collect(void);

/* Whether some process may still write, and whether something waits for our reader. */
bool output_has_writers(void);
bool output_pending(void);

/* The errno value with which a write of ours has failed, or 0. */
int output_error(void);

#endif

/* mpirun's end of the ranks' output. A daemon may send only as many bytes as it has credit for, and
 * gets that back when their sink has room. So a slow reader slows the ranks, and nothing else. */
#ifndef OMPI_TOOLS_MPIRUN_STDIO_OUTPUT_H
#define OMPI_TOOLS_MPIRUN_STDIO_OUTPUT_H

#include "ompi/tools/mpirun/placement/map.h"
#include "ompi/tools/mpirun/tree/records.h"

/* Also fills in its part of the setup. */
void output_open(stream_setup *setup);

/* Gives a new daemon its first credit. */
void output_admit(int daemon);

/* Creates the files that the options ask for. */
opal_verdict output_prepare_job(int number, const job_map *map);

/* The messages OUTPUT and STREAMS. */
void output_take(message *in);
void output_take_streams(message *in);

/* Whether that daemon may have output that has not arrived. */
bool output_is_incomplete(int daemon);

/* Adds "sonde: " and a newline, and queues that for standard error. */
void output_say(const char *format, ...) OPAL_PRINTF(1, 2);

/* Passes on the lines that will never be finished. */
void output_finish(void);

/* Whether something waits for our reader. */
bool output_pending(void);

/* The same, or whether any has arrived since the last call. */
bool output_is_moving(void);

/* Whether our reader has gone, as "head" does. */
bool output_is_unwanted(void);

/* Says so if any other write has failed, and returns whether one has. */
bool output_report_errors(void);

#endif

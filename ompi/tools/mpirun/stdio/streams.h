/* A daemon's end of the ranks' output: it reads their pipes or ptys while it has credit, and sends
 * the bytes to mpirun as they are. */
#ifndef OMPI_TOOLS_MPIRUN_STDIO_STREAMS_H
#define OMPI_TOOLS_MPIRUN_STDIO_STREAMS_H

#include "ompi/tools/mpirun/tree/records.h"

void streams_open(const stream_setup *setup);

/* Makes a rank's standard output and error, for the caller to close. Returns 0 or an errno value.
 */
int streams_connect(int job_number, int rank, int ends[OUTPUT_STREAMS]);

/* Names the process of the rank that was connected last. */
void streams_note_pid(pid_t pid);

/* Makes a pty like mpirun's terminal. Our end is the first, and does not block. */
bool streams_make_terminal(int ends[2]);

/* Sends what a rank has written in another way, as its standard error. */
void streams_send(int job_number, int rank, const char *bytes, size_t count);

/* The messages CREDIT and CLOSE_OUTPUT. */
void streams_take_credit(message *in);
void streams_take_close(message *in);

/* Whether some process may still write, and whether some stream waits for credit. */
bool streams_have_writers(void);
bool streams_are_paused(void);

/* Takes what has been written so far, and closes the streams. Unless `hurried`, it needs credit for
 * that, and is to be called again while it returns false. */
bool streams_drain(bool hurried);

#endif

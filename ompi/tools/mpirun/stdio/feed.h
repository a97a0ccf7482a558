/* A daemon's end of standard input: it writes what mpirun sends to the ranks that get it. */
#ifndef OMPI_TOOLS_MPIRUN_STDIO_FEED_H
#define OMPI_TOOLS_MPIRUN_STDIO_FEED_H

#include "ompi/tools/mpirun/tree/records.h"

void feed_open(const stream_setup *setup);

/* If mpirun reads a terminal, makes the pty that stands for it. The daemon then leads a new session
 * whose terminal that is, so call this before any rank starts. */
void feed_open_terminal(void);

/* Puts a process group in the pty's foreground. Returns false if there is no pty. */
bool feed_give_terminal(pid_t group);

/* Returns a rank's standard input, for the caller to close, or -1. Sets whether it is a pty. */
int feed_connect(int job_number, int rank, bool *is_terminal);

/* The rank that has the pty has ended. */
void feed_close_terminal(void);

/* The message INPUT. */
void feed_take(message *in);

#endif

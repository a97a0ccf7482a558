/* mpirun's end of standard input. It reads only a little ahead of the slowest rank that gets it. */
#ifndef OMPI_TOOLS_MPIRUN_STDIO_INPUT_H
#define OMPI_TOOLS_MPIRUN_STDIO_INPUT_H

#include "ompi/tools/mpirun/placement/map.h"
#include "ompi/tools/mpirun/tree/records.h"

/* Fills in its part of the setup. */
void input_open(stream_setup *setup);

/* Starts reading for the first job, unless its one reader is on this host and has inherited the
 * descriptor. */
void input_start(const job_map *map);

/* The messages INPUT_TAKEN and INPUT_MODES. */
void input_take_receipt(message *in);
void input_take_modes(message *in);

void input_note_loss(int daemon);

/* Gives the terminal the modes that it had, or again those that the rank has asked for. */
void input_leave_terminal(void);
void input_resume_terminal(void);

#endif

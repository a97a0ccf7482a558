/* The stacks that ranks send when they crash, abort or are sampled. */
#ifndef OMPI_TOOLS_MPIRUN_JOB_STACKS_H
#define OMPI_TOOLS_MPIRUN_JOB_STACKS_H

#include "ompi/tools/mpirun/job/job.h"
#include "opal/pmi/wire.h"

/* The command sonde_stack. */
void stacks_take(const job_rank *rank, client_name client, const opal_pmi_line *line);

/* Prints a message, and below it the stacks that have not been printed yet. With NULL it prints
 * only if there are any. */
void stacks_say(const char *text);

/* Makes function names and source lines available, if this host has the libraries. */
void stacks_load_symbols(void);

/* Calls `then`, after asking every rank for its stacks if --get-stack-traces was given. */
void stacks_sample(void (*then)(void));

#endif

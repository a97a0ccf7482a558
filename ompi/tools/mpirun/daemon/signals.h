/* Signals for the ranks on this host. Each rank has a process group of its own. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_SIGNALS_H
#define OMPI_TOOLS_MPIRUN_DAEMON_SIGNALS_H

#include "ompi/tools/mpirun/tree/message.h"

/* The messages SIGNAL and KILL. */
void signals_take_signal(message *in);
void signals_take_kill(message *in);

/* The message SAMPLE. */
void signals_take_sample(message *in);

#endif

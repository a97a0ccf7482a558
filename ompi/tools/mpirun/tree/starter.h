/* Starts daemons on other hosts, through the component of the launch framework that is chosen. */
#ifndef OMPI_TOOLS_MPIRUN_TREE_STARTER_H
#define OMPI_TOOLS_MPIRUN_TREE_STARTER_H

#include "ompi/tools/mpirun/tree/root.h"

/* Checks the parameters, once for the whole job, or exits. The framework is opened at first need.
 * `finished` hears of each daemon that is ready, or that has failed with the given message. */
void starter_open(void (*finished)(int daemon, const char *failure));

/* Starts those of these daemons that are neither there nor on their way. */
opal_verdict starter_request(const int *daemons, int count);

/* Whether daemons run from another folder than mpirun's own, by launch_prefix. */
bool starter_has_other_prefix(void);

/* For root_callbacks. */
int starter_identify(int ticket, const char *host, const char *version);

/* Takes the loss of a daemon. Returns false if it had never been ready, and so has failed. */
bool starter_note_loss(int daemon, const char *reason);

/* The messages READY and AGENT_FAILED. */
void starter_take_ready(message *in);
void starter_take_failure(message *in);

/* Starts no more, and kills mpirun's agents that have not done their work. */
void starter_stop(void);

#endif

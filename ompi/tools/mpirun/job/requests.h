/* The PMI commands that daemons pass on to mpirun: spawning, and the directory of names. */
#ifndef OMPI_TOOLS_MPIRUN_JOB_REQUESTS_H
#define OMPI_TOOLS_MPIRUN_JOB_REQUESTS_H

#include "ompi/tools/mpirun/job/job.h"

/* The messages REQUEST and CLIENT_GONE. */
void requests_take(message *in);
void requests_take_departure(message *in);

/* All clients on that host have gone. */
void requests_note_loss(int daemon);

#endif

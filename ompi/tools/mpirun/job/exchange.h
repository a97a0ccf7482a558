/* What ranks on different hosts share through mpirun: values, fences, and the news of deaths. */
#ifndef OMPI_TOOLS_MPIRUN_JOB_EXCHANGE_H
#define OMPI_TOOLS_MPIRUN_JOB_EXCHANGE_H

#include "ompi/tools/mpirun/job/job.h"

/* Tells each daemon how many of the job's hosts its subtree has. For a new job, and for all after a
 * change of the tree. */
void exchange_plan_fence(job_state *job);
void exchange_plan_all_fences(void);

/* Tells a new daemon of the deaths so far. */
void exchange_admit(int daemon);

/* Stops waiting for a rank. If it `died`, every process is told first. Repeats do nothing. */
void exchange_excuse(job_rank *rank, bool died);

/* Frees what it holds of a job, here and in the daemons. */
void exchange_forget(job_state *job);

/* The messages PUT, GET and ARRIVE. */
void exchange_take_put(message *in);
void exchange_take_get(message *in);
void exchange_take_arrival(message *in);

#endif

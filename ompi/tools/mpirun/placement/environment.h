/* The environment that a rank gets. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_ENVIRONMENT_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_ENVIRONMENT_H

#include "ompi/tools/mpirun/placement/plan.h"

/* Applies the job's variables and then a program's to a list, which is usually empty. Every option
 * about the environment has been worked into the plan, so a daemon needs no more than that. */
void environment_add_program(texts *environment, const job_plan *plan, const job_app *app);

typedef struct rank_numbers {
    int rank, size;
    int local_rank, local_size; /* on its host */
} rank_numbers;

/* Sets the variables that tell a rank its place. One list may serve several ranks in turn. */
void environment_set_rank(texts *environment, const rank_numbers *numbers);

/* Carries -gpus-per-proc in a plan's environment. */
#define GPUS_PER_RANK_VARIABLE "SONDE_GPUS_PER_RANK"

#endif

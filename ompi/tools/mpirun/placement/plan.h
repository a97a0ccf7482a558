/* What to start: the programs of a job, from the command line or from a spawn. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_PLAN_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_PLAN_H

#include "ompi/tools/mpirun/texts.h"

enum { JOB_SIZE_MAX = 1 << 20 };

/* The ranks of the first job that run under gdb, each between commas. */
#define GDB_RANKS_VARIABLE "SONDE_GDB_RANKS"

#define HOSTFILE_SEPARATOR "\n" /* between the names of several files */

/* One program of a job. It owns its texts. */
typedef struct job_app {
    texts command;
    texts settings; /* over the job's environment, as for texts_set() */
    char *wdir, *path;
    char *host, *hostfile; /* as the options or the info keys of these names give them, or NULL */
    char *pset, *soft;     /* the options of these names, or NULL */
    int count;
    bool counted; /* even a count of 0 is meant; otherwise that leaves it to the mapping */
} job_app;

typedef struct job_plan {
    job_app *apps;
    int app_count;
    texts environment;
    char *cwd; /* where relative names start, or NULL for mpirun's own folder */
} job_plan;

job_app *plan_add_app(job_plan *plan);
int64_t plan_size(const job_plan *plan);
void plan_free(job_plan *plan);

#endif

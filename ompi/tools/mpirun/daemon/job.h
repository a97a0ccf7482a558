/* The jobs that mpirun serves: the one on its command line, and those that ranks spawn. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_JOB_H
#define OMPI_TOOLS_MPIRUN_DAEMON_JOB_H

#include <sys/types.h>

#include "ompi/tools/mpirun/texts.h"
#include "opal/pmi/wire.h"
#include "opal/util/list.h"
#include "opal/util/map.h"

enum { JOB_SIZE_MAX = 1 << 20 };

/* One program of a job. */
typedef struct job_app {
    texts command;
    texts settings; /* over the job's environment */
    char *wdir, *path;
    char *host, *hostfile; /* as a spawner gave them */
    int count;
    bool counted; /* even a count of 0 is meant */
} job_app;

/* What to start. */
typedef struct job_plan {
    job_app *apps;
    int app_count;
    texts environment;
    char *cwd; /* where relative names start, or NULL for mpirun's own folder */
} job_plan;

typedef struct job_rank {
    struct job_state *job;
    int number, appnum;
    pid_t pid;                 /* 0 unless it is running */
    int wait_status;           /* once it has ended */
    struct connection *client; /* of the MPI process, which may be a descendant */
    int round;                 /* how many MPI programs it has run, as a script may run several */
    bool open;                 /* MPI is initialised */
    bool started;              /* it has been */
    opal_world_stage world;
    bool alone; /* it was spawned, and has let go of all other jobs */
    bool in_barrier, aborted;
    bool gone; /* it takes no further part */
    struct {
        int wait, seconds, round;
    } blocked; /* its last word; see stall.c */
} job_rank;

typedef struct job_state {
    opal_list link;
    uint64_t id;
    int number; /* for people: 1, then counting the spawns */
    int size, running, started, gone, in_barrier;
    int ancestors; /* the ranks of the jobs that led to its spawning */
    job_rank *ranks;
    opal_map values; /* texts, by a hash of the round and the key */
    char *parent;    /* in hexadecimal, or NULL */

    bool spawning;              /* its spawner has no answer yet */
    struct connection *spawner; /* NULL if that has gone */
    int ticket;
    char *refusal; /* why the spawn failed, while its ranks are being removed */

    job_rank *culprit;           /* has failed alone, so that only this job ends */
    struct event *failure_timer; /* ends it, and is NULL afterwards */
} job_state;

extern opal_list all_jobs;

job_app *plan_add_app(job_plan *plan);
int64_t plan_size(const job_plan *plan);
void plan_free(job_plan *plan);

job_state *job_new(int size);
void job_free(job_state *job);
job_state *job_find(uint64_t id);
job_rank *job_find_rank(pid_t pid);

/* The job's name as the rank's present program knows it. */
uint64_t job_name(const job_rank *rank);

/* Such as "rank 2 on node7". The caller frees it. */
char *job_describe_rank(const job_rank *rank);

/* How a rank ended, such as "exited with status 3". The caller frees it. */
char *job_describe_end(const job_rank *rank);

/* Such as "SIGSEGV". */
const char *signal_name(int signal);

const char *this_host(void);

/* Whether a name or an address means this host, as far as can be told with no look-up. */
bool is_this_host(const char *name);
bool is_loopback(const char *name); /* and means another on every host */

#endif

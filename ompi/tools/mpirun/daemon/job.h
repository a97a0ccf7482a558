/* The jobs that mpirun serves: the one on its command line, and those that ranks spawn. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_JOB_H
#define OMPI_TOOLS_MPIRUN_DAEMON_JOB_H

#include <sys/types.h>

#include "ompi/tools/mpirun/placement/plan.h"
#include "ompi/tools/mpirun/placement/this_host.h"
#include "opal/pmi/wire.h"
#include "opal/util/list.h"
#include "opal/util/map.h"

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

#endif

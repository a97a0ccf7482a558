/* mpirun's records of its jobs: the one on its command line, and those that ranks spawn. */
#ifndef OMPI_TOOLS_MPIRUN_JOB_JOB_H
#define OMPI_TOOLS_MPIRUN_JOB_JOB_H

#include "ompi/tools/mpirun/placement/map.h"
#include "ompi/tools/mpirun/tree/records.h"
#include "opal/util/map.h"

/* A PMI client on some host. */
typedef struct client_name {
    int daemon;
    int64_t serial;
} client_name;

typedef struct job_rank {
    struct job_state *job;
    rank_status status;     /* as last reported */
    bool lost;              /* with its host, so that nothing says how it ended */
    bool gone;              /* nobody is to wait for it */
    struct waiter *waiters; /* for its values; see exchange.c */
} job_rank;

typedef struct job_state {
    opal_list link;
    uint64_t id;
    int number;    /* for people: 1, then counting the spawns */
    int origin;    /* the spawner's daemon, or the local one */
    int ancestors; /* the ranks of the jobs that led to its spawning */
    char *parent;  /* the spawner's port in hexadecimal, or NULL */
    job_plan *plan;
    job_map map;

    int hosts_ready; /* how many of the map's first hosts are known to have a daemon */
    job_rank *ranks; /* NULL until they all have, and the job is launched */
    int running;

    opal_map values; /* texts, by a hash of the round and the key */
    struct {
        int epoch, expected, arrived, round;
    } fence;
    int round; /* the highest that any fence has had */

    bool spawning; /* its spawner has no answer yet */
    client_name spawner;
    int ticket, hosts_started;
    char *refusal; /* why the spawn failed, while its ranks are being removed */

    job_rank *culprit;           /* has failed alone, so that only this job ends */
    struct event *failure_timer; /* ends it, and is NULL afterwards */
} job_state;

extern opal_list all_jobs;

/* Takes over the map. A spawned job also takes over its plan, which is from malloc(). */
job_state *job_new(job_map map);
void job_make_ranks(job_state *job);
void job_free(job_state *job);
job_state *job_find(uint64_t id);

/* Read the job and the rank that start a message, and then its status. NULL if the job is gone. */
job_rank *job_unpack_rank(message *in);
job_rank *job_unpack_report(message *in);

int rank_number(const job_rank *rank);
int rank_daemon(const job_rank *rank);

/* To the daemons of its ranks. */
void job_send(const job_state *job, message *out);

/* Sends a client one line. */
void client_reply(client_name client, const char *format, ...) OPAL_PRINTF(2, 3);

/* Such as "rank 2 on node7". The caller frees it. */
char *job_describe_rank(const job_rank *rank);

/* How a rank ended, such as "exited with status 3". The caller frees it. */
char *job_describe_end(const job_rank *rank);

#endif

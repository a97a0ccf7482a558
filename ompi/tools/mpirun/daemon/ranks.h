/* A daemon's records of jobs, and of the ranks on its host. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_RANKS_H
#define OMPI_TOOLS_MPIRUN_DAEMON_RANKS_H

#include "ompi/tools/mpirun/tree/records.h"
#include "opal/util/map.h"

typedef struct local_rank {
    struct local_job *job;
    int number, appnum;
    char *cpus;                /* for hardware_binding() */
    pid_t pid;                 /* 0 unless it is running */
    pid_t group;               /* its process group, or 0 once that is empty */
    struct connection *client; /* of the MPI process, which may be a descendant */
    rank_status status;
    bool has_terminal; /* its input is the pty */
    bool in_fence;
    bool gone; /* no fence waits for it */
    struct {
        int wait, seconds, round;
    } blocked; /* its last word; see blocked.c */
} local_rank;

/* A job that has ranks on this host, or on hosts below it in the tree. */
typedef struct local_job {
    opal_list link;
    job_specification spec; /* only the id, until the ranks start; the plan is freed after that */
    local_rank *ranks;      /* in ascending order */
    int count, started, gone, in_fence;
    struct {
        int epoch, expected; /* hosts in our subtree, or 0 until the plan has come */
        int arrived, round;
        bool entered; /* this host is among those that have arrived */
    } fence;
    opal_map values, fetches; /* see pmi/cache.c */
} local_job;

extern opal_list local_jobs;
extern daemon_setup setup;

/* The rank that has started us, under "mpirun --serve"; otherwise NULL. */
extern local_rank *owner;

#define EACH_LOCAL_RANK(rank)                                                                      \
    OPAL_LIST_EACH (job_, &local_jobs, local_job, link)                                            \
        for (local_rank *rank = job_->ranks; rank < job_->ranks + job_->count; rank++)

local_job *local_job_find(uint64_t id);
local_job *local_job_get(uint64_t id); /* makes the record if there is none */
local_rank *local_rank_find(const local_job *job, int number);

/* The job's name as the rank's present program knows it. */
uint64_t local_job_name(const local_rank *rank);

/* A message to mpirun that starts with the job, the rank and its status. */
message *rank_report(message_type type, const local_rank *rank);

/* What becomes of a rank. These tell mpirun, which is the judge. */
void rank_disconnected(local_rank *rank);
void rank_ended(local_rank *rank, int wait_status);

/* Takes the end, or the stop, of any child. */
void ranks_note_child(pid_t pid, int wait_status);

/* From now on no fence waits for a rank that has failed. */
void ranks_begin_termination(void);

/* Whether any rank is left, or a process in its group, or the MPI process below it. */
bool ranks_remain(void);

/* The messages RANKS and FORGET. */
void ranks_take_list(message *in);
void ranks_take_forget(message *in);

#endif

/* Keeps the records of a daemon's jobs, and reports how their ranks end. */
#include "ompi/tools/mpirun/daemon/ranks.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "ompi/tools/mpirun/placement/this_host.h"
#include "ompi/tools/mpirun/pmi/cache.h"
#include "ompi/tools/mpirun/pmi/fence.h"
#include "ompi/tools/mpirun/stdio/feed.h"
#include "ompi/tools/mpirun/tree/node.h"

opal_list local_jobs = OPAL_LIST_INIT(local_jobs);
daemon_setup setup;
local_rank *owner;

static bool terminating;

local_job *local_job_find(uint64_t id)
{
    OPAL_LIST_EACH (job, &local_jobs, local_job, link) {
        if (job->spec.id == id)
            return job;
    }
    return NULL;
}

local_job *local_job_get(uint64_t id)
{
    local_job *job = local_job_find(id);
    if (!job) {
        job = opal_alloc(1, sizeof *job);
        job->spec.id = id;
        job->ranks = opal_alloc(1, sizeof *job->ranks);
        opal_list_append(&local_jobs, &job->link);
    }
    return job;
}

static int by_number(const void *number, const void *rank)
{
    int wanted = *(const int *)number, found = ((const local_rank *)rank)->number;
    return (wanted > found) - (wanted < found);
}

local_rank *local_rank_find(const local_job *job, int number)
{
    return bsearch(&number, job->ranks, job->count, sizeof *job->ranks, by_number);
}

uint64_t local_job_name(const local_rank *rank)
{
    return rank->job->spec.id + (uint64_t)rank->status.round;
}

void ranks_take_list(message *in)
{
    local_job *job = local_job_get((uint64_t)unpack_number(in));
    if (job->count > 0)
        message_refuse(in);
    job->count = unpack_int(in, 1, JOB_SIZE_MAX);
    job->ranks = opal_resize(job->ranks, job->count, sizeof *job->ranks);
    for (local_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
        *rank = (local_rank){.job = job};
        rank->number = unpack_int(in, 0, JOB_SIZE_MAX);
        rank->appnum = unpack_int(in, 0, INT_MAX);
        rank->cpus = unpack_copy(in);
    }
}

void ranks_take_forget(message *in)
{
    local_job *job = local_job_find((uint64_t)unpack_number(in));
    if (!job || (owner && job == owner->job))
        return;
    OPAL_LIST_EACH (client, &all_connections, connection, link) {
        if (client->rank && client->rank->job == job)
            connection_close(client);
    }
    cache_clear(job);
    for (int i = 0; i < job->count; i++)
        free(job->ranks[i].cpus);
    opal_list_remove(&job->link);
    free(job->ranks);
    free(job->spec.parent);
    free(job->spec.mapping);
    free(job);
}

message *rank_report(message_type type, const local_rank *rank)
{
    message *report = MESSAGE(type, rank->job->spec.id, rank->number);
    pack_status(report, &rank->status);
    return report;
}

/* Ends */

/* The others must not leave a fence without a rank whose failure is going to end them. A report
 * goes first, so that under fault tolerance they hear of the death before they leave. */
static void excuse_if_allowed(local_rank *rank)
{
    const rank_status *status = &rank->status;
    bool allowed;
    if (terminating) /* a program may outlive the script that has started it */
        allowed = status->open ? !rank->client : status->ended;
    else
        allowed = !status->aborted && (setup.fixed.fault_tolerant || !rank_has_failed(status));
    if (allowed)
        fence_excuse(rank);
}

void rank_disconnected(local_rank *rank)
{
    if (rank == owner) {
        rank_ended(rank, 0);
    } else if (rank->status.open && !rank->status.aborted) {
        if (!rank->status.ended)
            node_send(rank_report(MESSAGE_DISCONNECTED, rank));
        excuse_if_allowed(rank);
    }
}

void rank_ended(local_rank *rank, int wait_status)
{
    if (rank->status.ended)
        return;
    if (rank->has_terminal)
        feed_close_terminal();
    rank->pid = 0;
    rank->status.ended = true;
    rank->status.wait_status = wait_status;
    /* Its last words decide what its end means. */
    if (rank->client && rank != owner)
        connection_drain(rank->client);
    node_send(rank_report(MESSAGE_ENDED, rank));
    excuse_if_allowed(rank);
}

static void note_stop(const local_rank *rank, int signal)
{
    if (signal != SIGTTIN && signal != SIGTTOU)
        return;
    if (feed_give_terminal(rank->group))
        killpg(rank->group, SIGCONT);
    else
        node_say("rank %d on %s has been stopped for using /dev/tty. That works only if mpirun's "
                 "input is the terminal, and goes to one rank on that host.",
                 rank->number, this_host());
}

void ranks_note_child(pid_t pid, int wait_status)
{
    EACH_LOCAL_RANK(rank)
    {
        if (rank->pid == pid && WIFSTOPPED(wait_status))
            note_stop(rank, WSTOPSIG(wait_status));
        else if (rank->pid == pid)
            rank_ended(rank, wait_status);
        /* The number of an empty group may be given to another process. */
        if (!rank->pid && rank->group && killpg(rank->group, 0) != 0)
            rank->group = 0;
    }
}

void ranks_begin_termination(void)
{
    terminating = true;
    EACH_LOCAL_RANK(rank)
    excuse_if_allowed(rank);
}

bool ranks_remain(void)
{
    EACH_LOCAL_RANK(rank)
    {
        if (rank != owner && (rank->group || (rank->client && rank->status.open)))
            return true;
    }
    return false;
}

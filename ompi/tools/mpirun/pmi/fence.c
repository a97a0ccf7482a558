/* Counts the ranks and the hosts that have reached a fence. */
#include "ompi/tools/mpirun/pmi/fence.h"

#include <limits.h>

#include "ompi/tools/mpirun/tree/node.h"

static void add_hosts(local_job *job, int hosts, int round)
{
    job->fence.arrived += hosts;
    job->fence.round = OPAL_MAX(job->fence.round, round);
    if (job->fence.arrived == 0 || job->fence.arrived != job->fence.expected)
        return;
    node_tell_parent(MESSAGE(MESSAGE_ARRIVE, job->spec.id, job->fence.epoch, job->fence.arrived,
                             job->fence.round));
    job->fence.arrived = job->fence.round = 0;
}

static void release(local_job *job)
{
    for (local_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
        if (rank->in_fence && rank->client)
            connection_send(rank->client, "cmd=barrier_out rc=0");
        rank->in_fence = false;
    }
    job->in_fence = 0;
    job->fence.entered = false;
}

/* A host whose ranks are all gone arrives at every fence at once. None arrives before its plan,
 * since a release from the earlier epoch may still be on its way. */
static void consider(local_job *job)
{
    OPAL_ASSERT(job->in_fence >= 0 && job->in_fence + job->gone <= job->count);
    if (job->count == 0 || job->fence.expected == 0 || job->fence.entered ||
        job->in_fence + job->gone < job->count)
        return;
    /* With every rank here, mpirun has nothing to judge, and no death to announce first. */
    if (job->gone == 0 && job->count == job->spec.size && !setup.fixed.fault_tolerant) {
        release(job);
        return;
    }
    int round = 0;
    for (const local_rank *rank = job->ranks; rank < job->ranks + job->count; rank++)
        if (rank->in_fence)
            round = OPAL_MAX(round, OPAL_MAX(rank->status.round, 1));
    job->fence.entered = true;
    add_hosts(job, 1, round);
}

void fence_enter(connection *client, const opal_pmi_line *line)
{
    local_rank *rank = client->rank;
    if (rank->in_fence || rank->gone)
        return;
    rank->in_fence = true;
    rank->job->in_fence++;
    consider(rank->job);
}

void fence_excuse(local_rank *rank)
{
    if (rank->gone)
        return;
    rank->gone = true;
    rank->job->gone++;
    rank->job->in_fence -= rank->in_fence;
    rank->in_fence = false;
    consider(rank->job);
}

/* Returns the job, or NULL if the message is from an earlier epoch. A child may be the first to
 * show that there is a later one. */
static local_job *take_epoch(message *in)
{
    local_job *job = local_job_get((uint64_t)unpack_number(in));
    int epoch = unpack_int(in, 1, INT_MAX);
    if (epoch > job->fence.epoch) {
        job->fence.epoch = epoch;
        job->fence.expected = job->fence.arrived = job->fence.round = 0;
        job->fence.entered = false;
    }
    return epoch == job->fence.epoch ? job : NULL;
}

void fence_take_plan(message *in)
{
    local_job *job = take_epoch(in);
    if (!job)
        return;
    job->fence.expected = unpack_int(in, 1, INT_MAX);
    add_hosts(job, 0, 0);
    consider(job);
}

void fence_take_arrival(message *in)
{
    local_job *job = take_epoch(in);
    if (!job)
        return;
    int hosts = unpack_int(in, 1, JOB_SIZE_MAX);
    add_hosts(job, hosts, unpack_int(in, 0, INT_MAX));
}

void fence_take_release(message *in)
{
    local_job *job = local_job_find((uint64_t)unpack_number(in));
    if (!job)
        return;
    release(job);
    consider(job);
}

/* The root of pmi/cache.c and pmi/fence.c. It has every value, and answers only its children. */
#include "ompi/tools/mpirun/job/exchange.h"

#include <limits.h>
#include <stdlib.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/job/ending.h"
#include "ompi/tools/mpirun/tree/root.h"
#include "opal/util/process.h"

/* A child's question about a value that its owner has not put yet. */
typedef struct waiter {
    struct waiter *next;
    int child;
    value_request request;
} waiter;

static opal_name *deaths;
static size_t death_count;

/* Whether a rank has left without joining the program of this round, which is then stuck. */
static bool stands_up(job_rank *rank, int round)
{
    if (!rank->gone || rank->status.round >= round || options.fault_tolerant)
        return false;
    ending_rank_absent(rank);
    return true;
}

/* Values */

static void answer(int child, const value_request *request, const char *value)
{
    message *out = message_new(MESSAGE_VALUE);
    pack_bytes(out, request, sizeof *request);
    pack_text(out, value);
    root_tell_child(child, out);
}

static void consider_waiters(job_rank *rank)
{
    for (waiter **at = &rank->waiters, *each; (each = *at);) {
        const char *value = opal_map_get(&rank->job->values, each->request.slot);
        if (!value && (!rank->gone || stands_up(rank, each->request.round))) {
            at = &each->next;
            continue;
        }
        answer(each->child, &each->request, value);
        *at = each->next;
        free(each);
    }
}

void exchange_take_put(message *in)
{
    job_rank *rank = job_unpack_rank(in);
    if (!rank)
        return;
    uint64_t slot = (uint64_t)unpack_number(in);
    free(opal_map_get(&rank->job->values, slot));
    opal_map_put(&rank->job->values, slot, opal_strdup(unpack_text(in)));
    consider_waiters(rank);
}

void exchange_take_get(message *in)
{
    value_request request;
    unpack_exactly(in, &request, sizeof request);
    job_state *job = job_find(request.job);
    if (!job || !job->ranks || request.owner < 0 || request.owner >= job->map.size) {
        answer(in->daemon, &request, job ? opal_map_get(&job->values, request.slot) : NULL);
        return;
    }
    job_rank *rank = &job->ranks[request.owner];
    waiter *each = opal_alloc(1, sizeof *each);
    *each = (waiter){.next = rank->waiters, .child = in->daemon, .request = request};
    rank->waiters = each;
    consider_waiters(rank);
}

void exchange_forget(job_state *job)
{
    for (int i = 0; i < job->map.size; i++) {
        for (waiter *each; (each = job->ranks[i].waiters); free(each))
            job->ranks[i].waiters = each->next;
    }
    size_t cursor = 0;
    for (char *value; (value = opal_map_next(&job->values, &cursor));)
        free(value);
    opal_map_clear(&job->values);
    root_broadcast(MESSAGE(MESSAGE_FORGET, job->id));
}

/* Fences */

/* An orphan counts only here, so no fence ends before it has a new parent or is lost too. */
void exchange_plan_fence(job_state *job)
{
    int *below = opal_alloc(root_daemon_count(), sizeof *below);
    job->fence.epoch++;
    job->fence.expected = job->fence.arrived = job->fence.round = 0;
    for (int i = 0; i < job->map.host_count; i++) {
        if (root_state(job->map.hosts[i]) == DAEMON_LOST)
            continue;
        job->fence.expected++;
        for (int daemon = job->map.hosts[i]; daemon >= 0; daemon = root_parent(daemon))
            below[daemon]++;
    }
    for (int daemon = 0; daemon < root_daemon_count(); daemon++)
        if (below[daemon] > 0)
            root_send(daemon,
                      MESSAGE(MESSAGE_FENCE_PLAN, job->id, job->fence.epoch, below[daemon]));
    free(below);
}

void exchange_plan_all_fences(void)
{
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        if (job->fence.epoch > 0)
            exchange_plan_fence(job);
    }
}

void exchange_take_arrival(message *in)
{
    job_state *job = job_find((uint64_t)unpack_number(in));
    if (!job || !job->ranks || unpack_number(in) != job->fence.epoch)
        return;
    job->fence.arrived += unpack_int(in, 1, JOB_SIZE_MAX);
    int round = unpack_int(in, 0, INT_MAX);
    job->fence.round = OPAL_MAX(job->fence.round, round);
    if (job->fence.arrived < job->fence.expected || job->fence.round == 0)
        return;
    for (int i = 0; i < job->map.size; i++)
        if (stands_up(&job->ranks[i], job->fence.round))
            return;
    job->round = OPAL_MAX(job->round, job->fence.round);
    job->fence.arrived = job->fence.round = 0;
    job_send(job, MESSAGE(MESSAGE_RELEASE, job->id));
}

/* Deaths */

void exchange_admit(int daemon)
{
    for (size_t i = 0; i < death_count; i++)
        root_send(daemon, MESSAGE(MESSAGE_DIED, deaths[i].job, deaths[i].rank));
}

static void announce_death(const job_rank *rank)
{
    int round = rank->lost ? rank->job->round : rank->status.round;
    opal_name name = {.job = rank->job->id + OPAL_MAX(round, 1), .rank = rank_number(rank)};
    deaths = opal_resize(deaths, death_count + 1, sizeof *deaths);
    deaths[death_count++] = name;
    root_broadcast(MESSAGE(MESSAGE_DIED, name.job, name.rank));
}

void exchange_excuse(job_rank *rank, bool died)
{
    if (rank->gone)
        return;
    rank->gone = true;
    if (died)
        announce_death(rank);
    consider_waiters(rank);
}

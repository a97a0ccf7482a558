/* Finds a group's hosts, and plans collectives in stages within and between them. */
#include "ompi/coll/hierarchy.h"

#include <stdlib.h>

#include "ompi/coll/reduction.h"

static bool hierarchical;

static const opal_param params[] = {
    {"coll_hierarchical", OPAL_PARAM_BOOL, &hierarchical, "true", .level = 4,
     .help = "Let one rank of each host speak for it in collectives; the same on all ranks"},
    {0}};
OPAL_CORE_PARAMS(params)

/* The hosts */

static int number_hosts(ompi_group *group, int *host_of)
{
    const opal_hostmap *map = ompi_group_hostmap(group);
    for (int rank = 0; rank < group->size; rank++)
        host_of[rank] = opal_hostmap_host(map, rank);
    return map->count;
}

static coll_hosts *survey(ompi_group *group)
{
    /* Room for `host_of`, `leaders` and `locals`. The last two share only one rank, so together
     * they have at most size + 1 entries. */
    coll_hosts *hosts = opal_alloc(1, sizeof *hosts + (2 * (size_t)group->size + 1) * sizeof(int));
    hosts->count = number_hosts(group, hosts->host_of);
    hosts->leaders = hosts->host_of + group->size;
    hosts->locals = hosts->leaders + hosts->count;
    hosts->consecutive = true;
    for (int rank = 0, seen = 0; rank < group->size; rank++) {
        int host = hosts->host_of[rank];
        if (host == seen)
            hosts->leaders[seen++] = rank;
        hosts->consecutive &= host == seen - 1;
        if (rank == group->rank)
            hosts->local_rank = hosts->local_count;
        if (host == hosts->host_of[group->rank])
            hosts->locals[hosts->local_count++] = rank;
    }
    return hosts;
}

const coll_hosts *coll_hosts_of(ompi_group *group)
{
    if (!hierarchical || group->size <= 2)
        return NULL;
    if (!group->hosts)
        group->hosts = survey(group);
    return group->hosts->count > 1 && group->hosts->count < group->size ? group->hosts : NULL;
}

/* The teams */

/* The schedule's own values. Each stage overwrites them, so that a flat algorithm sees one team. */
typedef struct stages {
    coll_schedule *schedule;
    const coll_hosts *hosts;
    int rank, size;
    int root, root_host; /* the root leads its host, which saves a message */
    int leader;          /* ours, among the host's ranks */
    bool leading;
} stages;

static stages begin(coll_schedule *schedule, int root)
{
    const coll_hosts *hosts = schedule->hosts;
    stages plan = {schedule, hosts, schedule->rank, schedule->size, root, hosts->host_of[root]};
    for (int i = 0; i < hosts->local_count; i++)
        if (hosts->locals[i] == root)
            plan.leader = i;
    plan.leading = plan.leader == hosts->local_rank;
    schedule->hosts = NULL;
    return plan;
}

static coll_schedule *on_host(const stages *plan)
{
    coll_schedule *schedule = plan->schedule;
    schedule->team = (coll_team){plan->hosts->locals, .replaced = -1};
    schedule->rank = plan->hosts->local_rank;
    schedule->size = plan->hosts->local_count;
    return schedule;
}

static coll_schedule *among_leaders(const stages *plan)
{
    coll_schedule *schedule = plan->schedule;
    schedule->team = (coll_team){plan->hosts->leaders, plan->root_host, plan->root};
    schedule->rank = plan->hosts->host_of[plan->rank];
    schedule->size = plan->hosts->count;
    return schedule;
}

static void end(const stages *plan)
{
    coll_schedule *schedule = plan->schedule;
    schedule->team.ranks = NULL;
    schedule->hosts = plan->hosts;
    schedule->rank = plan->rank;
    schedule->size = plan->size;
}

/* The collectives */

/* Each rank of the host sends its leader its part of a row, or with no row an empty message. */
static void report_to_leader(const stages *plan, const coll_row *row)
{
    coll_schedule *schedule = on_host(plan);
    for (int i = 1; i < schedule->size; i++) {
        coll_data part = row ? coll_span(row, plan->hosts->locals[i], 1) : coll_raw(NULL, 0);
        if (plan->leading)
            coll_recv(schedule, part, i);
        else if (i == schedule->rank)
            coll_send(schedule, part, 0);
    }
    coll_wait(schedule);
}

void coll_plan_barrier_by_host(coll_schedule *schedule)
{
    stages plan = begin(schedule, 0);
    report_to_leader(&plan, NULL);
    if (plan.leading)
        coll_plan_barrier(among_leaders(&plan));
    coll_plan_bcast(on_host(&plan), coll_raw(NULL, 0), 0);
    end(&plan);
}

void coll_plan_bcast_by_host(coll_schedule *schedule, coll_data data, int root)
{
    stages plan = begin(schedule, root);
    if (plan.leading)
        coll_plan_bcast(among_leaders(&plan), data, plan.root_host);
    coll_plan_bcast(on_host(&plan), data, plan.leader);
    end(&plan);
}

void coll_plan_reduce_by_host(coll_schedule *schedule, coll_data in, coll_data out, int root)
{
    bool everyone = root == COLL_EVERY_RANK;
    stages plan = begin(schedule, everyone ? 0 : root);
    if (plan.leading && !everyone && plan.rank != root)
        out = coll_scratch(schedule, in.count, in.type);
    coll_plan_reduce(on_host(&plan), in, out, plan.leader);
    if (plan.leading)
        coll_plan_reduce(among_leaders(&plan), out, out, everyone ? root : plan.root_host);
    if (everyone)
        coll_plan_bcast(on_host(&plan), out, 0);
    end(&plan);
}

/* The same buffer, with a part for each host. Returns false if there is no memory. */
static bool cut_by_host(const stages *plan, const coll_row *row, coll_row *coarse)
{
    int count = plan->hosts->count;
    int64_t *starts =
        (void *)coll_scratch_bytes(plan->schedule, (count + 1) * sizeof *starts).buffer;
    for (int host = 0; starts && host <= count; host++)
        starts[host] =
            coll_span(row, 0, host < count ? plan->hosts->leaders[host] : plan->size).count;
    *coarse = (coll_row){row->whole, 0, starts};
    return starts;
}

void coll_plan_disseminate_by_host(coll_schedule *schedule, const coll_row *row)
{
    stages plan = begin(schedule, 0);
    coll_row coarse;
    report_to_leader(&plan, row);
    if (plan.leading && cut_by_host(&plan, row, &coarse))
        coll_plan_disseminate(among_leaders(&plan), &coarse, -1);
    coll_plan_bcast(on_host(&plan), row->whole, 0);
    end(&plan);
}

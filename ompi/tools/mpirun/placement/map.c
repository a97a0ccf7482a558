/* Deals a job's ranks out to its hosts, and then has them bound and numbered. */
#include "ompi/tools/mpirun/placement/map.h"

#include <stdlib.h>

#include "ompi/dpm/soft.h"
#include "ompi/tools/mpirun/placement/deal.h"
#include "ompi/tools/mpirun/placement/ranking.h"

static bool is_fixed(const placement_policy *policy)
{
    return policy->mapping == MAP_SEQUENTIAL || policy->mapping == MAP_RANKFILE;
}

/* Whether it takes a host's hardware to know how many ranks it gets. */
static bool counts_hardware(const placement_policy *policy, const candidate *host)
{
    return !is_fixed(policy) && (host->all_cores || policy->ranks_per_unit ||
                                 policy->cpus_per_rank || policy->cpu_set || policy->span);
}

/* NULL if there is nothing, and then `verdict` says why. */
static const host_hardware *find_usable(const job_map *map, int host, opal_verdict *verdict)
{
    const placement_policy *policy = &map->policy;
    const pool_host *known = pool_at(host);
    const host_hardware *usable = known->hardware ? binding_usable(policy, known->hardware) : NULL;
    if (!known->hardware)
        *verdict = opal_unavailable("%s has not reported its processors", known->name);
    else if (!usable)
        *verdict =
            opal_unavailable("the list \"%.100s\" names no processor that we may use on %s",
                             policy->cpu_set ? policy->cpu_set : policy->cpu_list, known->name);
    return usable;
}

/* What a host takes before any is oversubscribed. */
static opal_verdict measure(const job_map *map, candidate *host, deal_target *target)
{
    const placement_policy *policy = &map->policy;
    int capacity = 0, hand = policy->mapping == MAP_BY_NODE ? 1 : 0;
    if (counts_hardware(policy, host)) {
        opal_verdict verdict = opal_available();
        const host_hardware *usable = find_usable(map, host->host, &verdict);
        if (!usable)
            return verdict;
        if (host->all_cores)
            host->slots = usable->levels[policy_slot_level(policy)].count;
        if (policy->span)
            hand = usable->levels[policy->map_level].count;
        capacity = binding_capacity(policy, usable);
    }
    int in_use = map->is_spawn ? pool_at(host->host)->in_use : 0;
    int room = OPAL_MIN(host->slots - in_use, capacity ? capacity : JOB_SIZE_MAX);
    if (!is_fixed(policy) && (policy->ranks_per_host || policy->ranks_per_unit))
        room = policy->ranks_per_host ? policy->ranks_per_host : capacity;
    if (host->most)
        room = OPAL_MIN(room, host->most - in_use);
    *target = (deal_target){.hand = hand ? hand : OPAL_MAX(room, 1), .room = OPAL_MAX(room, 0)};
    return opal_available();
}

/* One of several programs gets one rank. */
static opal_verdict count_ranks(job_map *map, const app_group *group, int64_t room, int *count)
{
    job_plan *plan = map->plan;
    int64_t ranks = 0;
    for (job_app *app = &plan->apps[group->first_app];
         app < &plan->apps[group->first_app + group->app_count]; app++) {
        if (app->count == 0 && !app->counted && !map->is_spawn)
            app->count = plan->app_count > 1 ? 1 : (int)OPAL_MIN(room, JOB_SIZE_MAX + 1);
        if (app->soft && (!ompi_soft_largest(app->soft, app->count, &app->count) || app->count < 1))
            return opal_unavailable(
                "-soft takes a list like 1,4:16:2 that allows a count from 1 up "
                "to that of -n, not \"%.80s\"",
                app->soft);
        ranks += app->count;
    }
    if (map->size + ranks > JOB_SIZE_MAX)
        return opal_unavailable("cannot start more than %d ranks", JOB_SIZE_MAX);
    *count = (int)ranks;
    return opal_available();
}

static bool fills_slots(const placement_policy *policy)
{
    return policy->mapping == MAP_BY_SLOT && !policy->span && !policy->ranks_per_host &&
           !policy->ranks_per_unit;
}

/* So that a series of small spawns spreads out. */
static int least_oversubscribed(const app_group *group)
{
    int best = 0, least = INT32_MAX;
    for (int i = 0; i < group->count; i++) {
        const pool_host *host = pool_at(group->candidates[i].host);
        int surplus = OPAL_MAX(host->in_use - OPAL_MAX(host->slots, group->candidates[i].slots), 0);
        if (surplus < least) {
            least = surplus;
            best = i;
        }
    }
    return best;
}

/* Deals the ranks for which there are no slots, now that every target is full. */
static opal_verdict deal_surplus(const job_map *map, const app_group *group, deal_target *targets,
                                 int count, int *chosen)
{
    const placement_policy *policy = &map->policy;
    if (policy->mapping == MAP_RANKFILE)
        return opal_unavailable("the rank file has no line for rank %d", group->count);
    if (policy->mapping == MAP_SEQUENTIAL)
        return opal_unavailable("seq takes a line for each rank, and there are only %d",
                                group->count);
    for (int i = 0; i < group->count; i++) {
        const candidate *host = &group->candidates[i];
        int in_use = targets[i].room + (map->is_spawn ? pool_at(host->host)->in_use : 0);
        targets[i].room = host->most ? OPAL_MAX(host->most - in_use, 0) : count;
        if (fills_slots(policy))
            targets[i].hand = 1;
    }
    int first = map->is_spawn ? least_oversubscribed(group) : 0;
    int left = count - deal(targets, group->count, first, count, chosen);
    if (left > 0)
        return opal_unavailable("the hosts' max_slots leave no room for %d of the ranks", left);
    return opal_available();
}

static opal_verdict add_ranks(job_map *map, const app_group *group, const int *chosen, int count)
{
    map->ranks = opal_resize(map->ranks, (size_t)map->size + count + 1, sizeof *map->ranks);
    for (int app = group->first_app; app < group->first_app + group->app_count; app++) {
        for (int i = 0; i < map->plan->apps[app].count; i++) {
            const candidate *host = &group->candidates[*chosen++];
            map->ranks[map->size++] = (rank_place){.host = host->host, .appnum = app};
            int in_use = ++pool_at(host->host)->in_use;
            if (map->policy.no_oversubscribe && !is_fixed(&map->policy) &&
                in_use > OPAL_MAX(host->slots, pool_at(host->host)->slots))
                return opal_unavailable("%s has too few slots, and oversubscription has been "
                                        "forbidden",
                                        pool_at(host->host)->name);
        }
    }
    return opal_available();
}

/* The first job's hosts are the ones that spawns may use. A host may be several candidates. */
static void record_slots(const app_group *group, int *sums)
{
    for (int i = 0; i < group->count; i++) {
        const candidate *named = &group->candidates[i];
        pool_host *host = pool_at(named->host);
        sums[named->host] = OPAL_MIN(sums[named->host] + named->slots, JOB_SIZE_MAX);
        host->slots = OPAL_MAX(host->slots, sums[named->host]);
        host->most = OPAL_MAX(host->most, named->most);
    }
    for (int i = 0; i < group->count; i++)
        sums[group->candidates[i].host] = 0;
}

static opal_verdict deal_group(job_map *map, const app_group *group, int *sums)
{
    deal_target *targets = opal_alloc(group->count, sizeof *targets);
    opal_verdict verdict = opal_available();
    int64_t room = 0;
    for (int i = 0; verdict.ok && i < group->count; i++) {
        verdict = measure(map, &group->candidates[i], &targets[i]);
        room += targets[i].room;
    }
    if (!map->is_spawn)
        record_slots(group, sums);
    int count = 0;
    if (verdict.ok)
        verdict = count_ranks(map, group, room, &count);
    int *chosen = opal_alloc((size_t)count + 1, sizeof *chosen);
    int dealt = deal(targets, group->count, 0, count, chosen);
    if (dealt < count)
        verdict = deal_surplus(map, group, targets, count - dealt, chosen + dealt);
    if (verdict.ok && fills_slots(&map->policy))
        deal_sort(chosen, count, group->count);
    if (verdict.ok)
        verdict = add_ranks(map, group, chosen, count);
    free(chosen);
    free(targets);
    return verdict;
}

static void add_host(job_map *map, int host, bool *listed)
{
    if (!listed[host])
        map->hosts[map->host_count++] = host;
    listed[host] = true;
}

/* Those that have ranks, or before the dealing all candidates. */
static void list_hosts(job_map *map)
{
    bool *listed = opal_alloc(pool_count(), sizeof *listed);
    map->hosts = opal_resize(map->hosts, pool_count(), sizeof *map->hosts);
    map->host_count = 0;
    for (int rank = 0; map->ranks && rank < map->size; rank++)
        add_host(map, map->ranks[rank].host, listed);
    for (int i = 0; !map->ranks && i < map->selection.count; i++)
        for (int j = 0; j < map->selection.groups[i].count; j++)
            add_host(map, map->selection.groups[i].candidates[j].host, listed);
    free(listed);
}

static opal_verdict deal_to_hosts(job_map *map)
{
    int *sums = opal_alloc(pool_count(), sizeof *sums);
    opal_verdict verdict = opal_available();
    for (int i = 0; verdict.ok && i < map->selection.count; i++)
        verdict = deal_group(map, &map->selection.groups[i], sums);
    free(sums);
    int64_t slots = 0;
    for (int host = 0; host < pool_count(); host++)
        slots += pool_at(host)->slots;
    map->slots = (int)OPAL_MIN(slots, JOB_SIZE_MAX);
    list_hosts(map);
    return verdict;
}

opal_verdict map_open(job_map *map, job_plan *plan, const placement_policy *policy, int spawner)
{
    *map = (job_map){.plan = plan,
                     .policy = *policy,
                     .is_spawn = spawner != NO_SPAWNER,
                     .needs_topology = policy_needs_topology(policy)};
    opal_verdict verdict = selection_make(&map->selection, plan, policy, spawner);
    if (!verdict.ok)
        return verdict;
    bool waits_for_hardware = false;
    for (int i = 0; i < map->selection.count; i++) {
        const app_group *group = &map->selection.groups[i];
        for (const candidate *host = group->candidates; host < group->candidates + group->count;
             host++) {
            map->needs_topology |= host->binding != NULL;
            waits_for_hardware |= counts_hardware(policy, host) && host->host != POOL_THIS_HOST &&
                                  !pool_at(host->host)->hardware;
        }
    }
    if (!pool_at(POOL_THIS_HOST)->hardware) {
        char *description = hardware_describe(map->needs_topology);
        pool_at(POOL_THIS_HOST)->hardware = hardware_from(description);
        free(description);
    }
    if (!waits_for_hardware)
        return deal_to_hosts(map);
    list_hosts(map);
    return verdict;
}

/* The job's ranks on one host. */
typedef struct host_share {
    int count, next;
    rank_binding *bindings;
    const char *own_binding;
} host_share;

static opal_verdict bind_host(const job_map *map, int host, const host_share *share)
{
    placement_policy policy = map->policy;
    opal_verdict verdict = opal_available();
    if (!find_usable(map, host, &verdict) || policy.mapping == MAP_RANKFILE)
        return verdict;
    if (share->own_binding && !(verdict = policy_read_bind_to(&policy, share->own_binding)).ok)
        return opal_unavailable("binding= of %s %.300s", pool_at(host)->name, verdict.reason);
    verdict = binding_assign(&policy, pool_at(host)->hardware, share->count, share->bindings);
    if (!verdict.ok)
        return opal_unavailable("on %s, %.400s", pool_at(host)->name, verdict.reason);
    return verdict;
}

static opal_verdict bind_by_rankfile(const job_map *map, int rank, rank_binding *binding)
{
    const pool_host *host = pool_at(map->ranks[rank].host);
    opal_verdict verdict = rankfile_bind(&map->policy, host->hardware,
                                         map->selection.rankfile.ranks[rank].slots, binding);
    if (!verdict.ok)
        return opal_unavailable("rank %d on %s %.400s", rank, host->name, verdict.reason);
    return verdict;
}

static opal_verdict bind_ranks(job_map *map, host_share *shares)
{
    for (int i = 0; i < map->selection.count; i++) {
        const app_group *group = &map->selection.groups[i];
        for (int j = 0; j < group->count; j++)
            if (group->candidates[j].binding)
                shares[group->candidates[j].host].own_binding = group->candidates[j].binding;
    }
    rank_binding *bindings = opal_alloc((size_t)map->size + 1, sizeof *bindings),
                 *unused = bindings;
    opal_verdict verdict = opal_available();
    for (int i = 0; i < map->host_count; i++) {
        host_share *share = &shares[map->hosts[i]];
        share->bindings = unused;
        unused += share->count;
        if (verdict.ok)
            verdict = bind_host(map, map->hosts[i], share);
    }
    bool by_rankfile = map->policy.mapping == MAP_RANKFILE && map->policy.binding != BIND_NONE;
    for (int rank = 0; rank < map->size; rank++) {
        host_share *share = &shares[map->ranks[rank].host];
        rank_binding *binding = &share->bindings[share->next++];
        if (verdict.ok && by_rankfile)
            verdict = bind_by_rankfile(map, rank, binding);
        map->ranks[rank].cpus = binding->cpus;
        map->ranks[rank].location = binding->location;
    }
    free(bindings);
    return verdict;
}

opal_verdict map_ranks(job_map *map)
{
    opal_verdict verdict = map->ranks ? opal_available() : deal_to_hosts(map);
    if (!verdict.ok)
        return verdict;
    host_share *shares = opal_alloc(pool_count(), sizeof *shares);
    for (int rank = 0; rank < map->size; rank++)
        shares[map->ranks[rank].host].count++;
    verdict = bind_ranks(map, shares);
    if (verdict.ok && map->policy.ranking != RANK_AS_MAPPED && map->policy.mapping != MAP_RANKFILE)
        ranking_apply(map);
    for (int rank = map->size - 1; rank >= 0; rank--) {
        host_share *share = &shares[map->ranks[rank].host];
        map->ranks[rank].local_size = share->count;
        map->ranks[rank].local_rank = --share->next;
    }
    free(shares);
    selection_free(&map->selection);
    map->plan = NULL;
    return verdict;
}

void map_release(job_map *map, int rank)
{
    if (!map->ranks[rank].released)
        pool_at(map->ranks[rank].host)->in_use--;
    map->ranks[rank].released = true;
}

void map_free(job_map *map)
{
    for (int rank = 0; rank < map->size; rank++) {
        map_release(map, rank);
        free(map->ranks[rank].cpus);
    }
    free(map->ranks);
    free(map->hosts);
    selection_free(&map->selection);
    *map = (job_map){0};
}

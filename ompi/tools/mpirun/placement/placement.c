/* Connects the mapping to mpirun's options. */
#include "ompi/tools/mpirun/placement/placement.h"

#include <stdio.h>
#include <stdlib.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "opal/util/message.h"
#include "opal/util/process.h"

static void show_allocation(void)
{
    puts("Allocated nodes:");
    for (int i = 0; i < pool_count(); i++)
        if (pool_at(i)->slots > 0)
            printf("    %s: slots=%d\n", pool_at(i)->name, pool_at(i)->slots);
}

static void show_topology(const job_map *map)
{
    for (int i = 0; i < map->host_count; i++) {
        const pool_host *host = pool_at(map->hosts[i]);
        const host_hardware *hardware = host->hardware;
        char *cpus = hardware_list(hardware->cpus);
        printf("%s: packages=%d numa=%d l3caches=%d cores=%d hwthreads=%d processors=%s\n",
               host->name, hardware->levels[LEVEL_PACKAGE].count,
               hardware->levels[LEVEL_NUMA].count, hardware->levels[LEVEL_L3].count,
               hardware->levels[LEVEL_CORE].count, hardware->levels[LEVEL_THREAD].count, cpus);
        free(cpus);
    }
}

static void show_bindings(const job_map *map)
{
    for (int rank = 0; rank < map->size; rank++) {
        const rank_place *place = &map->ranks[rank];
        const pool_host *host = pool_at(place->host);
        char *all = place->cpus ? NULL : hardware_list(host->hardware->cpus);
        opal_warn("rank %d on %s is %s processors %s.", rank, host->name,
                  all ? "not bound, and may use" : "bound to", all ? all : place->cpus);
        free(all);
    }
}

static void export_psets(job_plan *plan)
{
    char *setting = opal_strdup(OPAL_PSETS_VARIABLE);
    const char *separator = "=";
    int first = 0;
    for (const job_app *app = plan->apps; app < plan->apps + plan->app_count;
         first += app++->count) {
        if (!app->pset)
            continue;
        char *longer =
            opal_format("%s%s%d %d %s", setting, separator, first, app->count, app->pset);
        free(setting);
        setting = longer;
        separator = "\n";
    }
    texts_set(&plan->environment, setting);
}

void placement_assume_hardware(const job_map *map)
{
    for (int i = 0; i < map->host_count; i++)
        if (!pool_at(map->hosts[i])->hardware)
            pool_at(map->hosts[i])->hardware = pool_at(POOL_THIS_HOST)->hardware;
}

void placement_open_first(job_map *map)
{
    opal_verdict verdict = map_open(map, &options.plan, &options.placement, NO_SPAWNER);
    if (verdict.ok && options.placement.do_not_launch) {
        options.placement.show_bindings |=
            !options.placement.show_allocation && !options.placement.show_topology;
        placement_assume_hardware(map);
        verdict = placement_map_first(map);
        if (verdict.ok)
            exit(0);
    }
    if (!verdict.ok)
        options_refuse("%s.", verdict.reason);
}

opal_verdict placement_map_first(job_map *map)
{
    opal_verdict verdict = map_ranks(map);
    if (!verdict.ok)
        return verdict;
    if (options.stdin_rank > 0 && options.stdin_rank >= map->size)
        return opal_unavailable("--stdin names rank %d, which the job does not have",
                                options.stdin_rank);
    export_psets(&options.plan);
    if (!options.universe_size)
        options.universe_size = map->slots;
    if (options.placement.show_allocation)
        show_allocation();
    if (options.placement.show_topology)
        show_topology(map);
    fflush(stdout);
    if (options.placement.show_bindings)
        show_bindings(map);
    return verdict;
}

opal_verdict placement_open_spawn(job_map *map, job_plan *plan, int spawner)
{
    placement_policy policy = {.binding = BIND_NONE,
                               .no_oversubscribe = options.placement.no_oversubscribe,
                               .no_local = options.placement.no_local,
                               .use_threads = options.placement.use_threads};
    export_psets(plan); /* which removes the spawner's */
    return map_open(map, plan, &policy, spawner);
}

void placement_open_for_spawns(void)
{
    pool_host *own = pool_at(POOL_THIS_HOST);
    char *description = hardware_describe(false);
    own->hardware = hardware_from(description);
    free(description);
    own->slots = own->hardware->levels[LEVEL_CORE].count;
    if (!options.universe_size)
        options.universe_size = own->slots;
}

/* Every ranking is an order of three keys: a rank's host, its unit there, and its round, which
 * counts the ranks that were mapped to that unit before it. A radix sort keeps the cost linear. */
#include "ompi/tools/mpirun/placement/ranking.h"

#include <stdlib.h>

typedef enum sort_key { KEY_APP, KEY_HOST, KEY_UNIT, KEY_ROUND, KEYS } sort_key;

typedef struct sort_item {
    int keys[KEYS];
    int rank;
} sort_item;

/* The most significant first. */
static const sort_key orders[][KEYS] = {
    [RANK_IN_TURN] = {KEY_APP, KEY_HOST, KEY_ROUND, KEY_UNIT},
    [RANK_FILL] = {KEY_APP, KEY_HOST, KEY_UNIT, KEY_ROUND},
    [RANK_SPAN] = {KEY_APP, KEY_ROUND, KEY_HOST, KEY_UNIT},
};

/* A stable counting sort. */
static void sort_by(sort_item **items, int count, sort_key key)
{
    int range = 0;
    for (int i = 0; i < count; i++)
        range = OPAL_MAX(range, (*items)[i].keys[key] + 1);
    int *starts = opal_alloc((size_t)range + 1, sizeof *starts);
    for (int i = 0; i < count; i++)
        starts[(*items)[i].keys[key] + 1]++;
    for (int value = 1; value < range; value++)
        starts[value] += starts[value - 1];
    sort_item *sorted = opal_alloc(count, sizeof *sorted);
    for (int i = 0; i < count; i++)
        sorted[starts[(*items)[i].keys[key]]++] = (*items)[i];
    free(starts);
    free(*items);
    *items = sorted;
}

static void sort(sort_item **items, int count, ranking_kind ranking)
{
    for (int i = KEYS - 1; i >= 0; i--)
        sort_by(items, count, orders[ranking][i]);
}

static sort_item *make_items(const job_map *map)
{
    const placement_policy *policy = &map->policy;
    hardware_level level = policy->ranks_by_map_level ? policy->map_level : policy->rank_level;
    struct {
        int position;
        const int *unit_of;
    } *hosts = opal_alloc(pool_count(), sizeof *hosts);
    for (int i = 0; i < map->host_count; i++) {
        const host_hardware *usable = binding_usable(policy, pool_at(map->hosts[i])->hardware);
        hosts[map->hosts[i]].position = i;
        hosts[map->hosts[i]].unit_of = usable->levels[level].unit_of;
    }
    sort_item *items = opal_alloc(map->size, sizeof *items);
    for (int rank = 0; rank < map->size; rank++) {
        const rank_place *place = &map->ranks[rank];
        items[rank] =
            (sort_item){.rank = rank,
                        .keys = {[KEY_APP] = place->appnum,
                                 [KEY_HOST] = hosts[place->host].position,
                                 [KEY_UNIT] = hosts[place->host].unit_of[place->location]}};
    }
    free(hosts);
    return items;
}

void ranking_apply(job_map *map)
{
    sort_item *items = make_items(map);
    sort(&items, map->size, RANK_FILL);
    for (int i = 1; i < map->size; i++) {
        const int *before = items[i - 1].keys;
        int *keys = items[i].keys;
        if (keys[KEY_APP] == before[KEY_APP] && keys[KEY_HOST] == before[KEY_HOST] &&
            keys[KEY_UNIT] == before[KEY_UNIT])
            keys[KEY_ROUND] = before[KEY_ROUND] + 1;
    }
    sort(&items, map->size, map->policy.ranking);

    rank_place *ranks = opal_alloc(map->size, sizeof *ranks);
    for (int rank = 0; rank < map->size; rank++)
        ranks[rank] = map->ranks[items[rank].rank];
    free(map->ranks);
    map->ranks = ranks;
    free(items);
}

/* The hash map: open addressing with linear probing, at most half full. */
#include "opal/util/map.h"

#include <stdlib.h>

static size_t home(const opal_map *map, uint64_t key)
{
    return opal_mix(0, key) & (map->capacity - 1);
}

static struct opal_map_slot *find(const opal_map *map, uint64_t key)
{
    size_t at = home(map, key);
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

void *opal_map_get(const opal_map *map, uint64_t key)
{
    return map->count ? find(map, key)->value : NULL;
}

void opal_map_put(opal_map *map, uint64_t key, void *value)
{
    if (2 * (map->count + 1) > map->capacity) {
        opal_map old = *map;
        map->capacity = old.capacity ? 2 * old.capacity : 8;
        map->slots = opal_alloc(map->capacity, sizeof *map->slots);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.slots[i].value)
                *find(map, old.slots[i].key) = old.slots[i];
        free(old.slots);
    }
    struct opal_map_slot *slot = find(map, key);
    map->count += !slot->value;
    *slot = (struct opal_map_slot){key, value};
}

void opal_map_remove(opal_map *map, uint64_t key)
{
    if (!opal_map_get(map, key))
        return;
    /* Close the gap with each later entry whose probe would otherwise stop at it. */
    size_t mask = map->capacity - 1, gap = find(map, key) - map->slots;
    for (size_t at = (gap + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - home(map, map->slots[at].key)) & mask) >= ((at - gap) & mask)) {
            map->slots[gap] = map->slots[at];
            gap = at;
        }
    }
    map->slots[gap].value = NULL;
    if (--map->count == 0)
        opal_map_clear(map);
}

void opal_map_clear(opal_map *map)
{
    free(map->slots);
    *map = (opal_map){0};
}

void opal_map_destroy(opal_map *map, void (*release)(void *value))
{
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            release(map->slots[i].value);
    opal_map_clear(map);
}

void *opal_map_next(const opal_map *map, size_t *cursor)
{
    while (*cursor < map->capacity)
        if (map->slots[(*cursor)++].value)
            return map->slots[*cursor - 1].value;
    return NULL;
}

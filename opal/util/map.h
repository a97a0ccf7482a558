/* A hash map from 64-bit keys to pointers. A zeroed map is empty, and an empty one owns nothing. */
#ifndef OPAL_UTIL_MAP_H
#define OPAL_UTIL_MAP_H

#include "opal/util/base.h"

typedef struct opal_map {
    struct opal_map_slot {
        uint64_t key;
        void *value; /* NULL: unused */
    } * slots;
    size_t capacity, count;
} opal_map;

OPAL_API void *opal_map_get(const opal_map *map, uint64_t key);
OPAL_API void opal_map_put(opal_map *map, uint64_t key, void *value); /* value is not NULL */
OPAL_API void opal_map_remove(opal_map *map, uint64_t key);
OPAL_API void opal_map_clear(opal_map *map);
OPAL_API void opal_map_destroy(opal_map *map, void (*release)(void *value)); /* and clear */

/* Returns the values in turn, then NULL. Start with *cursor 0, and leave the map as it is. */
OPAL_API void *opal_map_next(const opal_map *map, size_t *cursor);

#endif

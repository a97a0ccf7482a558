/* Host maps: which of a number of ranks share a host.
 *
 * Hosts are numbered from 0 in the order of their lowest ranks, and a host's ranks have local ranks
 * from 0 in ascending order. A placement by blocks, round robin or both takes 16 bytes for each
 * change in the number of ranks on a host. Any other takes 8 bytes for each rank as well. Each
 * query is a binary search over those changes, and writes nothing. */
#ifndef OPAL_UTIL_HOSTMAP_H
#define OPAL_UTIL_HOSTMAP_H

#include "opal/util/ranks.h"

typedef struct opal_hostmap {
    int size;         /* ranks */
    int count;        /* hosts */
    int fewest, most; /* ranks on a host */
    bool consecutive; /* each host's ranks are */

    /* The rest is private. */
    int64_t period;
    int block_count;
    struct opal_hostmap_block *blocks;
    int *rank_at, *position_of;
} opal_hostmap;

OPAL_API int opal_hostmap_host(const opal_hostmap *map, int rank);
OPAL_API int opal_hostmap_local_rank(const opal_hostmap *map, int rank);
OPAL_API int opal_hostmap_local_size(const opal_hostmap *map, int host);
OPAL_API int opal_hostmap_rank(const opal_hostmap *map, int host, int local_rank);

/* A placement that is being described, in the form of PMI's process mapping: each block deals so
 * many consecutive ranks to each of some hosts, whose ids are any numbers. A zeroed one is empty.
 */
typedef struct opal_mapping {
    struct opal_mapping_block {
        uint64_t first_id;
        int hosts, ranks_per_host;
    } * blocks;
    size_t count, capacity;
} opal_mapping;

/* Puts the next so many ranks on a host. */
OPAL_API void opal_mapping_append(opal_mapping *mapping, uint64_t id, int ranks);

/* Appends the blocks of the unchecked text "(vector,(FIRST,HOSTS,RANKS),...)". */
OPAL_API void opal_mapping_parse(opal_mapping *mapping, const char *text);

/* The map of `size` ranks, for which the mapping is repeated or cut short; or NULL if the mapping
 * is empty. It empties the mapping. */
OPAL_API opal_hostmap *opal_hostmap_new(opal_mapping *mapping, int size);

/* The map of `size` ranks that are all on one host, or each on its own. */
opal_hostmap *opal_hostmap_uniform(int size, bool shared);

/* The map of some of a map's ranks, in their new order. For a run that takes a step for each host
 * that it enters, and with a repeating placement only in the first round. */
opal_hostmap *opal_hostmap_select(const opal_hostmap *map, const opal_ranks *ranks);

OPAL_API void opal_hostmap_free(opal_hostmap *map);

#endif

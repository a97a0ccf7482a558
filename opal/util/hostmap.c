/* Host maps. Blocks deal consecutive positions to hosts, each host once, and then repeat. A rank's
 * position is the rank itself, unless the placement has no such form: then two tables sort the
 * ranks by host. */
#include "opal/util/hostmap.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "opal/util/map.h"

typedef struct opal_mapping_block mapping_block;

typedef struct opal_hostmap_block {
    int first_position, first_host;
    int hosts, ranks_per_host;
} block;

/* Queries */

/* The last block that starts at or before both a position and a host. */
static const block *find_block(const opal_hostmap *map, int position, int host)
{
    int low = 0, high = map->block_count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (map->blocks[middle].first_position <= position &&
            map->blocks[middle].first_host <= host)
            low = middle;
        else
            high = middle;
    }
    return &map->blocks[low];
}

typedef struct place {
    int host, local_rank;
    int before, after; /* how many adjacent positions on each side are known to share the host */
} place;

static place place_of(const opal_hostmap *map, int rank)
{
    OPAL_ASSERT(rank >= 0 && rank < map->size);
    int position = map->position_of ? map->position_of[rank] : rank;
    int round = (int)(position / map->period), offset = (int)(position % map->period);
    const block *found = find_block(map, offset, INT_MAX);
    int share = found->ranks_per_host, before = (offset - found->first_position) % share;
    return (place){.host = found->first_host + (offset - found->first_position) / share,
                   .local_rank = round * share + before,
                   .before = before,
                   .after = share - 1 - before};
}

int opal_hostmap_host(const opal_hostmap *map, int rank)
{
    return place_of(map, rank).host;
}

int opal_hostmap_local_rank(const opal_hostmap *map, int rank)
{
    return place_of(map, rank).local_rank;
}

static int first_position_of(const block *found, int host)
{
    return found->first_position + (host - found->first_host) * found->ranks_per_host;
}

int opal_hostmap_local_size(const opal_hostmap *map, int host)
{
    OPAL_ASSERT(host >= 0 && host < map->count);
    const block *found = find_block(map, INT_MAX, host);
    int64_t rest = map->size % map->period - first_position_of(found, host);
    int64_t in_last_round = OPAL_MIN(OPAL_MAX(rest, 0), found->ranks_per_host);
    return (int)(map->size / map->period * found->ranks_per_host + in_last_round);
}

int opal_hostmap_rank(const opal_hostmap *map, int host, int local_rank)
{
    OPAL_ASSERT(local_rank >= 0 && local_rank < opal_hostmap_local_size(map, host));
    const block *found = find_block(map, INT_MAX, host);
    int position = (int)(local_rank / found->ranks_per_host * map->period) +
                   first_position_of(found, host) + local_rank % found->ranks_per_host;
    return map->rank_at ? map->rank_at[position] : position;
}

/* Mappings */

static void push(opal_mapping *mapping, mapping_block added)
{
    if (mapping->count == mapping->capacity) {
        mapping->capacity = 2 * mapping->capacity + 2;
        mapping->blocks = opal_resize(mapping->blocks, mapping->capacity, sizeof added);
    }
    mapping->blocks[mapping->count++] = added;
}

static void merge_last_blocks(opal_mapping *mapping)
{
    if (mapping->count < 2)
        return;
    mapping_block *last = &mapping->blocks[mapping->count - 1], *previous = last - 1;
    if (last->first_id == previous->first_id + previous->hosts &&
        last->ranks_per_host == previous->ranks_per_host &&
        last->hosts <= INT_MAX - previous->hosts) {
        previous->hosts += last->hosts;
        mapping->count--;
    }
}

/* The last host stays in a block of its own for as long as it may get more ranks. */
void opal_mapping_append(opal_mapping *mapping, uint64_t id, int ranks)
{
    mapping_block *last = mapping->count ? &mapping->blocks[mapping->count - 1] : NULL;
    if (last && last->hosts == 1 && last->first_id == id) {
        last->ranks_per_host += ranks;
        return;
    }
    merge_last_blocks(mapping);
    push(mapping, (mapping_block){.first_id = id, .hosts = 1, .ranks_per_host = ranks});
}

/* Reads the number between the separator at *at and `terminator`, and moves to the latter. */
static bool read_field(const char **at, char terminator, long least, int *number)
{
    char *end;
    long value = strtol(*at + 1, &end, 10);
    *at = end;
    *number = (int)value;
    return *end == terminator && value >= least && value <= INT_MAX;
}

void opal_mapping_parse(opal_mapping *mapping, const char *text)
{
    int first, hosts, ranks;
    for (const char *at = *text ? strchr(text + 1, '(') : NULL;
         at && read_field(&at, ',', 0, &first) && read_field(&at, ',', 1, &hosts) &&
         read_field(&at, ')', 1, &ranks);
         at = strchr(at, '('))
        push(mapping, (mapping_block){.first_id = first, .hosts = hosts, .ranks_per_host = ranks});
}

/* Drops the hosts that get none of `size` ranks. Returns whether the rest take them all at once. */
static bool cut(opal_mapping *mapping, int size)
{
    int64_t left = size;
    size_t used = 0;
    for (; used < mapping->count && left > 0; used++) {
        mapping_block *each = &mapping->blocks[used];
        each->hosts = (int)OPAL_MIN(each->hosts, (left - 1) / each->ranks_per_host + 1);
        left -= (int64_t)each->hosts * each->ranks_per_host;
    }
    mapping->count = used;
    return left <= 0;
}

/* Some launchers spell out every round of a round-robin placement. */
static void drop_repeats(opal_mapping *mapping, bool complete)
{
    const mapping_block *first = mapping->blocks;
    for (size_t i = 1; i < mapping->count; i++) {
        const mapping_block *each = &mapping->blocks[i];
        bool may_be_short = complete && i == mapping->count - 1;
        if (each->first_id != first->first_id || each->ranks_per_host != first->ranks_per_host ||
            (may_be_short ? each->hosts > first->hosts : each->hosts != first->hosts))
            return;
    }
    mapping->count = 1;
}

static int by_first_id(const void *left, const void *right)
{
    const mapping_block *a = left, *b = right;
    return (a->first_id > b->first_id) - (a->first_id < b->first_id);
}

static bool names_each_host_once(const opal_mapping *mapping)
{
    mapping_block *sorted = opal_resize(NULL, mapping->count, sizeof *sorted);
    memcpy(sorted, mapping->blocks, mapping->count * sizeof *sorted);
    qsort(sorted, mapping->count, sizeof *sorted, by_first_id);
    bool once = true;
    for (size_t i = 1; i < mapping->count; i++)
        once &= sorted[i].first_id - sorted[i - 1].first_id >= (uint64_t)sorted[i - 1].hosts;
    free(sorted);
    return once;
}

/* Making maps */

/* `blocks` has room for another. */
static void add_hosts(opal_hostmap *map, int hosts, int ranks_per_host)
{
    block *next = &map->blocks[map->block_count];
    if (map->block_count > 0 && next[-1].ranks_per_host == ranks_per_host) {
        next[-1].hosts += hosts;
    } else {
        *next = (block){.first_position = (int)map->period,
                        .first_host = map->count,
                        .hosts = hosts,
                        .ranks_per_host = ranks_per_host};
        map->block_count++;
    }
    map->count += hosts;
    map->period += (int64_t)hosts * ranks_per_host;
}

/* Stores the number of each rank's host, and returns how many hosts there are. */
static int number_hosts(const opal_mapping *mapping, int size, int *host_of)
{
    opal_map firsts = {0}; /* from an id to the entry of `host_of` for its first rank */
    int count = 0, rank = 0;
    for (size_t i = 0; rank < size; i = (i + 1) % mapping->count) {
        const mapping_block *each = &mapping->blocks[i];
        for (int j = 0; j < each->hosts && rank < size; j++) {
            const int *first = opal_map_get(&firsts, each->first_id + j);
            int host = first ? *first : count++;
            if (!first)
                opal_map_put(&firsts, each->first_id + j, &host_of[rank]);
            for (int k = 0; k < each->ranks_per_host && rank < size; k++)
                host_of[rank++] = host;
        }
    }
    opal_map_clear(&firsts);
    return count;
}

static void sort_by_host(opal_hostmap *map, const opal_mapping *mapping)
{
    int *host_of = opal_alloc(map->size, sizeof *host_of);
    int hosts = number_hosts(mapping, map->size, host_of);
    int *next = opal_alloc(hosts, sizeof *next); /* a count at first, and then a position */
    for (int rank = 0; rank < map->size; rank++)
        next[host_of[rank]]++;
    map->blocks = opal_alloc(hosts, sizeof *map->blocks);
    for (int host = 0; host < hosts; host++) {
        int position = (int)map->period;
        add_hosts(map, 1, next[host]);
        next[host] = position;
    }
    map->rank_at = opal_alloc(map->size, sizeof *map->rank_at);
    map->position_of = host_of; /* each entry is read before it is overwritten */
    for (int rank = 0; rank < map->size; rank++) {
        int position = next[host_of[rank]]++;
        map->position_of[rank] = position;
        map->rank_at[position] = rank;
        map->consecutive &= position == rank;
    }
    free(next);
}

/* Within a block, no host has more ranks than the one before it. */
static void find_extremes(opal_hostmap *map)
{
    map->fewest = map->size;
    for (const block *each = map->blocks; each < map->blocks + map->block_count; each++) {
        int most = opal_hostmap_local_size(map, each->first_host);
        int fewest = opal_hostmap_local_size(map, each->first_host + each->hosts - 1);
        map->most = OPAL_MAX(map->most, most);
        map->fewest = OPAL_MIN(map->fewest, fewest);
    }
}

opal_hostmap *opal_hostmap_new(opal_mapping *mapping, int size)
{
    OPAL_ASSERT(size > 0);
    if (mapping->count == 0)
        return NULL;
    merge_last_blocks(mapping);
    drop_repeats(mapping, cut(mapping, size));
    opal_hostmap *map = opal_alloc(1, sizeof *map);
    map->size = size;
    map->consecutive = true;
    if (names_each_host_once(mapping)) {
        map->blocks = opal_alloc(mapping->count, sizeof *map->blocks);
        for (size_t i = 0; i < mapping->count; i++)
            add_hosts(map, mapping->blocks[i].hosts, mapping->blocks[i].ranks_per_host);
        map->consecutive = map->count == 1 || map->period >= size;
    } else {
        sort_by_host(map, mapping);
    }
    map->blocks = opal_resize(map->blocks, map->block_count, sizeof *map->blocks);
    find_extremes(map);
    free(mapping->blocks);
    *mapping = (opal_mapping){0};
    return map;
}

opal_hostmap *opal_hostmap_uniform(int size, bool shared)
{
    opal_mapping mapping = {0};
    push(&mapping,
         (mapping_block){.hosts = shared ? 1 : size, .ranks_per_host = shared ? size : 1});
    return opal_hostmap_new(&mapping, size);
}

static void append_run(opal_mapping *mapping, const opal_hostmap *map, opal_run run)
{
    for (int done = 0; done < run.count;) {
        place here = place_of(map, run.first + done * run.stride);
        int ahead = run.stride > 0 ? here.after : here.before;
        int ranks = map->position_of ? 1 : OPAL_MIN(run.count - done, ahead / abs(run.stride) + 1);
        opal_mapping_append(mapping, here.host, ranks);
        done += ranks;
    }
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

opal_hostmap *opal_hostmap_select(const opal_hostmap *map, const opal_ranks *ranks)
{
    if (map->count == 1 || map->most == 1)
        return opal_hostmap_uniform(ranks->size, map->count == 1);
    opal_run positions = {.first = 0, .stride = 1, .count = ranks->size};
    if (ranks->run_count == 1 && !map->position_of) {
        int64_t round =
            map->period / greatest_common_divisor(map->period, abs(ranks->runs[0].stride));
        positions.count = (int)OPAL_MIN(round, ranks->size);
    }
    opal_mapping mapping = {0};
    while (positions.count > 0)
        append_run(&mapping, map, opal_ranks_take(ranks, &positions));
    return opal_hostmap_new(&mapping, ranks->size);
}

void opal_hostmap_free(opal_hostmap *map)
{
    if (!map)
        return;
    free(map->blocks);
    free(map->rank_at);
    free(map->position_of);
    free(map);
}

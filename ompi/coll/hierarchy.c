/* Finds the hierarchy of a group. */
#include "ompi/coll/hierarchy.h"

#include <ctype.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "opal/framework/pm.h"
#include "opal/util/message.h"

bool coll_hierarchical;
static const char *placement;

static const opal_param params[] = {
    {"coll_hierarchical", OPAL_PARAM_BOOL, &coll_hierarchical, "true", .level = 4,
     .help = "Let collectives follow the hosts and their caches. False implies coll_reproducible. "
             "The same on all ranks"},
    {"coll_placement", OPAL_PARAM_TEXT, &placement, "", .level = 9,
     .help = "Makes collectives see hosts as divided: PART.PACKAGE.NUMA.CACHE for each rank of the "
             "job, with commas between; a short list repeats. The same on all ranks"},
    {0}};
OPAL_CORE_PARAMS(params)

/* The tree within a host */

typedef struct located {
    coll_locality locality;
    int local_rank;
} located;

static int by_locality(const void *left, const void *right)
{
    const located *a = left, *b = right;
    if (a->locality != b->locality)
        return a->locality < b->locality ? -1 : 1;
    return a->local_rank - b->local_rank;
}

static coll_level level_between(coll_locality a, coll_locality b)
{
    coll_level level = COLL_CORE;
    for (; a != b && level < COLL_PACKAGE; a >>= COLL_LOCALITY_BITS, b >>= COLL_LOCALITY_BITS)
        level++;
    return level;
}

/* The highest boundary in a range, and of several the nearest to its centre. */
static int highest_boundary(const coll_position *positions, int first, int end)
{
    int best = first + 1;
    for (int i = first + 2; i < end; i++) {
        bool is_nearer = abs(2 * i - first - end) <= abs(2 * best - first - end);
        if (positions[i].level > positions[best].level ||
            (positions[i].level == positions[best].level && is_nearer))
            best = i;
    }
    return best;
}

/* Splits a range down to single positions, and returns its middle. The ranks of one cache get the
 * canonical tree. Within it, they are the `size` positions from `base` on; above, `size` is 0. */
static int split(coll_hierarchy *hierarchy, int first, int end, int base, int size)
{
    if (end - first < 2)
        return end;
    int middle = size ? 0 : highest_boundary(hierarchy->positions, first, end);
    if (!size && hierarchy->positions[middle].level == COLL_CORE) {
        base = first;
        size = end - first;
    }
    if (size)
        middle = base + coll_canonical_middle(size, first - base, end - base);
    hierarchy->is_canonical &= middle == coll_canonical_middle(hierarchy->local_size, first, end);
    hierarchy->positions[middle].middles[0] = split(hierarchy, first, middle, base, size);
    hierarchy->positions[middle].middles[1] = split(hierarchy, middle, end, base, size);
    return middle;
}

coll_hierarchy *coll_hierarchy_new(const opal_hostmap *hosts, int rank,
                                   const coll_locality *localities)
{
    int host = opal_hostmap_host(hosts, rank), size = opal_hostmap_local_size(hosts, host);
    coll_hierarchy *made = opal_alloc(1, sizeof *made);
    *made = (coll_hierarchy){.hosts = hosts,
                             .host = host,
                             .local_rank = opal_hostmap_local_rank(hosts, rank),
                             .local_size = size,
                             .in_rank_order = true,
                             .positions = opal_alloc(size, sizeof *made->positions),
                             .locals = opal_alloc(size, sizeof *made->locals)};
    located *order = opal_alloc(size, sizeof *order);
    for (int i = 0; i < size; i++)
        order[i] = (located){localities ? localities[i] : 0, i};
    if (localities)
        qsort(order, size, sizeof *order, by_locality);
    for (int i = 0; i < size; i++) {
        made->positions[i].rank = opal_hostmap_rank(hosts, host, order[i].local_rank);
        if (i > 0)
            made->positions[i].level = level_between(order[i - 1].locality, order[i].locality);
        made->locals[order[i].local_rank].position = i;
        made->in_rank_order &= order[i].local_rank == i;
    }
    free(order);
    /* With several hosts, the answer must not depend on what only one of them knows. */
    made->is_canonical = hosts->count == 1 ? made->in_rank_order : hosts->most == 1;
    made->middle = split(made, 0, size, 0, 0);
    return made;
}

void ompi_coll_free_hierarchy(ompi_group *group)
{
    opal_hostmap_free(group->hierarchy->own_map);
    free(group->hierarchy->positions);
    free(group->hierarchy->locals);
    free(group->hierarchy);
}

/* Where the ranks are */

typedef struct locality_list {
    coll_locality *items;
    int count;
} locality_list;

/* Reads up to four numbers with dots between them for each item. */
static locality_list read_localities(const char *text, const char *origin)
{
    locality_list list = {0};
    int numbers = 0;
    for (const char *at = text; *at;) {
        char *end = (char *)at;
        unsigned long number = isdigit((unsigned char)*at) ? strtoul(at, &end, 10) : 0;
        if (end == at || number >> COLL_LOCALITY_BITS || ++numbers > COLL_LEVELS ||
            (*end && (!end[1] || (*end != '.' && *end != ','))))
            opal_fatal("cannot read %s at \"%.20s\".\nIt takes a list such as 0.0.0.1,0.1.2.3.",
                       origin, at);
        if (numbers == 1) {
            list.items = opal_resize(list.items, list.count + 1, sizeof *list.items);
            list.items[list.count++] = 0;
        }
        list.items[list.count - 1] = list.items[list.count - 1] << COLL_LOCALITY_BITS | number;
        numbers = *end == ',' ? 0 : numbers;
        at = *end ? end + 1 : end;
    }
    return list;
}

/* By local rank in the job. mpirun gives all the ranks of a host the same list. */
static locality_list localities_on_host(void)
{
    static locality_list list;
    static bool has_read;
    const char *text = has_read ? NULL : getenv(OPAL_LOCALITY_VARIABLE);
    has_read = true;
    if (text)
        list = read_localities(text, OPAL_LOCALITY_VARIABLE);
    return list.count == opal_process.local_size ? list : (locality_list){0};
}

static int job_rank(const ompi_group *group, int rank)
{
    return (int)ompi_group_name(group, rank).rank;
}

static opal_hostmap *divide_hosts(ompi_group *group, locality_list told)
{
    enum { PART_SHIFT = 3 * COLL_LOCALITY_BITS };
    const opal_hostmap *hosts = ompi_group_hostmap(group);
    opal_mapping mapping = {0};
    for (int rank = 0; rank < group->size; rank++) {
        uint64_t part = told.items[job_rank(group, rank) % told.count] >> PART_SHIFT;
        opal_mapping_append(&mapping, part << 32 | opal_hostmap_host(hosts, rank), 1);
    }
    return opal_hostmap_new(&mapping, group->size);
}

/* NULL if there are none to go by. */
static coll_locality *find_localities(const ompi_group *group, const opal_hostmap *hosts,
                                      locality_list told)
{
    locality_list known = told.count ? told : localities_on_host();
    if (!known.count || !coll_hierarchical || !ompi_group_in_job(group))
        return NULL;
    int host = opal_hostmap_host(hosts, group->rank), size = opal_hostmap_local_size(hosts, host);
    coll_locality *localities = opal_alloc(size, sizeof *localities);
    for (int i = 0; i < size; i++) {
        int rank = job_rank(group, opal_hostmap_rank(hosts, host, i));
        int index = told.count ? rank : opal_hostmap_local_rank(opal_pm_hostmap(), rank);
        localities[i] = known.items[index % known.count];
    }
    return localities;
}

/* All ranks of a host must get the same answer, and musl's sysconf() gives each its own binding. */
static int count_processors(void)
{
    static int count;
    if (count)
        return count;
    glob_t found = {0};
    bool is_known = glob("/sys/devices/system/cpu/cpu[0-9]*", GLOB_NOSORT, NULL, &found) == 0;
    count = is_known ? (int)found.gl_pathc : INT_MAX;
    globfree(&found);
    return count;
}

coll_hierarchy *coll_survey(ompi_group *group)
{
    locality_list told = read_localities(placement, "the parameter coll_placement");
    opal_hostmap *own_map = NULL;
    if (!coll_hierarchical && ompi_group_hostmap(group)->count > 1)
        own_map = opal_hostmap_uniform(group->size, false);
    else if (coll_hierarchical && told.count && ompi_group_in_job(group))
        own_map = divide_hosts(group, told);
    const opal_hostmap *hosts = own_map ? own_map : ompi_group_hostmap(group);

    coll_locality *localities = find_localities(group, hosts, told);
    coll_hierarchy *made = coll_hierarchy_new(hosts, group->rank, localities);
    made->own_map = own_map;
    made->is_oversubscribed = made->local_size > 2 && made->local_size > count_processors();
    free(localities);
    free(told.items);
    return group->hierarchy = made;
}

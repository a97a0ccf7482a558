/* Deals ranks out to domains (the host, or what --map-by names), and shares out each domain's
 * slots (its allowed cores) among its ranks. */
#include "ompi/tools/mpirun/placement/placement.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "opal/topology/topology.h"
#include "opal/util/message.h"

enum { CPUS_MAX = 16384 };

typedef struct cpu_sets {
    hwloc_bitmap_t *sets;
    int count;
} cpu_sets;

static const struct unit_name {
    const char *name;
    hwloc_obj_type_t type;
} unit_names[] = {
    {"hwthread", HWLOC_OBJ_PU},     {"core", HWLOC_OBJ_CORE},       {"l1cache", HWLOC_OBJ_L1CACHE},
    {"l2cache", HWLOC_OBJ_L2CACHE}, {"l3cache", HWLOC_OBJ_L3CACHE}, {"numa", HWLOC_OBJ_NUMANODE},
    {"package", HWLOC_OBJ_PACKAGE}, {"socket", HWLOC_OBJ_PACKAGE},  {"node", HWLOC_OBJ_MACHINE},
    {"slot", HWLOC_OBJ_MACHINE},    {"none", HWLOC_OBJ_MACHINE},
};

static struct {
    hwloc_bitmap_t allowed;
    bool imagined; /* hwloc's variables describe another machine, so nothing is really bound */
    hwloc_obj_type_t domain_unit, slot_unit, bind_unit;
    bool one_slot_each; /* --map-by named the slots themselves */
    bool by_host;       /* or the hosts */
    int ranks_per_domain;
    cpu_sets domains, slots, bind_units;
    hwloc_bitmap_t *bindings;
} host = {.domain_unit = HWLOC_OBJ_MACHINE, .slot_unit = HWLOC_OBJ_CORE};

/* Adds the allowed part of a set, unless the sets so far cover it. */
static void add_set(cpu_sets *list, hwloc_const_bitmap_t set)
{
    hwloc_bitmap_t part = hwloc_bitmap_alloc();
    hwloc_bitmap_and(part, set, host.allowed);
    for (int i = 0; i < list->count; i++)
        hwloc_bitmap_andnot(part, part, list->sets[i]);
    if (hwloc_bitmap_iszero(part)) {
        hwloc_bitmap_free(part);
        return;
    }
    list->sets = opal_resize(list->sets, (size_t)list->count + 1, sizeof(hwloc_bitmap_t));
    list->sets[list->count++] = part;
}

static bool hwloc_is_redirected(void)
{
    return getenv("HWLOC_SYNTHETIC") || getenv("HWLOC_XMLFILE") || getenv("HWLOC_FSROOT");
}

static void read_siblings(int cpu, hwloc_bitmap_t core)
{
    char text[128];
    snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[OPAL_MAX(length, 0)] = '\0';
    text[strcspn(text, "\n")] = '\0';
    if (hwloc_bitmap_list_sscanf(core, text) != 0 || !hwloc_bitmap_isset(core, (unsigned)cpu))
        hwloc_bitmap_only(core, (unsigned)cpu);
}

/* Cores or hardware threads in the kernel's order, which spares us the time that hwloc takes. */
static cpu_sets plain_units(hwloc_obj_type_t type)
{
    cpu_sets units = {0};
    hwloc_bitmap_t unit = hwloc_bitmap_alloc();
    for (int cpu = -1; (cpu = hwloc_bitmap_next(host.allowed, cpu)) >= 0;) {
        hwloc_bitmap_only(unit, (unsigned)cpu);
        if (type == HWLOC_OBJ_CORE)
            read_siblings(cpu, unit);
        add_set(&units, unit);
    }
    hwloc_bitmap_free(unit);
    return units;
}

/* The allowed part of each such object. A host that has none counts as one. */
static cpu_sets find_units(hwloc_obj_type_t type)
{
    if (type == HWLOC_OBJ_CORE && !hwloc_is_redirected() &&
        access("/sys/devices/system/node/node1", F_OK) != 0)
        return plain_units(type);
    cpu_sets units = {0};
    hwloc_topology_t topology = type == HWLOC_OBJ_MACHINE ? NULL : opal_topology();
    for (hwloc_obj_t object = NULL;
         topology && (object = hwloc_get_next_obj_by_type(topology, type, object));)
        add_set(&units, object->cpuset);
    if (units.count == 0 && (type == HWLOC_OBJ_CORE || type == HWLOC_OBJ_PU))
        return plain_units(type);
    add_set(&units, host.allowed);
    return units;
}

static void find_allowed(void)
{
    host.allowed = hwloc_bitmap_alloc();
    hwloc_topology_t topology = hwloc_is_redirected() ? opal_topology() : NULL;
    host.imagined = topology && !hwloc_topology_is_thissystem(topology);
    unsigned long mask[CPUS_MAX / (8 * sizeof(unsigned long))];
    if (host.imagined)
        hwloc_bitmap_copy(host.allowed, hwloc_topology_get_allowed_cpuset(topology));
    else if (sched_getaffinity(0, sizeof mask, (cpu_set_t *)mask) == 0)
        hwloc_bitmap_from_ulongs(host.allowed, OPAL_LENGTH(mask), mask);
    else
        hwloc_bitmap_only(host.allowed, 0);
    if (!options.cpu_list)
        return;
    hwloc_bitmap_t listed = hwloc_bitmap_alloc();
    if (options.cpu_list[strspn(options.cpu_list, "0123456789,-")] ||
        hwloc_bitmap_list_sscanf(listed, options.cpu_list) != 0 ||
        !hwloc_bitmap_intersects(listed, host.allowed))
        options_refuse("--cpu-list \"%s\" names no processor that we may use.", options.cpu_list);
    hwloc_bitmap_and(host.allowed, host.allowed, listed);
    hwloc_bitmap_free(listed);
}

static hwloc_obj_type_t read_unit(const char *option, const char *word)
{
    for (size_t i = 0; word && i < OPAL_LENGTH(unit_names); i++)
        if (strcasecmp(word, unit_names[i].name) == 0)
            return unit_names[i].type;
    options_refuse("%s does not take \"%s\". Valid values: none, hwthread, core, l1cache, l2cache, "
                   "l3cache, numa, package, socket, node, slot.",
                   option, word ? word : "");
}

static void read_modifiers(const char *option, char **words)
{
    static const char *const needless[] = {"oversubscribe", "overload-allowed", "overload",
                                           "if-supported",  "corecpus",         "span"};
    for (; words && *words; words++) {
        size_t i = 0;
        while (i < OPAL_LENGTH(needless) && strcasecmp(*words, needless[i]) != 0)
            i++;
        if (strncasecmp(*words, "pe=", 3) == 0)
            options.cpus_per_rank = options_number("PE", *words + 3, 1);
        else if (strcasecmp(*words, "hwtcpus") == 0)
            options.use_threads = true;
        else if (i == OPAL_LENGTH(needless))
            options_refuse("%s has no modifier \"%s\". Valid ones: PE=N, HWTCPUS, OVERSUBSCRIBE.",
                           option, *words);
    }
}

static void read_map_by(void)
{
    texts words = {0};
    texts_split(&words, options.map_by, ":,");
    char **rest = words.items;
    if (words.count >= 2 && strcasecmp(rest[0], "ppr") == 0) {
        host.ranks_per_domain = options_number("ppr", rest[1], 1);
        rest += 2;
    }
    if (options.map_by[0] != ':') {
        host.by_host = !host.ranks_per_domain && rest && *rest && strcasecmp(*rest, "node") == 0;
        hwloc_obj_type_t unit = read_unit("--map-by", rest ? *rest++ : NULL);
        options.use_threads |= unit == HWLOC_OBJ_PU;
        host.one_slot_each =
            !host.ranks_per_domain && (unit == HWLOC_OBJ_PU || unit == HWLOC_OBJ_CORE);
        host.domain_unit = host.one_slot_each ? HWLOC_OBJ_MACHINE : unit;
    }
    read_modifiers("--map-by", rest);
    texts_free(&words);
}

static void read_bind_to(void)
{
    texts words = {0};
    texts_split(&words, options.bind_to, ":,");
    host.bind_unit = read_unit("--bind-to", words.count ? words.items[0] : NULL);
    options.use_threads |= host.bind_unit == HWLOC_OBJ_PU;
    read_modifiers("--bind-to", words.items + 1);
    texts_free(&words);
}

int placement_ranks_per_host(void)
{
    if (host.ranks_per_domain)
        return (int)OPAL_MIN((int64_t)host.ranks_per_domain * host.domains.count, JOB_SIZE_MAX + 1);
    return options.ranks_per_host;
}

bool placement_deals_by_host(void)
{
    return host.by_host;
}

static int64_t default_size(int slots)
{
    if (placement_ranks_per_host())
        return placement_ranks_per_host();
    return OPAL_MAX(slots / OPAL_MAX(options.cpus_per_rank, 1), 1);
}

void placement_read(void)
{
    if (options.map_by)
        read_map_by();
    if (options.bind_to)
        read_bind_to();
    if (options.use_threads)
        host.slot_unit = HWLOC_OBJ_PU;
    find_allowed();
    host.slots = find_units(host.slot_unit);
    host.domains = find_units(host.domain_unit);
    if (options.bind_to)
        host.bind_units = find_units(host.bind_unit);
}

void placement_count(void)
{
    int slots = options.slots ? options.slots : host.slots.count;
    if (!options.universe_size)
        options.universe_size = slots;

    /* One of several programs gets one rank. */
    job_plan *plan = &options.plan;
    int count = plan->app_count > 1 ? 1 : (int)OPAL_MIN(default_size(slots), JOB_SIZE_MAX + 1);
    for (int i = 0; i < plan->app_count; i++)
        if (plan->apps[i].count == 0 && !plan->apps[i].counted)
            plan->apps[i].count = count;
    if (plan_size(plan) > JOB_SIZE_MAX)
        options_refuse("cannot start more than %d ranks on one host.", JOB_SIZE_MAX);
    if (options.stdin_rank > 0 && options.stdin_rank >= plan_size(plan))
        options_refuse("--stdin names rank %d, which the job does not have.", options.stdin_rank);
    if (options.show_allocation) {
        printf("Allocated nodes:\n    %s: slots=%d\n", this_host(), slots);
        fflush(stdout);
    }
}

/* Adds the sets that touch `within`, from the `first` of them up to the `last`, and counts all. */
static int gather(hwloc_bitmap_t result, const cpu_sets *list, hwloc_const_bitmap_t within,
                  int64_t first, int64_t last)
{
    int count = 0;
    for (int i = 0; i < list->count; i++) {
        if (!hwloc_bitmap_intersects(list->sets[i], within))
            continue;
        if (count >= first && count <= last)
            hwloc_bitmap_or(result, result, list->sets[i]);
        count++;
    }
    return count;
}

/* The slots of the rank with this index among the `count` in its domain. */
static hwloc_bitmap_t take_slots(hwloc_const_bitmap_t domain, int64_t index, int count)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    int64_t slots = gather(set, &host.slots, domain, 0, -1), each = options.cpus_per_rank;
    if (each > slots / count)
        options_refuse("cannot give %d ranks %d cores each: there are %d.", count, (int)each,
                       (int)slots);
    if (each)
        gather(set, &host.slots, domain, index * each, (index + 1) * each - 1);
    else if (options.bind_to || (host.one_slot_each && count <= slots))
        /* NOLINTNEXTLINE(*.DivideZero): the slots cover every domain, and none is empty */
        gather(set, &host.slots, domain, index % slots, index % slots);
    else if (count <= slots)
        gather(set, &host.slots, domain, index * slots / count, (index + 1) * slots / count - 1);
    else
        hwloc_bitmap_copy(set, domain);
    return set;
}

static hwloc_bitmap_t place(int rank, int size)
{
    /* Ranks are dealt in hands: of one, or of as many as ppr says. */
    int64_t hand = OPAL_MAX(host.ranks_per_domain, 1), round = hand * host.domains.count;
    int64_t domain = rank % round / hand, last_hand = size % round - domain * hand;
    int64_t count = size / round * hand + OPAL_MIN(OPAL_MAX(last_hand, 0), hand);
    hwloc_bitmap_t slots =
        take_slots(host.domains.sets[domain], rank / round * hand + rank % hand, (int)count);
    if (!options.bind_to)
        return slots;
    hwloc_bitmap_t widened = hwloc_bitmap_alloc();
    gather(widened, &host.bind_units, slots, 0, host.bind_units.count);
    hwloc_bitmap_free(slots);
    return widened;
}

static void report(int rank, hwloc_const_bitmap_t set, bool bound)
{
    char *list = NULL;
    if (hwloc_bitmap_list_asprintf(&list, set) >= 0)
        opal_warn("rank %d on %s is %s processors %s.", rank, this_host(),
                  bound ? "bound to" : "not bound, and may use", list);
    free(list);
}

hwloc_bitmap_t placement_bind_one(int rank, int local_rank, int local_size)
{
    bool unbound = options.bind_to && host.bind_unit == HWLOC_OBJ_MACHINE;
    hwloc_bitmap_t set = unbound ? hwloc_bitmap_dup(host.allowed) : place(local_rank, local_size);
    bool bound = options.cpu_list || !hwloc_bitmap_isequal(set, host.allowed);
    if (options.report_bindings)
        report(rank, set, bound || (options.bind_to && !unbound));
    if (bound && !host.imagined)
        return set;
    hwloc_bitmap_free(set);
    return NULL;
}

hwloc_bitmap_t *placement_bind(int size)
{
    host.bindings = opal_alloc((size_t)size, sizeof(hwloc_bitmap_t));
    for (int rank = 0; rank < size; rank++)
        host.bindings[rank] = placement_bind_one(rank, rank, size);
    return host.bindings;
}

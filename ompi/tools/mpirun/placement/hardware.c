/* A description lists the hardware threads in order, each as "NUMBER:STARTS,". STARTS has a bit for
 * each level at which the thread is the first of a unit. */
#include "ompi/tools/mpirun/placement/hardware.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/topology/topology.h"
#include "opal/util/map.h"

enum { ALL_LEVELS = (1 << LEVELS) - 1, THREAD_BYTES = sizeof "16383:ff," };

typedef struct description {
    char *text;
    size_t length;
} description;

static description description_for(hwloc_const_bitmap_t cpus)
{
    return (description){.text = opal_alloc(hwloc_bitmap_weight(cpus) + 1, THREAD_BYTES)};
}

static void add_thread(description *to, int number, unsigned starts)
{
    to->length += snprintf(to->text + to->length, THREAD_BYTES, "%d:%x,", number, starts);
}

static bool hwloc_is_redirected(void)
{
    return getenv("HWLOC_SYNTHETIC") || getenv("HWLOC_XMLFILE") || getenv("HWLOC_FSROOT");
}

static bool is_imagined(void)
{
    return hwloc_is_redirected() && opal_topology() &&
           !hwloc_topology_is_thissystem(opal_topology());
}

static hwloc_bitmap_t find_allowed(void)
{
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    unsigned long mask[CPUS_MAX / (8 * sizeof(unsigned long))];
    if (is_imagined())
        hwloc_bitmap_copy(allowed, hwloc_topology_get_allowed_cpuset(opal_topology()));
    else if (sched_getaffinity(0, sizeof mask, (cpu_set_t *)mask) == 0)
        hwloc_bitmap_from_ulongs(allowed, OPAL_LENGTH(mask), mask);
    hwloc_bitmap_clr_range(allowed, CPUS_MAX, -1);
    if (hwloc_bitmap_iszero(allowed))
        hwloc_bitmap_only(allowed, 0);
    return allowed;
}

static void read_siblings(int cpu, hwloc_bitmap_t core)
{
    char text[128];
    snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    if (fd >= 0)
        close(fd);
    text[OPAL_MAX(length, 0)] = '\0';
    text[strcspn(text, "\n")] = '\0';
    if (hwloc_bitmap_list_sscanf(core, text) != 0 || !hwloc_bitmap_isset(core, (unsigned)cpu))
        hwloc_bitmap_only(core, (unsigned)cpu);
}

/* Only the cores, in the kernel's order. Empties `allowed`. */
static void describe_cores(description *to, hwloc_bitmap_t allowed)
{
    hwloc_bitmap_t core = hwloc_bitmap_alloc();
    for (int first; (first = hwloc_bitmap_first(allowed)) >= 0;) {
        read_siblings(first, core);
        hwloc_bitmap_and(core, core, allowed);
        for (int cpu = first; cpu >= 0; cpu = hwloc_bitmap_next(core, cpu))
            add_thread(to, cpu, cpu == first ? 1 << LEVEL_CORE : 0);
        hwloc_bitmap_andnot(allowed, allowed, core);
    }
    hwloc_bitmap_free(core);
}

/* The object that stands for a thread's unit, or NULL. A NUMA node hangs beside the tree. */
static hwloc_obj_t unit_above(hwloc_obj_t thread, hardware_level level)
{
    static const hwloc_obj_type_t types[LEVELS] = {
        [LEVEL_NODE] = HWLOC_OBJ_MACHINE, [LEVEL_PACKAGE] = HWLOC_OBJ_PACKAGE,
        [LEVEL_L3] = HWLOC_OBJ_L3CACHE,   [LEVEL_L2] = HWLOC_OBJ_L2CACHE,
        [LEVEL_L1] = HWLOC_OBJ_L1CACHE,   [LEVEL_CORE] = HWLOC_OBJ_CORE,
        [LEVEL_THREAD] = HWLOC_OBJ_PU};
    for (hwloc_obj_t object = thread; object; object = object->parent)
        if (level == LEVEL_NUMA ? object->memory_arity > 0 : object->type == types[level])
            return object;
    return level == LEVEL_CORE ? thread : NULL;
}

static void describe_topology(description *to, hwloc_topology_t topology,
                              hwloc_const_bitmap_t allowed)
{
    hwloc_obj_t thread = NULL, units[LEVELS] = {0};
    while ((thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, thread))) {
        if (!hwloc_bitmap_isset(allowed, thread->os_index))
            continue;
        unsigned starts = 0;
        for (hardware_level level = 0; level < LEVELS; level++) {
            hwloc_obj_t unit = unit_above(thread, level);
            if (unit != units[level])
                starts |= 1U << level;
            units[level] = unit;
        }
        add_thread(to, (int)thread->os_index, starts);
    }
}

/* The numbers of NUMA nodes need not be consecutive, so the list is read. */
static bool has_several_numa_nodes(void)
{
    char list[16] = "";
    int fd = open("/sys/devices/system/node/online", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool several = read(fd, list, sizeof list - 1) > 0 && strpbrk(list, ",-");
    close(fd);
    return several;
}

char *hardware_describe(bool in_full)
{
    hwloc_bitmap_t allowed = find_allowed();
    description result = description_for(allowed);
    if ((in_full || hwloc_is_redirected() || has_several_numa_nodes()) && opal_topology())
        describe_topology(&result, opal_topology(), allowed);
    if (result.length == 0)
        describe_cores(&result, allowed);
    hwloc_bitmap_free(allowed);
    return result.text;
}

static void free_hardware(host_hardware *hardware)
{
    for (hardware_level level = 0; level < LEVELS; level++) {
        free(hardware->levels[level].unit_of);
        free(hardware->levels[level].first);
    }
    hwloc_bitmap_free(hardware->cpus);
    free(hardware->numbers);
    free(hardware);
}

static void enter_thread(host_hardware *hardware, int number, unsigned long starts)
{
    int thread = hardware->levels[LEVEL_THREAD].count;
    starts = thread == 0 ? ALL_LEVELS : (starts | 1U << LEVEL_THREAD) & ~(1U << LEVEL_NODE);
    if (starts & (1U << LEVEL_PACKAGE | 1U << LEVEL_NUMA))
        starts |= 1U << LEVEL_CORE; /* bindings rely on whole cores in these */
    hwloc_bitmap_set(hardware->cpus, (unsigned)number);
    hardware->numbers[thread] = number;
    for (hardware_level level = 0; level < LEVELS; level++) {
        if (starts & 1U << level)
            hardware->levels[level].count++;
        int count = hardware->levels[level].count;
        hardware->levels[level].unit_of[thread] = count - 1;
        hardware->levels[level].first[count] = thread + 1;
    }
}

static host_hardware *parse(const char *text)
{
    size_t threads = 0;
    for (const char *at = text; (at = strchr(at, ',')); at++)
        threads++;
    if (threads == 0 || threads > CPUS_MAX)
        return NULL;
    host_hardware *hardware = opal_alloc(1, sizeof *hardware);
    hardware->cpus = hwloc_bitmap_alloc();
    hardware->numbers = opal_alloc(threads, sizeof(int));
    for (hardware_level level = 0; level < LEVELS; level++) {
        hardware->levels[level].unit_of = opal_alloc(threads, sizeof(int));
        hardware->levels[level].first = opal_alloc(threads + 1, sizeof(int));
    }
    for (char *end; *text; text = end + 1) {
        unsigned long number = strtoul(text, &end, 10);
        unsigned long starts = end > text && *end == ':' ? strtoul(end + 1, &end, 16) : ULONG_MAX;
        if (*end != ',' || starts > ALL_LEVELS || number >= CPUS_MAX ||
            hwloc_bitmap_isset(hardware->cpus, (unsigned)number)) {
            free_hardware(hardware);
            return NULL;
        }
        enter_thread(hardware, (int)number, starts);
    }
    return hardware;
}

const host_hardware *hardware_from(const char *text)
{
    static opal_map known;
    uint64_t key = opal_hash(0, text, strlen(text));
    host_hardware *hardware = opal_map_get(&known, key);
    if (!hardware && (hardware = parse(text)))
        opal_map_put(&known, key, hardware);
    return hardware;
}

const host_hardware *hardware_restrict(const host_hardware *whole, hwloc_const_bitmap_t cpus)
{
    description part = description_for(whole->cpus);
    for (int thread = 0, previous = 0; thread < whole->levels[LEVEL_THREAD].count; thread++) {
        if (!hwloc_bitmap_isset(cpus, (unsigned)whole->numbers[thread]))
            continue;
        unsigned starts = 0;
        for (hardware_level level = 0; level < LEVELS; level++)
            if (whole->levels[level].unit_of[thread] != whole->levels[level].unit_of[previous])
                starts |= 1U << level;
        add_thread(&part, whole->numbers[thread], starts);
        previous = thread;
    }
    const host_hardware *result = hardware_from(part.text);
    free(part.text);
    return result;
}

static hwloc_bitmap_t read_set(const char *cpus)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    for (int first, last; *cpus && hardware_next_range(&cpus, &first, &last); cpus += *cpus == ',')
        hwloc_bitmap_set_range(set, (unsigned)first, last);
    return set;
}

void hardware_print_locality(FILE *out, const host_hardware *hardware, const char *cpus)
{
    static const hardware_level shown[] = {LEVEL_PACKAGE, LEVEL_NUMA, LEVEL_L3};
    hwloc_bitmap_t set = read_set(cpus ? cpus : "");
    int first = -1, last = -1;
    for (int thread = 0; thread < hardware->levels[LEVEL_THREAD].count; thread++) {
        if (hwloc_bitmap_isset(set, (unsigned)hardware->numbers[thread])) {
            first = first < 0 ? thread : first;
            last = thread;
        }
    }
    hwloc_bitmap_free(set);
    for (size_t i = 0; i < OPAL_LENGTH(shown); i++) {
        const int *unit_of = hardware->levels[shown[i]].unit_of;
        bool is_within_one = first >= 0 && unit_of[first] == unit_of[last];
        fprintf(out, "%s%d", i ? "." : "", is_within_one ? unit_of[first] + 1 : 0);
    }
}

hwloc_bitmap_t hardware_binding(const char *cpus)
{
    if (!cpus || is_imagined())
        return NULL;
    hwloc_bitmap_t set = read_set(cpus);
    if (!hwloc_bitmap_iszero(set))
        return set;
    hwloc_bitmap_free(set);
    return NULL;
}

bool hardware_next_range(const char **text, int *first, int *last)
{
    const char *at = *text;
    char *end;
    long low = isdigit((unsigned char)*at) ? strtol(at, &end, 10) : -1, high = low;
    if (low >= 0 && *end == '-')
        high = isdigit((unsigned char)end[1]) ? strtol(end + 1, &end, 10) : -1;
    if (low < 0 || high < low || high >= CPUS_MAX)
        return false;
    *text = end;
    *first = (int)low;
    *last = (int)high;
    return true;
}

thread_range hardware_whole(const host_hardware *hardware)
{
    return (thread_range){0, hardware->levels[LEVEL_THREAD].count};
}

int hardware_count(const host_hardware *hardware, thread_range range, hardware_level level)
{
    const int *unit_of = hardware->levels[level].unit_of;
    return unit_of[range.end - 1] - unit_of[range.begin] + 1;
}

thread_range hardware_part(const host_hardware *hardware, thread_range range, hardware_level level,
                           int first, int count)
{
    OPAL_ASSERT(first >= 0 && count > 0 && first + count <= hardware_count(hardware, range, level));
    const int *starts =
        hardware->levels[level].first + hardware->levels[level].unit_of[range.begin];
    return (thread_range){OPAL_MAX(starts[first], range.begin),
                          OPAL_MIN(starts[first + count], range.end)};
}

thread_range hardware_widen(const host_hardware *hardware, thread_range range, hardware_level level)
{
    return hardware_part(hardware, hardware_whole(hardware), level,
                         hardware->levels[level].unit_of[range.begin],
                         hardware_count(hardware, range, level));
}

thread_range hardware_find(const host_hardware *hardware, int number)
{
    for (int thread = 0; thread < hardware->levels[LEVEL_THREAD].count; thread++)
        if (hardware->numbers[thread] == number)
            return (thread_range){thread, thread + 1};
    return (thread_range){0};
}

void hardware_add(hwloc_bitmap_t cpus, const host_hardware *hardware, thread_range range)
{
    for (int thread = range.begin; thread < range.end; thread++)
        hwloc_bitmap_set(cpus, (unsigned)hardware->numbers[thread]);
}

char *hardware_list(hwloc_const_bitmap_t cpus)
{
    size_t bytes = (size_t)hwloc_bitmap_list_snprintf(NULL, 0, cpus) + 1;
    char *text = opal_alloc(bytes, 1);
    hwloc_bitmap_list_snprintf(text, bytes, cpus);
    return text;
}

/* Reads the limits of control groups, of either version, and the host's memory, and raises the
 * limit on descriptors. */
#include "opal/util/resources.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

/* Returns how many numbers the file starts with. It has none if there is no limit. */
static int read_numbers(const char *controller, const char *group, const char *name,
                        double numbers[2])
{
    char path[1200];
    snprintf(path, sizeof path, "/sys/fs/cgroup/%s%s/%s", controller, group, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    int count = fscanf(file, "%lf %lf", &numbers[0], &numbers[1]);
    fclose(file);
    return count;
}

/* Visits each group of a controller that holds this process, up to the root. */
static void visit_groups(const char *controller, void (*visit)(const char *group, void *context),
                         void *context)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return;
    char line[1024];
    while (fgets(line, sizeof line, file)) {
        char *group = strchr(line, '/');
        bool unified = strncmp(line, "0::", 3) == 0;
        if (!group || (!unified && !memmem(line, group - line, controller, strlen(controller))))
            continue;
        for (char *end = strchrnul(group, '\n'); end; end = strrchr(group, '/')) {
            *end = '\0';
            visit(group, context);
        }
    }
    fclose(file);
}

static void limit_cores(const char *group, void *context)
{
    double *cores = context, quota[2], period[2];
    if (read_numbers("", group, "cpu.max", quota) == 2)
        *cores = fmin(*cores, quota[0] / quota[1]);
    else if (read_numbers("cpu", group, "cpu.cfs_quota_us", quota) == 1 && quota[0] > 0 &&
             read_numbers("cpu", group, "cpu.cfs_period_us", period) == 1)
        *cores = fmin(*cores, quota[0] / period[0]);
}

double opal_core_quota(void)
{
    double cores = INFINITY;
    visit_groups("cpu", limit_cores, &cores);
    return cores;
}

static void limit_memory(const char *group, void *context)
{
    opal_memory_supply *supply = context;
    double limit[2], used[2];
    bool limited = (read_numbers("", group, "memory.max", limit) == 1 &&
                    read_numbers("", group, "memory.current", used) == 1) ||
                   (read_numbers("memory", group, "memory.limit_in_bytes", limit) == 1 &&
                    read_numbers("memory", group, "memory.usage_in_bytes", used) == 1);
    if (limited && limit[0] < (double)supply->total) {
        supply->total = (int64_t)limit[0];
        supply->available = OPAL_MIN(supply->available, (int64_t)(limit[0] - used[0]));
    }
}

opal_memory_supply opal_host_memory(void)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    opal_memory_supply supply = {.total = (int64_t)(host.totalram * host.mem_unit),
                                 .available = (int64_t)(host.freeram * host.mem_unit)};
    /* This figure also counts the caches that the kernel would give up. */
    FILE *file = fopen("/proc/meminfo", "re");
    char line[128];
    for (double kib; file && fgets(line, sizeof line, file);)
        if (sscanf(line, "MemAvailable: %lf", &kib) == 1)
            supply.available = (int64_t)kib * OPAL_KIB;
    if (file)
        fclose(file);
    visit_groups("memory", limit_memory, &supply);
    return supply;
}

bool opal_descriptors_make_room(int fd)
{
    int error = errno;
    struct rlimit limit;
    bool raised = false;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max &&
        (fd < 0 ? error == EMFILE : (rlim_t)fd >= limit.rlim_cur / 4 * 3)) {
        limit.rlim_cur = OPAL_MIN(OPAL_MAX(2 * limit.rlim_cur, 64), limit.rlim_max);
        raised = setrlimit(RLIMIT_NOFILE, &limit) == 0;
    }
    errno = error;
    return raised;
}

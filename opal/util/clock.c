/* Finds the origin of the job's clock. That takes no communication, because a program may read the
 * clock before MPI_Init, and the clock must not jump afterwards.
 *
 * Our mpirun and a spawning parent pass the origin in a variable. Under another launcher it is the
 * start of that launcher's process on this host, and in a singleton it is its own start. */
#include "opal/util/clock.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define VARIABLE "SONDE_CLOCK_ORIGIN" /* NANOSECONDS@BOOT_ID */

enum { SECOND = 1000000000, UNKNOWN = -1, BOOT_ID_BYTES = 40 };

static _Atomic int64_t origin = UNKNOWN;
static int64_t loaded_at;

__attribute__((constructor)) static void note_start(void)
{
    loaded_at = opal_now();
}

/* The boot id tells this host's clock from those of other hosts, which may inherit the variable
 * too. */
static void read_boot_id(char id[BOOT_ID_BYTES])
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file || fscanf(file, "%39s", id) != 1)
        gethostname(id, BOOT_ID_BYTES);
    id[BOOT_ID_BYTES - 1] = '\0';
    if (file)
        fclose(file);
}

static int64_t given_origin(void)
{
    const char *text = getenv(VARIABLE);
    if (!text)
        return UNKNOWN;
    char id[BOOT_ID_BYTES] = "", *rest;
    read_boot_id(id);
    int64_t given = strtoll(text, &rest, 10);
    bool is_of_host = *rest == '@' && strcmp(rest + 1, id) == 0;
    return is_of_host && given >= 0 && given <= loaded_at ? given : UNKNOWN;
}

static FILE *open_process_file(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return fopen(path, "re");
}

typedef struct process {
    pid_t parent;
    int64_t started; /* in ns since boot, counting suspensions */
    bool is_slurm;
} process;

static bool read_process(pid_t pid, process *found)
{
    enum { PARENT_FIELD = 4, START_FIELD = 22 }; /* see proc(5); the name is the second */
    char line[1024] = "";
    FILE *file = open_process_file(pid, "stat");
    if (!file)
        return false;
    char *space = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    found->is_slurm = strstr(line, " (slurmstepd) ");
    for (int field = 3; space && (space = strchr(space + 1, ' ')); field++) {
        if (field == PARENT_FIELD)
            found->parent = (pid_t)strtol(space, NULL, 10);
        if (field == START_FIELD) {
            found->started = strtoll(space, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK));
            return true;
        }
    }
    return false;
}

/* Whether a process stands between the launcher and one rank, as a script does. Such a process has
 * the rank's variable, or hides its environment, as a container's starter may. */
static bool is_wrapper(pid_t pid, const char *variable)
{
    FILE *file = open_process_file(pid, "environ");
    if (!file)
        return true;
    char *entry = NULL;
    size_t room = 0, length = strlen(variable);
    bool found = false;
    while (!found && getdelim(&entry, &room, '\0', file) > 0)
        found = strncmp(entry, variable, length) == 0 && entry[length] == '=';
    free(entry);
    fclose(file);
    return found;
}

/* The time that the host has spent suspended, rounded to seconds so that every rank gets the
 * same. */
static int64_t time_suspended(void)
{
    struct timespec since_boot;
    int64_t before, after;
    do {
        before = opal_now();
        clock_gettime(CLOCK_BOOTTIME, &since_boot);
        after = opal_now();
    } while (after - before > SECOND / 1000);
    int64_t gap = (int64_t)since_boot.tv_sec * SECOND + since_boot.tv_nsec - after;
    return (gap + (gap < 0 ? -SECOND : SECOND) / 2) / SECOND * SECOND;
}

/* Ranks that cannot see their launcher, as when each has its own container, all use the host's boot
 * time. */
static int64_t launcher_start(const char *variable)
{
    process ancestor = {0};
    for (pid_t pid = getppid(); pid > 1 && read_process(pid, &ancestor); pid = ancestor.parent) {
        if (!ancestor.is_slurm && is_wrapper(pid, variable))
            continue;
        int64_t suspended = time_suspended();
        int64_t rounding = suspended ? SECOND : 0; /* keeps the origin in the past */
        return OPAL_MAX(ancestor.started - suspended - rounding, 0);
    }
    return 0;
}

static int64_t choose_origin(void)
{
    static const char *const rank_variables[] = {"PMI_RANK", "PMIX_RANK"};
    int64_t given = given_origin();
    if (given != UNKNOWN)
        return given;
    for (size_t i = 0; i < OPAL_LENGTH(rank_variables); i++)
        if (getenv(rank_variables[i]))
            return launcher_start(rank_variables[i]);
    return loaded_at;
}

static void set_origin(void)
{
    origin = choose_origin();
}

static int64_t job_origin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (OPAL_UNLIKELY(origin == UNKNOWN))
        pthread_once(&once, set_origin);
    return origin;
}

int64_t opal_job_time(void)
{
    int64_t start = job_origin();
    return opal_now() - start;
}

static char *setting_for(int64_t start)
{
    char id[BOOT_ID_BYTES] = "";
    read_boot_id(id);
    return opal_format(VARIABLE "=%" PRId64 "@%s", start, id);
}

char *opal_clock_setting(void)
{
    return setting_for(job_origin());
}

char *opal_clock_setting_for_new_job(void)
{
    return setting_for(loaded_at);
}

/* The processors that a host lets us use, and how they are grouped. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_HARDWARE_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_HARDWARE_H

#include <hwloc.h>
#include <stdbool.h>
#include <stdio.h>

enum { CPUS_MAX = 16384 };

typedef enum hardware_level {
    LEVEL_NODE,
    LEVEL_PACKAGE,
    LEVEL_NUMA,
    LEVEL_L3,
    LEVEL_L2,
    LEVEL_L1,
    LEVEL_CORE,
    LEVEL_THREAD,
    LEVELS,
} hardware_level;

/* Hardware threads are indexed in hwloc's logical order, in which those of a unit (a core, a cache,
 * and so on) are consecutive. A host that lacks some level has one unit of it. */
typedef struct host_hardware {
    hwloc_bitmap_t cpus; /* all threads, in the kernel's numbering */
    int *numbers;        /* the kernel's, for each thread */
    struct {
        int count;
        int *unit_of; /* for each thread */
        int *first;   /* thread of each unit, and then the number of threads */
    } levels[LEVELS];
} host_hardware;

/* Describes this host in one line of text, to free(): some 7 bytes for each hardware thread.
 * Packages and caches may be left out unless `in_full`, which saves the time that hwloc takes. */
char *hardware_describe(bool in_full);

/* NULL if the description is malformed. Equal ones share a result, which lasts until exit. */
const host_hardware *hardware_from(const char *description);

/* The part that lies in the set, or NULL if there is none. */
const host_hardware *hardware_restrict(const host_hardware *whole, hwloc_const_bitmap_t cpus);

/* On a rank's own host: turns its `cpus` (map.h) into a set to bind it to, which the caller frees.
 * NULL means no binding, as also when hwloc's variables describe another machine. */
hwloc_bitmap_t hardware_binding(const char *cpus);

/* Writes where a rank with these `cpus` is, as an item of OPAL_LOCALITY_VARIABLE. */
void hardware_print_locality(FILE *out, const host_hardware *hardware, const char *cpus);

/* Consecutive threads, at least one. */
typedef struct thread_range {
    int begin, end;
} thread_range;

thread_range hardware_whole(const host_hardware *hardware);

/* How many units of a level touch a range. */
int hardware_count(const host_hardware *hardware, thread_range range, hardware_level level);

/* The part of the range that lies in `count` of those units, from the `first` of them on. */
thread_range hardware_part(const host_hardware *hardware, thread_range range, hardware_level level,
                           int first, int count);

/* The whole units that touch the range. */
thread_range hardware_widen(const host_hardware *hardware, thread_range range,
                            hardware_level level);

/* The thread with the kernel's number, or an empty range. */
thread_range hardware_find(const host_hardware *hardware, int number);

void hardware_add(hwloc_bitmap_t cpus, const host_hardware *hardware, thread_range range);

/* Writes a set as in "0-3,8", in a text to free(). */
char *hardware_list(hwloc_const_bitmap_t cpus);

/* Takes N or N-M from the start of such a list. Fails unless N <= M < CPUS_MAX. */
bool hardware_next_range(const char **text, int *first, int *last);

#endif

/* Who this process is, as the process manager has told it. */
#ifndef OPAL_UTIL_PROCESS_H
#define OPAL_UTIL_PROCESS_H

#include <sys/types.h>

#include "opal/util/base.h"

typedef struct opal_name {
    uint64_t job;
    uint64_t rank;
} opal_name;

typedef struct opal_process_info {
    uint64_t job; /* the same in all ranks, and different in every other job */
    int rank;     /* -1 until the first open, and in tools */
    int size;
    int local_size;   /* the job's ranks on this host */
    bool spans_hosts; /* the job does, or this process has since gained a peer by network */
    int appnum, universe_size;
    pid_t launcher;      /* the common ancestor of this host's ranks, or 0 if unknown */
    bool fault_tolerant; /* the job goes on when a rank dies, and opal_peer_fail() hears of it */
    const char *parent;  /* what the spawner gave opal_pm_spawn(), or NULL */
} opal_process_info;

extern OPAL_API opal_process_info opal_process;

/* Carries the process sets of "mpirun --pset" to the ranks; see ompi/core/pset.c. */
#define OPAL_PSETS_VARIABLE "SONDE_PSETS"

/* In this variable, mpirun gives PACKAGE.NUMA.CACHE for each of the job's ranks on the host, with
 * commas between. A number is 0 if the rank is not bound within one such unit. */
#define OPAL_LOCALITY_VARIABLE "SONDE_LOCALITIES"

#endif

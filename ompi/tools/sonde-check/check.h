/* sonde-check runs itself under mpirun. Its ranks print what they find, and the first process reads
 * that and judges. So no result crosses the network that is being checked.
 *
 *     @host RANK SIZE GPU NAME       GPU is the runtime's name, or "none"
 *     @begin RANK PEER STEP          PEER is -1 if all ranks take part
 *     @wrong RANK PEER TEXT          data from the peer was wrong
 *     @link RANK PEER LATENCY RATE   in seconds, and bytes a second
 *     @end RANK
 *
 * Each host has the same number of ranks, one after the other. */
#ifndef OMPI_TOOLS_SONDE_CHECK_CHECK_H
#define OMPI_TOOLS_SONDE_CHECK_CHECK_H

#include "opal/util/base.h"

/* rank.c */

/* In how many rounds hosts are paired up. */
int check_rounds(int hosts, int ranks_per_host);

/* A rank's work. With 0 ranks for each host it only starts and ends MPI. */
int check_as_rank(int ranks_per_host);

/* gpu.c */

typedef struct check_gpu {
    const char *name; /* NULL if there is none */
    int (*allocate)(void **address, size_t bytes);
    int (*copy)(void *to, const void *from, size_t bytes, int direction);
    int (*synchronize)(void);
} check_gpu;

enum { CHECK_ANY_DIRECTION = 4 };

/* Loads a runtime that finds a device, and selects one by the rank's place on its host. */
check_gpu check_find_gpu(int local_rank);

#endif

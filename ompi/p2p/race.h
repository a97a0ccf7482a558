/* The fastest copy method ("way") for a very large message depends on the CPU, on how far apart the
 * cores are, and on what the program does with its buffers. So a receiver times each way for each
 * kind of message, and keeps to the fastest. Private to ompi/p2p. */
#ifndef OMPI_P2P_RACE_H
#define OMPI_P2P_RACE_H

#include "opal/util/base.h"

typedef enum ompi_way {
    OMPI_BY_SINGLE_COPY,
    OMPI_BY_RING_PAST_CACHES,
    OMPI_BY_RING,
    OMPI_WAYS
} ompi_way;

enum { OMPI_BEYOND_CACHES = 32 * OPAL_MIB }; /* a message this large evicts its own start */

/* Messages overlap, so a cost is the elapsed time divided by all the bytes received in that
 * time. */
typedef struct ompi_race_clock {
    int64_t nanoseconds;
    uint64_t bytes;
} ompi_race_clock;

/* A message being timed. Its kind is its size's power of two and whether the receiver is
 * sending. */
typedef struct ompi_runner {
    const void *name;
    int64_t bytes;
    bool sending; /* it matters only at the start */
} ompi_runner;

/* There is one record for each sender. It starts as NULL, and the caller frees it. */
typedef struct ompi_races ompi_races;

ompi_way ompi_race_start(ompi_races **races, ompi_runner runner, ompi_race_clock now);

/* Does nothing unless the runner is the latest of its kind to have started. */
void ompi_race_finish(ompi_races *races, ompi_runner runner, ompi_race_clock now);

#endif

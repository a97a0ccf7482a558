/* Whether a very long message is faster in a single copy or through the ring depends on the CPU, on
 * how far apart the cores are, and on what the program does with its buffers. So a receiver times
 * both ways for each kind of message, and keeps to the faster. Private to ompi/p2p. */
#ifndef OMPI_RACE_H
#define OMPI_RACE_H

#include "opal/base.h"

typedef enum ompi_way { OMPI_BY_SINGLE_COPY, OMPI_BY_RING, OMPI_WAYS } ompi_way;

/* Messages overlap, so a cost is time over all the bytes that have come in that time. */
typedef struct ompi_race_clock {
    int64_t nanoseconds;
    uint64_t bytes;
} ompi_race_clock;

typedef struct ompi_race {
    int64_t turns;
    int64_t ring_from, ring_until; /* the turns of its first trial */
    int64_t costs[OMPI_WAYS];      /* 0 until timed */

    /* The latest message. */
    ompi_way way;
    ompi_race_clock start;
    const void *runner; /* until it has arrived */
    int64_t own_cost;   /* once it has */
} ompi_race;

/* Messages are of a kind if they are within a doubling, and the receiver is sending too or is not.
 * `*races` starts as NULL, and the caller frees it. */
ompi_race *ompi_race_for(ompi_race **races, int64_t bytes, bool sending);

/* `runner` names the message. A finish does nothing unless that is the latest to have started. */
ompi_way ompi_race_start(ompi_race *race, const void *runner, ompi_race_clock now);
void ompi_race_finish(ompi_race *race, const void *runner, ompi_race_clock now);

#endif

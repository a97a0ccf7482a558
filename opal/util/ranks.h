/* A sequence of distinct ranks. A regular one is stored as a few strided runs, whatever its length,
 * and any other as 4 bytes for each rank. A zeroed sequence is empty.
 *
 * Equal sequences are stored alike, however they were put together. */
#ifndef OPAL_UTIL_RANKS_H
#define OPAL_UTIL_RANKS_H

#include "opal/util/base.h"

/* The numbers first, first + stride, and so on. The stride is never 0. */
typedef struct opal_run {
    int first, stride, count;
} opal_run;

enum { OPAL_MAX_RUNS = 8 };

typedef struct opal_ranks {
    int size;
    int run_count; /* 0 if there is a list */
    opal_run runs[OPAL_MAX_RUNS];
    int *list;
    size_t capacity;
    int *index; /* a hash table of positions in `list`, made on first need */
} opal_ranks;

static inline int opal_run_last(opal_run run)
{
    return run.first + (run.count - 1) * run.stride;
}

/* The same numbers in ascending order. */
opal_run opal_run_ascending(opal_run run);

/* Whether an unchecked run is not empty, and all its numbers are in [0, limit). */
bool opal_run_is_within(opal_run run, int limit);

void opal_ranks_append(opal_ranks *ranks, opal_run run);
void opal_ranks_clear(opal_ranks *ranks);

/* The rank at a position, in constant time. It writes nothing. */
OPAL_API int opal_ranks_at(const opal_ranks *ranks, int position) __attribute__((pure));

/* The position of a rank, or -1. Takes constant time, after the first call on a list. */
int opal_ranks_find(opal_ranks *ranks, int rank);

/* Takes at least one position off the front of `positions`, and as many as have ranks that are
 * known to form a run. Returns that run. */
opal_run opal_ranks_take(const opal_ranks *ranks, opal_run *positions);

/* For two sequences with no list: stores the positions in `ranks` of those that are in `other` too,
 * in no particular order, and returns the number of runs. */
int opal_ranks_common(const opal_ranks *ranks, const opal_ranks *other,
                      opal_run positions[OPAL_MAX_RUNS * OPAL_MAX_RUNS]);

bool opal_ranks_equal(const opal_ranks *a, const opal_ranks *b);
uint64_t opal_ranks_hash(uint64_t seed, const opal_ranks *ranks);

/* A sequence as bytes, which are aligned to 4 and whose number is a multiple of 8. */
size_t opal_ranks_packed_bytes(const opal_ranks *ranks);
void opal_ranks_pack(const opal_ranks *ranks, void *into);

/* Fills an empty sequence from the start of these unchecked bytes, and returns how many it used.
 * Returns 0, and leaves it empty, unless they hold from 1 to `limit` ranks, all below `limit`. */
size_t opal_ranks_unpack(opal_ranks *ranks, const void *bytes, size_t available, int limit);

#endif

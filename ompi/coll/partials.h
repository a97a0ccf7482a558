/* Lists of partial results, by which a short reduction follows the hierarchy and still associates
 * as the canonical tree does (hierarchy.h). Private to ompi/coll.
 *
 * A list stands for some ranks, and has a value for each largest subtree that they fill. Merging
 * two lists combines the subtrees that become siblings. That is commutative and associative, so any
 * algorithm may reduce lists, and the last list has the canonical result. Consecutive ranks need
 * a logarithmic number of values, and scattered ranks one each. */
#ifndef OMPI_COLL_PARTIALS_H
#define OMPI_COLL_PARTIALS_H

#include <string.h>

#include "ompi/coll/schedule.h"

typedef struct coll_partials coll_partials;

/* The most values in a list of a range of ranks, and in one of any stage of the hierarchy. */
int coll_partials_in_range(int size);
int coll_partials_in_hierarchy(const opal_hostmap *hosts);

/* The size of a list of so many values of so many bytes. */
int64_t coll_partials_bytes(int values, int64_t bytes);

/* Returns our operand as a list with room for so many values. Until coll_partials_end(), messages
 * and combines are of such lists. */
coll_data coll_partials_begin(coll_schedule *schedule, coll_data in, int values);

/* Combines the values of a list into `out`, from left to right, unless `out` has no type. */
void coll_partials_end(coll_schedule *schedule, coll_data out, coll_data list);

/* For the steps. A list starts with its length in bytes. Merging returns false if one is malformed,
 * as when the ranks gave different counts. It may give up the lock. */
static inline int64_t coll_partials_length(const void *list)
{
    uint32_t length;
    memcpy(&length, list, sizeof length);
    return length;
}

void coll_partials_clear(void *list);
bool coll_partials_merge(coll_partials *partials, void *out, const void *left, const void *right);

#endif

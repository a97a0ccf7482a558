/* Short inputs of a nonblocking or persistent collective. Private to ompi/coll.
 *
 * Other MPIs mostly read these before the call returns, and programs count on it: they pass the
 * address of a temporary. So a schedule begins by copying them, each time that it starts. Call
 * these before adding any message. In the blocking form they return their argument. */
#ifndef OMPI_COLL_INPUT_H
#define OMPI_COLL_INPUT_H

#include "ompi/coll/schedule.h"

enum { COLL_SHORT_INPUT = 16 * OPAL_KIB }; /* the most bytes of a block that is copied */

static inline bool coll_copies_input(const coll_schedule *schedule, int64_t bytes)
{
    return schedule->form.request && bytes > 0 && bytes <= COLL_SHORT_INPUT;
}

/* What to read in place of `data`: its packed copy, or itself. */
coll_data coll_input(coll_schedule *schedule, coll_data data);

/* The destinations of a buffer's blocks. A block that is not sent need not exist, and is not
 * read. */
typedef struct coll_targets {
    int count;
    const int *ranks; /* of which some may be MPI_PROC_NULL; or NULL for every rank */
    int in_place;     /* the block that stays where it is, or COLL_NO_BLOCK */
} coll_targets;

enum { COLL_NO_BLOCK = -1 };

/* The same for each block that is sent. Returns `blocks`, or else `copies`, which it fills. */
const coll_blocks *coll_input_blocks(coll_schedule *schedule, const coll_blocks *blocks,
                                     coll_targets targets, coll_blocks *copies);

/* A copy of the description of `count` blocks, for steps that are planned after the call. It lasts
 * as long as the schedule, and holds the types. */
coll_blocks coll_keep_blocks(coll_schedule *schedule, const coll_blocks *blocks, int count);

#endif

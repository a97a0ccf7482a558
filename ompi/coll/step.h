/* How schedules advance, whatever their form. Private to ompi/coll; callers hold the lock. */
#ifndef OMPI_COLL_STEP_H
#define OMPI_COLL_STEP_H

#include "ompi/coll/schedule.h"

/* Runs steps without waiting, and returns whether the schedule is complete. If it sets `woken`, it
 * must be called again at once. Otherwise, in a nonblocking schedule, coll_wake() will follow or
 * `needs_program` is set. It may give up the lock, for the user's operator and for long copies. */
bool coll_advance(coll_schedule *schedule);

/* Records an error of the whole schedule. Unless the run can go on after it, no more steps start,
 * and pending ones are cancelled. */
OPAL_COLD void coll_note_error(coll_schedule *schedule, int error);

/* After these errors the run goes on, as the other ranks are waiting for it. */
static inline bool coll_has_given_up(const coll_schedule *schedule)
{
    int error = schedule->whole->error;
    return error && error != MPI_ERR_TRUNCATE && error != OMPI_ERR_DEVICE;
}

#endif

/* Keeps the schedules of short blocking calls, for when they are made again with the same
 * arguments, as an iterative solver's are. Planning takes as long as such a call's messages.
 * Private to ompi/coll. */
#ifndef OMPI_COLL_REUSE_H
#define OMPI_COLL_REUSE_H

#include "ompi/coll/schedule.h"

/* All that a plan depends on. `data` is the input, if there is one. */
typedef struct coll_arguments {
    ompi_comm *comm;
    coll_kind kind;
    int root; /* in a scan, whether it is exclusive */
    coll_data data;
    void *recvbuf;
    ompi_op *op;
} coll_arguments;

/* Like coll_begin(), but returns true if the schedule has been planned already. */
bool coll_begin_again(coll_room *room, const coll_arguments *call, ompi_form form,
                      coll_schedule **schedule);

/* For run.c, in place of coll_discard(), if `kept` is set. */
void coll_keep(coll_schedule *schedule);

/* Drops a communicator's schedules, or with NULL all. */
void coll_drop_kept(const ompi_comm *comm);

#endif

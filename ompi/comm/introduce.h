/* What the members of a new communicator must learn of each other. Callers hold the lock.
 *
 * Ranks of one job look each other's endpoint addresses up at first use. All that they need to be
 * told is who has reopened its transports, as that makes what the launcher holds stale. */
#ifndef OMPI_COMM_INTRODUCE_H
#define OMPI_COMM_INTRODUCE_H

#include "ompi/core/group.h"

/* So many consecutive members have this generation of endpoint address. */
typedef struct ompi_generation_run {
    uint32_t count, generation;
} ompi_generation_run;

typedef struct ompi_generations {
    ompi_generation_run *runs; /* ended with free() */
    size_t count, capacity;
} ompi_generations;

void ompi_generations_append(ompi_generations *list, ompi_generation_run run);

/* The generations that we know for a group within our job. */
ompi_generations ompi_generations_of(const ompi_group *group);

/* Whether any is beyond the first. */
bool ompi_generations_have_reopened(const ompi_generation_run *runs, size_t count);

/* Records these unchecked generations of a group's members. Returns false if they do not fit it. */
bool ompi_generations_note(const ompi_group *group, const ompi_generation_run *runs, size_t count);

/* Prepares for messages between the members of our group and those of `theirs`, which may be the
 * same. If `reopened`, no member of either may leave MPI until all have returned from this. */
void ompi_introduce(const ompi_group *ours, const ompi_group *theirs, bool reopened);

/* Starts a heartbeat with one member on another host, so that the group's hosts watch each other in
 * a ring. May run progress. */
void ompi_watch_next_host(const ompi_group *group);

#endif

/* Groups: ordered sets of processes that never change once made. Callers hold the lock. */
#ifndef OMPI_CORE_GROUP_H
#define OMPI_CORE_GROUP_H

#include "ompi/core/object.h"
#include "opal/peer/peer.h"
#include "opal/util/map.h"

struct ompi_group {
    ompi_object object;
    int size;
    int rank;                 /* ours, or MPI_UNDEFINED */
    bool spans_jobs;          /* its members are not all of one job */
    opal_peer **peers;        /* references */
    ompi_session *session;    /* a reference, or NULL for MPI_GROUP_EMPTY */
    int64_t communicators;    /* how many of its references belong to communicators */
    opal_map places;          /* from a peer to its place in `peers`, filled on first need */
    struct coll_hosts *hosts; /* for ompi/coll, made on first need and ended with free() */
};

/* Copies the array and retains the peers. With no peers, it is MPI_GROUP_EMPTY. */
ompi_group *ompi_group_new(ompi_session *session, opal_peer *const *peers, int size);

/* The whole job, and this process alone. */
ompi_group *ompi_group_of_job(ompi_session *session);
ompi_group *ompi_group_of_self(ompi_session *session);

/* The members of `group` that have these ranks, which are valid and distinct. A new reference. */
ompi_group *ompi_group_select(ompi_group *group, const int *ranks, int count);

/* A process's rank, or MPI_UNDEFINED. Takes constant time after the first call. */
int ompi_group_find(ompi_group *group, const opal_peer *peer);

/* How many members of `group` are in `other` too. */
int ompi_group_overlap(const ompi_group *group, ompi_group *other);

/* A hash of the members' names in order, the same in every process. */
uint64_t ompi_group_hash(uint64_t seed, const ompi_group *group);

#endif

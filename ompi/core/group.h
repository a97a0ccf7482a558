/* Groups: ordered sets of processes that never change once made. Callers hold the lock.
 *
 * A group within our job holds only its members' ranks in the job, as a few strided runs if it is
 * regular, and their peers are made at first use. A group with a process of another job holds a
 * reference to the peer of every member. */
#ifndef OMPI_CORE_GROUP_H
#define OMPI_CORE_GROUP_H

#include "ompi/core/object.h"
#include "opal/peer/peer.h"
#include "opal/util/hostmap.h"
#include "opal/util/map.h"

/* The peer of a rank below `count` is at first[rank * stride], or NULL is until its first use. That
 * covers all the ranks of most groups. */
typedef struct ompi_peer_slots {
    opal_peer *const *first;
    int stride, count;
} ompi_peer_slots;

struct ompi_group {
    ompi_object object;
    int size;
    int rank;                         /* ours, or MPI_UNDEFINED */
    bool spans_jobs;                  /* its members are not all of one job */
    ompi_session *session;            /* a reference, or NULL for MPI_GROUP_EMPTY */
    int64_t communicators;            /* how many of its references belong to communicators */
    struct coll_hierarchy *hierarchy; /* for ompi/coll, made on first need */

    /* Use the functions below for the rest. */
    ompi_peer_slots slots;
    opal_ranks job_ranks; /* if all members are of our job */
    opal_peer **members;  /* otherwise */
    opal_map places;      /* from a peer to its place in `members`, filled on first need */
    opal_hostmap *hostmap;
};

/* Whether all the members are of our job. */
static inline bool ompi_group_in_job(const ompi_group *group)
{
    return !group->members;
}

/* A member's peer, or NULL if it has never been used, in which case it has not failed. It takes a
 * few loads and writes nothing. */
static inline opal_peer *ompi_group_peer_if_used(const ompi_group *group, int rank)
{
    if (OPAL_LIKELY(rank < group->slots.count))
        return group->slots.first[(ptrdiff_t)rank * group->slots.stride];
    return opal_job_peers[opal_ranks_at(&group->job_ranks, rank)];
}

OPAL_COLD opal_peer *ompi_group_make_peer(const ompi_group *group, int rank);

/* A member's peer, made if need be, which stays valid as long as the group. A loop over a group
 * that may be large should not call it. */
static inline opal_peer *ompi_group_peer(const ompi_group *group, int rank)
{
    opal_peer *peer = ompi_group_peer_if_used(group, rank);
    return OPAL_LIKELY(peer) ? peer : ompi_group_make_peer(group, rank);
}

/* These two make no peer. */
opal_name ompi_group_name(const ompi_group *group, int rank);

static inline bool ompi_group_has_failed(const ompi_group *group, int rank)
{
    const opal_peer *peer = ompi_group_peer_if_used(group, rank);
    return peer && peer->failed;
}

/* Makes every member's peer, and runs progress until all have been looked up. The look-ups overlap.
 * It is for a caller that is about to read all their endpoint addresses. */
void ompi_group_await_endpoints(const ompi_group *group);

/* Which members of a group that is not empty share a host. It is the same in every member, and
 * valid as long as the group. It sends nothing and never runs progress.
 *
 * Within our job it follows the launcher's map and makes no peer. The first call costs nothing for
 * the whole job, a step for each host of a regular group, and one for each member of any other. If
 * the launcher gives no map, each rank counts as a host. Ranks that the launcher puts on one host
 * may still be unable to share memory, as in separate containers. With processes of other jobs, the
 * first call reads every member's endpoint address. */
const opal_hostmap *ompi_group_hostmap(ompi_group *group);

/* The group of these peers, of which it keeps what it needs. With none, it is MPI_GROUP_EMPTY. */
ompi_group *ompi_group_new(ompi_session *session, opal_peer *const *peers, int size);

/* The group of these ranks of our job. It takes the sequence over, and leaves it empty. */
ompi_group *ompi_group_of_ranks(ompi_session *session, opal_ranks *job_ranks);

/* The whole job, and this process alone. */
ompi_group *ompi_group_of_job(ompi_session *session);
ompi_group *ompi_group_of_self(ompi_session *session);

/* The members of `group` that have these ranks, which are valid and distinct. A new reference. */
ompi_group *ompi_group_select_ranks(ompi_group *group, const opal_ranks *ranks);

/* The members of two groups that have none in common, one group after the other. */
ompi_group *ompi_group_concatenate(const ompi_group *first, const ompi_group *second);

/* A process's rank, or MPI_UNDEFINED. These take constant time after the first call. */
int ompi_group_find(ompi_group *group, const opal_peer *peer);
int ompi_group_translate(const ompi_group *from, int rank, ompi_group *to);

/* How many members of `group` are in `other` too. */
int ompi_group_overlap(ompi_group *group, ompi_group *other);

/* A hash of the members' names in order, the same in every process. */
uint64_t ompi_group_hash(uint64_t seed, const ompi_group *group);

#endif

/* Which members of a communicator have failed. Callers hold the lock. */
#ifndef OMPI_CORE_FAILURE_H
#define OMPI_CORE_FAILURE_H

#include "ompi/core/comm.h"

/* Whether a process that a receive could name has failed, and the user has yet to acknowledge it.
 */
bool ompi_ft_unacknowledged(ompi_comm *comm);

/* MPIX_ERR_REVOKED, MPIX_ERR_PROC_FAILED if a member failed at least `patience` ns ago, or
 * MPI_SUCCESS. */
OPAL_COLD int ompi_ft_diagnose(ompi_comm *comm, int64_t patience);

/* Returns MPIX_ERR_REVOKED, with the reason why a window or a file has been given up. */
OPAL_COLD int ompi_ft_given_up(void);

/* The error with which a collective must refuse to start, or MPI_SUCCESS. */
static inline int ompi_ft_check(ompi_comm *comm)
{
    return OPAL_UNLIKELY(opal_peer_failures || comm->revoked) ? ompi_ft_diagnose(comm, 0) : 0;
}

/* A member may have done its part of a collective before it died, so the others get this many ns to
 * finish. No event marks the end of that time, so waits limit their sleep with ompi_ft_nap(). */
enum { OMPI_FT_PATIENCE = 50 * 1000 * 1000 };

/* The error with which a collective must stop waiting, or MPI_SUCCESS. */
static inline int ompi_ft_interruption(ompi_comm *comm)
{
    if (OPAL_LIKELY(!opal_peer_failures && !comm->revoked))
        return MPI_SUCCESS;
    return ompi_ft_diagnose(comm, OMPI_FT_PATIENCE);
}

/* The longest that a collective may sleep, as a value for opal_waiter's `nap`. */
static inline int64_t ompi_ft_nap(void)
{
    return opal_peer_failures ? OMPI_FT_PATIENCE / 2 : 0;
}

/* The rest is for ompi/ft. */

/* What a member has told us about its calls of ompi_ft_barrier(). */
typedef struct ft_arrival {
    uint32_t barriers; /* how many it has entered */
    bool asks;         /* it waits to hear that we have entered as many */
} ft_arrival;

typedef struct ompi_ft_state {
    opal_peer **failed; /* members of either group, in the order in which we noticed them */
    int failed_count;
    int acknowledged;      /* how many of them, from the first, the user has acknowledged */
    int failures_seen;     /* opal_peer_failures, when the list was last brought up to date */
    int64_t first_noticed; /* when the first of them was noticed */
    uint32_t agreements;   /* how many have been called */
    bool spreading;        /* it is revoked, and is not the private half of an intercommunicator */
    uint32_t barriers;     /* how many times we have entered ompi_ft_barrier() */
    ft_arrival *arrivals;  /* by member; NULL until such a barrier has failed in one of them */

    /* In the private communicator of a window or a file; see ompi_ft_bind(). */
    uint64_t parent; /* the context of the user's communicator, or 0 */
    bool parent_revoked, given_up;
    int accesses;                     /* how many are under way */
    void (*on_give_up)(void *object); /* optional */
    void *object;
} ft_state;

/* A communicator's state, made if need be, and up to date. */
ft_state *ft_state_of(ompi_comm *comm);

/* The members of both groups, numbered in the same way in every process. */
int ft_member_count(const ompi_comm *comm);
opal_peer *ft_member(const ompi_comm *comm, int index); /* makes the peer if need be */
opal_peer *ft_member_if_used(const ompi_comm *comm, int index);
bool ft_member_has_failed(const ompi_comm *comm, int index);

/* A process's number among the members, or -1. */
int ft_member_index(const ompi_comm *comm, const opal_peer *peer);

/* The number of rank 0 of a group of the communicator. */
int ft_first_member(const ompi_comm *comm, const ompi_group *group);

static inline int ft_own_member(const ompi_comm *comm)
{
    return ft_first_member(comm, comm->group) + comm->rank;
}

#endif

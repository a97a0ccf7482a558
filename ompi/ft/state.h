/* What the parts of ompi/ft share. */
#ifndef OMPI_FT_STATE_H
#define OMPI_FT_STATE_H

#include "generated/ft.h"
#include "ompi/error/error.h"
#include "ompi/ft/ft.h"
#include "ompi/p2p/packet.h"

/* What a member has told us about its calls of ompi_ft_barrier(). */
typedef struct ft_arrival {
    uint32_t barriers; /* how many it has entered */
    bool asks;         /* it waits to hear that we have entered as many */
} ft_arrival;

typedef struct ompi_ft_state {
    opal_peer **failed; /* members of either group, in the order in which we noticed them */
    int failed_count;
    int acknowledged;      /* the first so many of them */
    int failures_seen;     /* opal_peer_failures, when the list was last brought up to date */
    int64_t first_noticed; /* the time */
    uint32_t agreements;   /* how many have been called */
    bool spreading;        /* it is revoked, and is not the private half of an intercommunicator */
    uint32_t barriers;     /* how many times we have entered ompi_ft_barrier() */
    ft_arrival *arrivals;  /* by member; NULL until such a barrier has failed in one of them */
} ft_state;

/* A communicator's state, made if need be, and up to date. */
ft_state *ft_state_of(ompi_comm *comm);

/* The members of both groups, numbered alike in all of them. */
int ft_member_count(const ompi_comm *comm);
opal_peer *ft_member(const ompi_comm *comm, int index);

/* A process's number among the members, or -1. */
int ft_member_index(const ompi_comm *comm, const opal_peer *peer);

/* The number of rank 0 of a group of the communicator. */
int ft_first_member(const ompi_comm *comm, const ompi_group *group);

static inline int ft_own_member(const ompi_comm *comm)
{
    return ft_first_member(comm, comm->group) + comm->rank;
}

typedef enum ft_subject {
    FT_REVOKE,
    FT_BALLOT,
    FT_PROPOSAL,
    FT_COMMIT,
    FT_ASK_ARRIVAL,
    FT_ARRIVED
} ft_subject;

typedef struct ft_header {
    uint8_t type; /* OMPI_PACKET_FT */
    uint8_t subject;
    uint16_t unused;
    uint32_t number; /* of the agreement or the barrier on the communicator */
    uint64_t context;
} ft_header;

/* Each protocol's part in a packet, which may be malformed, and in a failure. */
void ft_revoke_receive(const ft_header *header);
void ft_revoke_on_failure(void);
bool ft_agreement_receive(opal_peer *from, const ft_header *header, size_t bytes);
void ft_agreement_on_failure(void);
bool ft_barrier_receive(opal_peer *from, const ft_header *header);

#endif

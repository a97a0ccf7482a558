/* The communicator object and its context id. Nothing here communicates. Callers hold the lock. */
#ifndef OMPI_CORE_COMM_H
#define OMPI_CORE_COMM_H

#include "ompi/core/group.h"

/* Offsets added to a communicator's context id. Messages at different offsets never match. */
typedef enum ompi_context_offset {
    OMPI_CONTEXT_POINT,       /* the user's point-to-point messages */
    OMPI_CONTEXT_COLLECTIVE,  /* tagged with the number of the collective */
    OMPI_CONTEXT_SETUP,       /* making communicators, with the user's tag */
    OMPI_CONTEXT_PARTITIONED, /* the notices that pair partitioned requests */
    OMPI_CONTEXT_RECOVERY,    /* still works after a revoke */
    OMPI_CONTEXT_LEADERS,     /* between the leaders in MPI_Intercomm_create, with the user's tag */
    OMPI_CONTEXT_PARTS,       /* the partitions themselves, with tags of our own */
    OMPI_CONTEXT_INTERNAL,    /* in collective calls, with the tags below */
    OMPI_CONTEXT_OFFSETS = 8
} ompi_context_offset;

enum { OMPI_TAG_CHECK, OMPI_TAG_SPLIT };

struct ompi_comm {
    ompi_object object;
    uint64_t
        context; /* a multiple of OMPI_CONTEXT_OFFSETS, the same in all members, of both groups */
    int rank, size;        /* in `group` */
    int peer_count;        /* the size of ompi_comm_targets() */
    ompi_peer_slots slots; /* a copy of its slots, which saves a send a load */
    ompi_group *group;
    ompi_group *remote;    /* NULL in an intracommunicator */
    ompi_comm *local;      /* in an intercommunicator, a private intracommunicator over `group` */
    ompi_session *session; /* a reference */
    bool revoked;
    uint32_t collectives;            /* for ompi/coll: the collectives that have had a request */
    uint32_t blocking_calls;         /* and the blocking ones, up to coll_shared_after */
    struct ompi_queues *queues;      /* for ompi/p2p, made on first need */
    struct ompi_coll_state *coll;    /* for ompi/coll, made on first need */
    struct ompi_coll_device *device; /* likewise */
    struct ompi_ft_state *ft;        /* for ompi/ft, made on first need */
    struct ompi_topology *topology;
    struct ompi_stream *stream; /* see ompi/comm/stream.h; mostly NULL */
    struct ompi_buffer *buffer; /* see ompi/p2p/p2p.h */
    uint64_t children;          /* how many calls have derived a context from this one */
    ompi_info *hints;           /* NULL until one is set */
    char *name;                 /* likewise */
    opal_list link;             /* in the list of live communicators */
};

/* The group to which the rank in a send or receive refers. */
static inline ompi_group *ompi_comm_targets(const ompi_comm *comm)
{
    return comm->remote ? comm->remote : comm->group;
}

/* ompi_group_peer_if_used() and ompi_group_peer() for that group. */
static inline opal_peer *ompi_comm_peer_if_used(const ompi_comm *comm, int rank)
{
    if (OPAL_LIKELY(rank < comm->slots.count))
        return comm->slots.first[(ptrdiff_t)rank * comm->slots.stride];
    return opal_job_peers[opal_ranks_at(&ompi_comm_targets(comm)->job_ranks, rank)];
}

static inline opal_peer *ompi_comm_peer(const ompi_comm *comm, int rank)
{
    opal_peer *peer = ompi_comm_peer_if_used(comm, rank);
    return OPAL_LIKELY(peer) ? peer : ompi_group_make_peer(ompi_comm_targets(comm), rank);
}

/* A communicator with a handle for the user. It retains the session and the groups (`remote` may be
 * NULL), and inherits the error handler of `parent` unless that is NULL. Sends nothing. The context
 * comes from one of the two functions below; if it is in use, the job ends with a message. */
ompi_comm *ompi_comm_new(ompi_session *session, ompi_group *group, ompi_group *remote,
                         uint64_t context, const ompi_comm *parent);

/* The same for an intracommunicator of the group's session that only the library uses. */
ompi_comm *ompi_comm_new_private(ompi_group *group, uint64_t context, const ompi_comm *parent);

/* A context for a call that every member of the parent makes, in the order of the collectives.
 * Members that give the same colour get the same context. */
uint64_t ompi_context_derive(ompi_comm *parent, uint64_t colour);

/* A context for a leader to hand out. It is never 0. */
uint64_t ompi_context_random(void);

/* A child over `group` (and `remote`) with a derived context, or NULL if `group` is NULL or does
 * not hold this process. Every member of the parent calls it; it sends nothing. */
ompi_comm *ompi_comm_child(ompi_comm *parent, ompi_group *group, ompi_group *remote,
                           uint64_t colour);

/* Returns an error for an intercommunicator. `name` is the argument's name, for the message. */
int ompi_comm_check_intra(const ompi_comm *comm, const char *name);

/* Takes away the user's handle and its reference. */
void ompi_comm_withdraw(ompi_comm *comm);

/* Calls `visit` for each live communicator, private ones too. It may release any, and wait. */
void ompi_comm_visit(void (*visit)(ompi_comm *comm, void *state), void *state);

/* A duplicate for the library's own use, with no attributes, topology or hints. Every member calls
 * it, in the order of the collectives; it sends nothing. End it with ompi_release(). */
ompi_comm *ompi_comm_private(ompi_comm *comm);

/* The live communicator with this context, or NULL. */
ompi_comm *ompi_comm_with_context(uint64_t context);

/* Makes MPI_COMM_WORLD and MPI_COMM_SELF, in MPI_Init. */
void ompi_comm_open_world(ompi_session *session);

#endif

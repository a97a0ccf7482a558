/* Blocks of memory that the members of a communicator on one host share. Callers hold the lock.
 *
 * Small blocks are cut one after the other from a segment that the communicator keeps. All members
 * ask in the same order, so that takes no message and no system call until the segment is used up.
 * No block is used twice, and a segment ends with its last block. */
#ifndef OMPI_RMA_SHARE_H
#define OMPI_RMA_SHARE_H

#include "ompi/core/comm.h"

/* The members of an intracommunicator that are on our host. It is valid as long as the group. */
typedef struct ompi_host {
    const opal_hostmap *map; /* NULL if they all are */
    int index;               /* of the host, in the map */
    int rank, size;          /* our local rank, and how many there are */
    int most;                /* on any host */
} ompi_host;

/* May run progress, the first time. */
ompi_host ompi_host_of(ompi_comm *comm);

/* A member's local rank, or -1 if it is on another host. */
static inline int ompi_host_local_rank(const ompi_host *host, int rank)
{
    if (!host->map)
        return rank;
    bool here = opal_hostmap_host(host->map, rank) == host->index;
    return here ? opal_hostmap_local_rank(host->map, rank) : -1;
}

static inline int ompi_host_member(const ompi_host *host, int local_rank)
{
    return host->map ? opal_hostmap_rank(host->map, host->index, local_rank) : local_rank;
}

/* Asks the endpoint addresses, and not the launcher's map. May run progress. */
bool ompi_all_on_host(const ompi_comm *comm);

/* Whether our packets to the host's other members go through memory. Only then do they use each
 * other's memory unasked. May run progress. */
bool ompi_host_shares_memory(const ompi_comm *comm, const ompi_host *host);

typedef struct ompi_shared_block {
    char *start; /* NULL: there is none */
    struct ompi_shared_segment *segment;
} ompi_shared_block;

/* Collective. Gives each host a block of zeroed memory, which starts on a cache line. `bytes` is
 * the same within a host, and `most_bytes` is an upper bound that is the same everywhere. If any
 * host cannot have one, none gets one, and that is no error. Without the shm transport, a new
 * segment is made only if all insist. */
int ompi_share_block(ompi_comm *comm, size_t bytes, size_t most_bytes, bool insist,
                     ompi_shared_block *block);

/* Moves a block to an address with an alignment beyond a page's. It must have a segment of its own,
 * which a `most_bytes` of SIZE_MAX ensures. */
bool ompi_align_block(ompi_shared_block *block, size_t alignment);

/* Local. Does nothing if there is no block. */
void ompi_release_block(ompi_shared_block *block);

/* Called when a communicator is destroyed. */
void ompi_share_forget(ompi_comm *comm);

#endif

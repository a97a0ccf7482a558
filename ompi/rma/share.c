/* Maps segments into the members of a communicator on each host, and cuts blocks from them. */
#include "ompi/rma/share.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ompi/coll/coll.h"
#include "ompi/core/failure.h"
#include "ompi/datatype/datatype.h"
#include "ompi/op/op.h"
#include "opal/framework/shmem.h"
#include "opal/util/map.h"

enum {
    SMALLEST_SEGMENT = 256 * OPAL_KIB,
    BYTES_PER_RANK = 32 * OPAL_KIB,
    FEWEST_BLOCKS = 4,                     /* in a segment; a larger block gets its own */
    BLOCK_ALIGNMENT = 2 * OPAL_CACHE_LINE, /* processors fetch lines in pairs */
};

typedef struct ompi_shared_segment {
    opal_segment mapping;
    int references;
} shared_segment;

/* What a communicator keeps. */
typedef struct arena {
    ompi_host host;
    shared_segment *segment; /* a reference, or NULL */
    size_t used;
    uint64_t segments_made;
    bool refused; /* a segment for small blocks could not be had */
} arena;

static opal_map arenas; /* by context */

static bool is_on_host(const ompi_comm *comm, int rank)
{
    opal_peer *peer = ompi_comm_peer(comm, rank);
    return opal_peer_await_endpoint(peer) && opal_peer_on_host(peer);
}

bool ompi_all_on_host(const ompi_comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (!is_on_host(comm, rank))
            return false;
    return true;
}

bool ompi_host_shares_memory(const ompi_comm *comm, const ompi_host *host)
{
    if (host->size == 1)
        return true;
    opal_peer *peer = ompi_comm_peer(comm, ompi_host_member(host, host->rank == 0 ? 1 : 0));
    return opal_peer_await_endpoint(peer) && opal_peer_shares_memory(peer);
}

static ompi_host survey(ompi_comm *comm)
{
    const opal_hostmap *map = ompi_group_hostmap(comm->group);
    /* A launcher that gives no map makes each rank seem to have a host of its own. */
    if (map->count == 1 || (map->most == 1 && ompi_all_on_host(comm)))
        return (ompi_host){.rank = comm->rank, .size = comm->size, .most = comm->size};
    int index = opal_hostmap_host(map, comm->rank);
    return (ompi_host){.map = map,
                       .index = index,
                       .rank = opal_hostmap_local_rank(map, comm->rank),
                       .size = opal_hostmap_local_size(map, index),
                       .most = map->most};
}

static arena *arena_of(ompi_comm *comm)
{
    arena *found = opal_map_get(&arenas, comm->context);
    if (!found) {
        found = opal_alloc(1, sizeof *found);
        found->host = survey(comm);
        opal_map_put(&arenas, comm->context, found);
    }
    return found;
}

ompi_host ompi_host_of(ompi_comm *comm)
{
    return arena_of(comm)->host;
}

static int all_agree(ompi_comm *comm, bool *yes)
{
    int all = *yes;
    int error = ompi_allreduce(MPI_IN_PLACE, &all, 1, ompi_type(MPI_INT), ompi_operator(MPI_MIN),
                               comm, OMPI_BLOCKING);
    *yes = !error && all;
    return error;
}

/* Returns whether all the host's members have been sent the descriptor. */
static bool create_and_send(const ompi_comm *comm, const ompi_host *host, uint64_t key,
                            size_t bytes, opal_segment *mapping)
{
    if (!opal_registry_acquire(OPAL_SHMEM).ok)
        return false;
    int fd = opal_segment_create(mapping, bytes);
    opal_registry_release(OPAL_SHMEM);
    if (fd < 0)
        return false;
    for (int local = 1; local < host->size; local++) /* so that the look-ups overlap */
        opal_peer_look_up(ompi_comm_peer(comm, ompi_host_member(host, local)), NULL);
    bool sent = true;
    for (int local = 1; sent && local < host->size; local++) {
        int rank = ompi_host_member(host, local);
        sent = is_on_host(comm, rank) &&
               opal_oob_send(&opal_peer_endpoint(ompi_comm_peer(comm, rank))->oob, key, &bytes,
                             sizeof bytes, fd) == 0;
    }
    close(fd);
    return sent;
}

static int receive_and_attach(ompi_comm *comm, uint64_t key, opal_segment *mapping)
{
    opal_oob_message *message;
    for (opal_waiter waiter = {0}; !(message = opal_oob_take(key)); opal_wait(&waiter)) {
        int error = ompi_ft_check(comm);
        if (error)
            return error;
    }
    if (message->fd >= 0)
        opal_segment_attach(mapping, message->fd);
    opal_oob_message_free(message);
    return MPI_SUCCESS;
}

/* Collective. Stores a segment on all hosts, or NULL on all. */
static int new_segment(ompi_comm *comm, arena *own, size_t bytes, bool insist,
                       shared_segment **result)
{
    uint64_t key = opal_mix(comm->context, own->segments_made++);
    bool leads = own->host.rank == 0;
    opal_segment mapping = {0};
    bool good = (insist || ompi_host_shares_memory(comm, &own->host)) &&
                (!leads || create_and_send(comm, &own->host, key, bytes, &mapping));
    int error = all_agree(comm, &good);
    if (good) {
        if (!leads)
            error = receive_and_attach(comm, key, &mapping);
        good = !error && mapping.start && mapping.bytes >= bytes;
        error = error ? error : all_agree(comm, &good);
    }
    *result = NULL;
    if (good) {
        *result = opal_alloc(1, sizeof **result);
        **result = (shared_segment){.mapping = mapping, .references = 1};
        return MPI_SUCCESS;
    }
    opal_oob_message *unwanted = opal_oob_take(key);
    if (unwanted)
        opal_oob_message_free(unwanted);
    opal_segment_detach(&mapping);
    return error;
}

static void release(shared_segment *segment)
{
    if (segment && --segment->references == 0) {
        opal_segment_detach(&segment->mapping);
        free(segment);
    }
}

int ompi_share_block(ompi_comm *comm, size_t bytes, size_t most_bytes, bool insist,
                     ompi_shared_block *block)
{
    OPAL_ASSERT(bytes <= most_bytes);
    arena *own = arena_of(comm);
    size_t segment_bytes = OPAL_MAX(SMALLEST_SEGMENT, (size_t)own->host.most * BYTES_PER_RANK);
    *block = (ompi_shared_block){0};
    if (most_bytes > segment_bytes / FEWEST_BLOCKS) {
        int error = new_segment(comm, own, bytes, insist, &block->segment);
        block->start = block->segment ? block->segment->mapping.start : NULL;
        return error;
    }
    most_bytes = (most_bytes / BLOCK_ALIGNMENT + 1) * BLOCK_ALIGNMENT;
    if ((insist || !own->refused) && (!own->segment || own->used + most_bytes > segment_bytes)) {
        release(own->segment);
        own->segment = NULL;
        own->used = 0;
        int error = new_segment(comm, own, segment_bytes, insist, &own->segment);
        if (error)
            return error;
        own->refused = !own->segment;
    }
    if (own->segment) {
        *block = (ompi_shared_block){(char *)own->segment->mapping.start + own->used, own->segment};
        own->segment->references++;
        own->used += most_bytes;
    }
    return MPI_SUCCESS;
}

bool ompi_align_block(ompi_shared_block *block, size_t alignment)
{
    if ((uintptr_t)block->start % alignment == 0)
        return true;
    opal_segment *mapping = &block->segment->mapping;
    OPAL_ASSERT(block->start == mapping->start && block->segment->references == 1);
    size_t page = sysconf(_SC_PAGESIZE), bytes = (mapping->bytes + page - 1) / page * page;
    char *room = mmap(NULL, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return false;
    size_t before = -(uintptr_t)room % alignment;
    void *moved =
        mremap(mapping->start, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, room + before);
    if (moved == MAP_FAILED) {
        munmap(room, bytes + alignment);
        return false;
    }
    munmap(room, before);
    munmap(room + before + bytes, alignment - before);
    block->start = mapping->start = moved;
    return true;
}

void ompi_release_block(ompi_shared_block *block)
{
    release(block->segment);
    *block = (ompi_shared_block){0};
}

void ompi_share_forget(ompi_comm *comm)
{
    arena *own = opal_map_get(&arenas, comm->context);
    if (!own)
        return;
    opal_map_remove(&arenas, comm->context);
    release(own->segment);
    free(own);
}

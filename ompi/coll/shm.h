/* The shared collective segment: shared memory through which a communicator that makes many
 * blocking collectives runs them without messages. Private to ompi/coll.
 *
 * The members go through numbered barrier phases. Each fills its own slot, enters the barrier, and
 * may then read any slot until it enters the next phase. Even and odd phases have separate slots,
 * so the next slot can be filled at once: all its readers have arrived at the current phase.
 *
 * Each phase runs progress at least once, or the other work of a member that always arrives last
 * would never advance. */
#ifndef OMPI_COLL_SHM_H
#define OMPI_COLL_SHM_H

#include "ompi/coll/reduction.h"
#include "opal/framework/shmem.h"
#include "opal/util/writer.h"

enum {
    COLL_SLOT_BYTES = 64 * OPAL_KIB,
    COLL_FLAT_RANKS = 8, /* up to this many poll each other's flags; more use a combining tree */
};

/* A member's arrival flag for a phase. A few bytes of data fit in the same cache line. */
typedef struct coll_flag {
    _Atomic uint32_t phase;
    uint32_t size; /* of the call, on which all must agree */
    char note[];
} coll_flag;

typedef struct ompi_coll_state {
    opal_segment segment;        /* not mapped until a try succeeds */
    uint32_t next_try, interval; /* in the communicator's count of blocking calls */

    ompi_comm *comm;
    coll_leaves leaves;
    uint32_t phase; /* the last one that we entered */
    size_t flag_bytes;
    opal_writer writer;

    /* In the segment. The index after the last rank holds the combining tree's result. */
    char *flags, *slots;
    opal_sleep_flag *sleeping;
    struct coll_group *groups;
} coll_shm;

/* Counts a call on a communicator that has no segment, and tries for one at growing intervals. */
coll_shm *coll_shm_seek(ompi_comm *comm);

/* The segment for a call, or NULL. All members get the same answer, unless a failure or a
 * revocation is about to end their calls. Every member must ask in the same calls. */
static inline coll_shm *coll_shm_for(ompi_comm *comm, ompi_form form)
{
    if (form.request)
        return NULL;
    return OPAL_LIKELY(comm->coll && comm->coll->segment.start) ? comm->coll : coll_shm_seek(comm);
}

static inline coll_flag *coll_flag_at(const coll_shm *shm, uint32_t phase, int rank)
{
    return (coll_flag *)(shm->flags + (2 * rank + phase % 2) * shm->flag_bytes);
}

/* Where a member keeps `bytes` of data for a phase: beside its flag if they fit, or in a slot. */
static inline char *coll_slot(const coll_shm *shm, uint32_t phase, int rank, size_t bytes)
{
    if (bytes <= shm->flag_bytes - sizeof(coll_flag))
        return coll_flag_at(shm, phase, rank)->note;
    /* Two members swap slots every second phase, so that each writes the cache lines that it has
     * just read and already has in its cache. */
    if (shm->comm->size == 2)
        rank ^= (int)(phase / 2 % 2);
    return shm->slots + (2 * rank + phase % 2) * (size_t)COLL_SLOT_BYTES;
}

/* In the combining tree, the last member to arrive in a group can merge the group's slots. A group
 * is `width` leaves from `first` on. It is made of smaller groups of `part` leaves, whose results
 * are in the slots of their first ranks, or if `part` is 0, of single ranks. Its own result goes to
 * the slot of `target`, which for the whole communicator is the communicator's size. */
typedef struct coll_merger {
    void (*merge)(struct coll_merger *self, int first, int width, int part, int target);
} coll_merger;

/* Enters the next barrier phase and waits for the others. All fail if their sizes differ. `merger`
 * may be NULL, and is not used for COLL_FLAT_RANKS or fewer. */
int coll_shm_phase(coll_shm *shm, int64_t size, coll_merger *merger);

/* The collectives, each after a test of whether it applies. Exchange is allgather and
 * all-to-all. */
bool coll_shm_reduces(coll_data data, const ompi_op *op);
int coll_shm_allreduce(coll_shm *shm, coll_data send, coll_data recv, const ompi_op *op);
bool coll_shm_exchanges(const coll_shm *shm, const coll_blocks *recv);
int coll_shm_exchange(coll_shm *shm, const coll_blocks *send, const coll_blocks *recv);

bool coll_each_member(const ompi_comm *comm, bool (*qualifies)(opal_peer *peer));

/* As ompi_coll_share_segment(), but there is no segment unless every member is willing. */
int coll_share_segment_if(ompi_comm *comm, bool willing, size_t bytes, opal_segment *segment);

#endif

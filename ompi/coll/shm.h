/* The board: shared memory on which the members of a busy communicator hold their blocking
 * collectives, without messages. Private to ompi/coll.
 *
 * The members go through numbered meetings. Each fills its own slot, meets, and may then read any
 * slot until it goes to the next meeting. Slots come in two sets that take turns, so the next one
 * can be filled at once: whoever was reading it has been seen at this meeting.
 *
 * Each meeting makes progress at least once, or the other work of a member that always comes last
 * would never advance. */
#ifndef OMPI_COLL_SHM_H
#define OMPI_COLL_SHM_H

#include "ompi/coll/reduction.h"
#include "opal/framework/shmem.h"
#include "opal/util/writer.h"

enum {
    COLL_SLOT_BYTES = 64 * OPAL_KIB,
    COLL_FLAT_RANKS = 8, /* up to this many watch each other; more arrive in groups */
};

/* A member's word at a meeting, with room for a few bytes that then travel in its cache line. */
typedef struct coll_flag {
    _Atomic uint32_t phase;
    uint32_t size; /* of the call, on which all must agree */
    char note[];
} coll_flag;

typedef struct ompi_coll_state {
    opal_segment segment;        /* not mapped: there is no board yet */
    uint32_t next_try, interval; /* in the communicator's count of blocking calls */

    ompi_comm *comm;
    coll_leaves leaves;
    uint32_t phase; /* the last one */
    size_t flag_bytes;
    opal_writer writer;

    /* In the segment. There are cells and slots for one more than the members: the outcome's. */
    char *flags, *slots;
    opal_sleep_flag *sleeping;
    struct coll_group *groups;
} coll_shm;

/* Counts a call on a communicator without a board, and tries for one now and then. */
coll_shm *coll_shm_seek(ompi_comm *comm);

/* The board for a call, or NULL. All members get the same answer, unless a failure or a revocation
 * is about to end their calls. Only calls that every member makes alike may ask. */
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

/* Where a member keeps so many bytes for a meeting. */
static inline char *coll_slot(const coll_shm *shm, uint32_t phase, int rank, size_t bytes)
{
    if (bytes <= shm->flag_bytes - sizeof(coll_flag))
        return coll_flag_at(shm, phase, rank)->note;
    /* Two members swap slots, so that each writes the lines that it has just read. */
    if (shm->comm->size == 2)
        rank ^= (int)(phase / 2 % 2);
    return shm->slots + (2 * rank + phase % 2) * (size_t)COLL_SLOT_BYTES;
}

/* Where members arrive in groups, the last of each can work on the group's slots. A group is
 * `width` leaves from `first` on. It is made of smaller groups of `part` leaves, whose results are
 * in the slots of their first ranks, or if `part` is 0, of ranks. Its own result goes to the slot
 * of `target`, which for the whole communicator is its size. */
typedef struct coll_merger {
    void (*merge)(struct coll_merger *self, int first, int width, int part, int target);
} coll_merger;

/* Goes to the next meeting and waits for the others. All fail if their sizes differ. `merger` may
 * be NULL, and is not used for COLL_FLAT_RANKS or fewer. */
int coll_meet(coll_shm *shm, int64_t size, coll_merger *merger);

/* The collectives, each with whether it takes a call. Exchange is allgather and all-to-all. */
bool coll_shm_reduces(coll_data data, const ompi_op *op);
int coll_shm_allreduce(coll_shm *shm, coll_data send, coll_data recv, const ompi_op *op);
bool coll_shm_exchanges(const coll_shm *shm, const coll_blocks *recv);
int coll_shm_exchange(coll_shm *shm, const coll_blocks *send, const coll_blocks *recv);

bool coll_each_member(const ompi_comm *comm, bool (*qualifies)(opal_peer *peer));

/* As ompi_coll_share_segment(), but there is no segment unless every member is willing. */
int coll_share_segment_if(ompi_comm *comm, bool willing, size_t bytes, opal_segment *segment);

#endif

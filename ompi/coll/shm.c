/* Sets up shared collective segments, and runs barrier phases on them. */
#include "ompi/coll/shm.h"

#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "ompi/core/failure.h"
#include "ompi/datatype/device.h"
#include "opal/util/counter.h"

enum {
    MOST_RANKS = COLL_SLOT_BYTES / OPAL_CACHE_LINE, /* a slot has a cache line for each */
    RADIX = 8,                                      /* the fan-in of the combining tree */
    PAGE = 4 * OPAL_KIB,
    FIRST_INTERVAL = 256, /* collectives between tries for a segment, doubling each time */
    LAST_INTERVAL = 1 << 24,
    SIZE_BITS = INT32_MAX, /* the bits of a size that a flag keeps */
    SIZES_DIFFER = -1,
};

typedef struct coll_group {
    _Alignas(OPAL_CACHE_LINE) atomic_int arrived;
} coll_group;

static int64_t calls_before, most_shm;

static const opal_param params[] = {
    {"coll_shared_after", OPAL_PARAM_INT, &calls_before, "128", .min = 0, .max = INT32_MAX,
     .unit = "calls", .level = 5,
     .help = "How many collectives a communicator makes before it gets shared memory for them; "
             "the same on all ranks"},
    {"coll_shared_segments", OPAL_PARAM_INT, &most_shm, "16", .level = 4,
     .help = "How many of a process's communicators may have shared memory for collectives; "
             "0 turns that path off"},
    {0}};
OPAL_CORE_PARAMS(params)

static opal_counter *shm_count, *phases;

__attribute__((constructor)) static void make_counters(void)
{
    shm_count = opal_counter_named("coll_shared_segments", OPAL_COUNTER_LEVEL,
                                   "Communicators that have shared memory for collectives");
    phases = opal_counter_named("coll_shared_meetings", OPAL_COUNTER_TOTAL,
                                "Steps of collectives that went through shared memory");
}

/* Returns the offset of the next region of a segment. */
static size_t carve(size_t *end, size_t bytes, size_t alignment)
{
    size_t start = *end + -*end % alignment;
    *end = start + bytes;
    return start;
}

static void try_for_shm(ompi_comm *comm, coll_shm *shm)
{
    /* With two members all flags share one cache line, so a member that takes the line to write its
     * own flag gets the other's flag in the same transfer. */
    size_t size = comm->size, flag_bytes = size == 2 ? OPAL_CACHE_LINE / 4 : OPAL_CACHE_LINE;
    size_t bytes = 0;
    size_t flags = carve(&bytes, 2 * (size + 1) * flag_bytes, PAGE);
    size_t sleeping = carve(&bytes, size * sizeof *shm->sleeping, PAGE);
    size_t groups = carve(&bytes, size * sizeof *shm->groups, OPAL_CACHE_LINE);
    size_t slots = carve(&bytes, 2 * (size + (size > COLL_FLAT_RANKS)) * COLL_SLOT_BYTES, PAGE);

    /* Count the segment against the limit now, since other threads may be trying too. */
    bool room = shm_count->value++ < (uint64_t)most_shm;
    bool willing = room && coll_each_member(comm, opal_peer_shares_memory);
    opal_segment segment;
    if (coll_share_segment_if(comm, willing, bytes, &segment) || !segment.start) {
        shm_count->value--;
        return;
    }
    char *start = segment.start;
    *shm = (coll_shm){.segment = segment,
                      .comm = comm,
                      .leaves = coll_leaves_of(comm->size),
                      .flag_bytes = flag_bytes,
                      .flags = start + flags,
                      .slots = start + slots,
                      .sleeping = (opal_sleep_flag *)(start + sleeping),
                      .groups = (coll_group *)(start + groups)};
}

coll_shm *coll_shm_seek(ompi_comm *comm)
{
    if (comm->remote || comm->size == 1 || comm->size > MOST_RANKS)
        return NULL;
    uint32_t call = comm->blocking_calls++;
    coll_shm *shm = comm->coll;
    if (shm ? (int32_t)(call - shm->next_try) < 0 : call < calls_before)
        return NULL;
    if (!shm)
        shm = comm->coll = opal_alloc(1, sizeof *shm);

    /* Set first, since the try itself calls collectives, which come back here. */
    shm->interval = OPAL_MIN(OPAL_MAX(2 * shm->interval, FIRST_INTERVAL), LAST_INTERVAL);
    shm->next_try = call + shm->interval;
    try_for_shm(comm, shm);
    return shm->segment.start ? shm : NULL;
}

void ompi_coll_forget(ompi_comm *comm)
{
    if (comm->coll && comm->coll->segment.start) {
        opal_segment_detach(&comm->coll->segment);
        shm_count->value--;
    }
    free(comm->coll);
    comm->coll = NULL;
}

static void announce(const coll_shm *shm, coll_flag *flag)
{
    /* The release pairs with the acquire in is_announced(). */
    atomic_store_explicit(&flag->phase, shm->phase, memory_order_release);
}

static bool is_announced(const coll_shm *shm, coll_flag *flag)
{
    /* The acquire pairs with the release in announce(). */
    return atomic_load_explicit(&flag->phase, memory_order_acquire) == shm->phase;
}

static int await_flag(const coll_shm *shm, coll_flag *flag, opal_waiter *waiter)
{
    while (!is_announced(shm, flag)) {
        int error = ompi_ft_interruption(shm->comm);
        if (error)
            return error;
        waiter->nap = ompi_ft_nap();
        opal_wait(waiter);
    }
    return MPI_SUCCESS;
}

static void wake_others(const coll_shm *shm)
{
    for (int rank = 0; rank < shm->comm->size; rank++)
        if (rank != shm->comm->rank)
            opal_peer_wake(ompi_comm_peer(shm->comm, rank), &shm->sleeping[rank]);
}

static int sizes_differ(void)
{
    return ompi_error(MPI_ERR_TRUNCATE, "the ranks gave different amounts of data%s",
                      opal_accelerator ? ", or one could not copy from device memory" : "");
}

/* Every member polls every other member's flag, which takes one hop. */
static int flat_phase(coll_shm *shm, coll_flag *own, uint32_t size, opal_waiter *waiter)
{
    announce(shm, own);
    opal_progress();
    bool alike = true;
    for (int rank = 0; rank < shm->comm->size; rank++) {
        if (rank == shm->comm->rank)
            continue;
        coll_flag *flag = coll_flag_at(shm, shm->phase, rank);
        int error = await_flag(shm, flag, waiter);
        if (error)
            return error;
        alike &= flag->size == size;
    }
    wake_others(shm);
    return alike ? MPI_SUCCESS : sizes_differ();
}

/* Counts our arrival in a group. Returns whether we are the last. */
static bool arrive(coll_group *group, int expected)
{
    if (atomic_fetch_add(&group->arrived, 1) < expected - 1)
        return false;
    atomic_store(&group->arrived, 0);
    return true;
}

/* The size on which a group agrees, or SIZES_DIFFER. The arguments are as for a merger. */
static uint32_t common_size(const coll_shm *shm, int first, int width, int part)
{
    int rank = coll_first_rank(shm->leaves, first);
    int end = coll_first_rank(shm->leaves, first + width);
    uint32_t size = coll_flag_at(shm, shm->phase, rank)->size;
    for (int leaf = first; rank < end; leaf += part) {
        if (coll_flag_at(shm, shm->phase, rank)->size != size)
            return SIZES_DIFFER;
        rank = part ? coll_first_rank(shm->leaves, leaf + part) : rank + 1;
    }
    return size;
}

/* A combining tree, in which the last to arrive in a group goes up a level for it. So no member
 * waits for a fixed leader to run again, which costs a time slice on an oversubscribed host. */
static void climb(coll_shm *shm, coll_merger *merger)
{
    coll_leaves leaves = shm->leaves;
    int leaf = coll_leaf_of(leaves, shm->comm->rank);
    for (int level = 0, part = 0; part < leaves.count; level++) {
        int width = OPAL_MIN(OPAL_MAX(part, 1) * RADIX, leaves.count);
        int first = leaf - leaf % width, first_rank = coll_first_rank(leaves, first);
        int expected = part ? width / part : coll_first_rank(leaves, first + width) - first_rank;
        if (!arrive(&shm->groups[first + level], expected))
            return;
        int target = width == leaves.count ? shm->comm->size : first_rank;
        uint32_t size = common_size(shm, first, width, part);
        coll_flag_at(shm, shm->phase, target)->size = size;
        if (merger && size != (uint32_t)SIZES_DIFFER)
            merger->merge(merger, first, width, part, target);
        part = width;
    }
    announce(shm, coll_flag_at(shm, shm->phase, shm->comm->size));
    wake_others(shm);
}

static int phase_in_groups(coll_shm *shm, uint32_t size, coll_merger *merger, opal_waiter *waiter)
{
    climb(shm, merger);
    opal_progress();
    coll_flag *outcome = coll_flag_at(shm, shm->phase, shm->comm->size);
    int error = await_flag(shm, outcome, waiter);
    return error || outcome->size == size ? error : sizes_differ();
}

int coll_shm_phase(coll_shm *shm, int64_t size, coll_merger *merger)
{
    ompi_comm *comm = shm->comm;
    int error = ompi_ft_check(comm);
    if (error)
        return error;
    if (ompi_device_failed()) /* our slot is bad: make the sizes differ, so that all fail */
        size = ~size;
    phases->value++;
    coll_flag *own = coll_flag_at(shm, ++shm->phase, comm->rank);
    own->size = size & SIZE_BITS;

    opal_waiter waiter = {.flag = &shm->sleeping[comm->rank]};
    if (comm->size <= COLL_FLAT_RANKS)
        error = flat_phase(shm, own, size & SIZE_BITS, &waiter);
    else
        error = phase_in_groups(shm, size & SIZE_BITS, merger, &waiter);
    if (OPAL_UNLIKELY(atomic_load(waiter.flag)))
        atomic_store(waiter.flag, 0);
    return error;
}

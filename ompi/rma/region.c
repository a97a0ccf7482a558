/* The memory that a window exposes: attaching and detaching it, and checking ranges against it. */
#include <inttypes.h>

#include "ompi/rma/accumulate_lock.h"
#include "ompi/rma/batch.h"

/* How many regions start at or below this address. */
static size_t count_up_to(const ompi_rma_regions *regions, uint64_t address)
{
    size_t low = 0, high = regions->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (regions->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The last region that starts at or below this address and is not empty, or NULL. */
static const ompi_rma_region *last_up_to(const ompi_rma_regions *regions, uint64_t address)
{
    for (size_t place = count_up_to(regions, address); place > 0; place--)
        if (regions->items[place - 1].bytes > 0)
            return &regions->items[place - 1];
    return NULL;
}

/* A range may run on from one region into the next. */
static bool covers_range(const ompi_rma_regions *regions, uint64_t start, uint64_t bytes)
{
    while (true) {
        const ompi_rma_region *region = last_up_to(regions, start);
        if (!region || start - region->start >= region->bytes)
            return false;
        uint64_t inside = region->bytes - (start - region->start);
        if (inside >= bytes)
            return true;
        start += inside;
        bytes -= inside;
    }
}

bool ompi_rma_covers(const ompi_rma_regions *regions, uint64_t address, const ompi_run *run)
{
    int64_t reach; /* from the first block to the last */
    if (__builtin_mul_overflow(run->count - 1, run->stride, &reach) || reach == INT64_MIN)
        return false;
    uint64_t first = address + run->displacement;
    if (covers_range(regions, first + OPAL_MIN(reach, 0), (uint64_t)imaxabs(reach) + run->length))
        return true;
    for (int64_t i = 0; i < run->count; i++)
        if (!covers_range(regions, first + i * run->stride, run->length))
            return false;
    return true;
}

/* Brings our copy of a target's regions up to date. Returns false if we cannot read its memory. */
static bool refresh(ompi_win *win, ompi_rma_member *target)
{
    if (target == win->self)
        return true;
    if (target->route == OMPI_RMA_PACKETS)
        return false;
    ompi_rma_regions *known = &target->regions;
    const ompi_rma_control *control = target->control;
    if (known->version == atomic_load(&control->region_version))
        return true;
    ompi_rma_accumulate_lock_take(win, target);
    known->version = atomic_load(&control->region_version);
    known->count = control->region_count;
    known->items = opal_resize(known->items, known->count, sizeof *known->items);
    bool read = ompi_rma_read(win, target, known->items, control->region_address,
                              known->count * sizeof *known->items);
    ompi_rma_accumulate_lock_drop(target);
    return read;
}

typedef struct placement {
    const ompi_rma_regions *regions;
    uint64_t address;
} placement;

static bool covers_run(void *context, const ompi_run *run)
{
    const placement *place = context;
    return run->length == 0 || run->count == 0 ||
           ompi_rma_covers(place->regions, place->address, run);
}

bool ompi_rma_attached(ompi_win *win, ompi_rma_member *target, const ompi_rma_access *access)
{
    placement place = {&target->regions, (uintptr_t)access->target.address};
    return !refresh(win, target) ||
           ompi_walk(access->target.type, 0, access->bytes, covers_run, &place);
}

/* Tells the origins that the regions have changed. The caller holds our accumulate lock. */
static void publish(ompi_rma_member *self)
{
    self->control->region_address = (uintptr_t)self->regions.items;
    self->control->region_count = self->regions.count;
    atomic_store(&self->control->region_version, ++self->regions.version);
}

void ompi_rma_register(ompi_win *win, const void *start, int64_t bytes)
{
    ompi_rma_regions *regions = &win->self->regions;
    size_t place = count_up_to(regions, (uintptr_t)start);
    ompi_rma_accumulate_lock_take(win, win->self);
    regions->items = opal_resize(regions->items, regions->count + 1, sizeof *regions->items);
    memmove(&regions->items[place + 1], &regions->items[place],
            (regions->count++ - place) * sizeof *regions->items);
    regions->items[place] = (ompi_rma_region){(uintptr_t)start, bytes};
    publish(win->self);
    ompi_rma_accumulate_lock_drop(win->self);
}

static int check_dynamic(const ompi_win *win)
{
    if (win->flavour != MPI_WIN_FLAVOR_DYNAMIC)
        return ompi_error(MPI_ERR_RMA_FLAVOR, "win was not made by MPI_Win_create_dynamic");
    return MPI_SUCCESS;
}

int ompi_win_attach(ompi_win *win, void *base, MPI_Aint size)
{
    uintptr_t start = (uintptr_t)base;
    int error = check_dynamic(win);
    if (!error)
        error = ompi_rma_check_memory(base, size);
    if (error)
        return error;
    const ompi_rma_region *near = size ? last_up_to(&win->self->regions, start + size - 1) : NULL;
    if (near && near->start + near->bytes > start)
        return ompi_error(MPI_ERR_RMA_ATTACH,
                          "the memory overlaps the %" PRIu64 " bytes attached at %#" PRIx64,
                          near->bytes, near->start);
    ompi_rma_register(win, base, size);
    return MPI_SUCCESS;
}

int ompi_win_detach(ompi_win *win, const void *base)
{
    int error = check_dynamic(win);
    if (error)
        return error;
    ompi_rma_regions *regions = &win->self->regions;
    size_t after = count_up_to(regions, (uintptr_t)base);
    if (after == 0 || regions->items[after - 1].start != (uintptr_t)base)
        return ompi_error(MPI_ERR_RMA_ATTACH, "base is %p, where no attached memory starts", base);
    ompi_rma_accumulate_lock_take(win, win->self);
    memmove(&regions->items[after - 1], &regions->items[after],
            (regions->count-- - after) * sizeof *regions->items);
    publish(win->self);
    ompi_rma_accumulate_lock_drop(win->self);
    return MPI_SUCCESS;
}

/* Making a window: its memory, its control words, and the route to each member. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ompi/coll/coll.h"
#include "ompi/comm/life.h"
#include "ompi/core/info.h"
#include "ompi/ft/ft.h"
#include "ompi/rma/window.h"
#include "opal/util/message.h"

static bool direct;

static const opal_param params[] = {
    {"rma_direct", OPAL_PARAM_BOOL, &direct, "true", .level = 5,
     .help = "Whether one-sided calls go straight to the memory of other ranks where they can. "
             "Otherwise they send packets, except in windows from MPI_Win_allocate_shared"},
    {0}};
OPAL_CORE_PARAMS(params)

static const char alignment_key[] = "mpi_minimum_memory_alignment";

/* What each member tells the others before memory is allocated. */
typedef struct wish {
    int64_t size, alignment;
    bool apart;  /* its memory need not be contiguous with the previous rank's */
    bool direct; /* its value of rma_direct */
    char padding[6];
} wish;

/* What each member tells the others once its memory is ready. */
typedef struct description {
    uint64_t base, cookie, cookie_address;
    int64_t size, unit;
    int32_t pid; /* 0: no single copies */
    int32_t error;
} description;

static int exchange(ompi_comm *comm, const void *mine, void *all, size_t bytes)
{
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    return ompi_allgather(mine, bytes, byte, all, bytes, byte, comm, OMPI_BLOCKING);
}

static bool allocates(const ompi_win *win)
{
    return win->flavour == MPI_WIN_FLAVOR_ALLOCATE || win->flavour == MPI_WIN_FLAVOR_SHARED;
}

static size_t control_bytes(const ompi_win *win)
{
    return win->size * sizeof(ompi_rma_control);
}

/* Where the members' memory goes in a segment, after the control words. */
typedef struct layout {
    int64_t bytes;     /* negative if that overflows */
    int64_t alignment; /* the strictest that anyone asked for */
} layout;

/* Stores each member's offset as its base. */
static layout lay_out(ompi_win *win, const wish *wishes)
{
    layout plan = {control_bytes(win), OPAL_CACHE_LINE};
    bool apart = true;
    for (int rank = 0; rank < win->size; rank++) {
        apart = apart && wishes[rank].apart;
        plan.alignment = OPAL_MAX(plan.alignment, wishes[rank].alignment);
    }
    for (int rank = 0; rank < win->size; rank++) {
        int64_t start = plan.bytes, gap = apart || rank == 0 ? -start & (plan.alignment - 1) : 0;
        if (__builtin_add_overflow(start, gap, &start) ||
            __builtin_add_overflow(start, wishes[rank].size, &plan.bytes))
            return (layout){-1, plan.alignment};
        win->members[rank].base = start;
    }
    return plan;
}

/* Moves a mapping to an address with an alignment beyond a page's. */
static bool realign(opal_segment *segment, size_t alignment)
{
    if ((uintptr_t)segment->start % alignment == 0)
        return true;
    size_t page = sysconf(_SC_PAGESIZE), bytes = (segment->bytes + page - 1) / page * page;
    char *room = mmap(NULL, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return false;
    size_t before = -(uintptr_t)room % alignment;
    void *moved =
        mremap(segment->start, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, room + before);
    if (moved == MAP_FAILED) {
        munmap(room, bytes + alignment);
        return false;
    }
    munmap(room, before);
    munmap(room + before + bytes, alignment - before);
    segment->start = moved;
    return true;
}

static bool all_on_host(const ompi_comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++) {
        opal_peer *peer = ompi_comm_peer(comm, rank);
        if (!opal_peer_await_endpoint(peer) || !opal_peer_on_host(peer))
            return false;
    }
    return true;
}

/* Collectively gets a segment with everyone's memory, or else one with only the control words, or
 * else none. Sets win->mapped in the first case. */
static int share(ompi_win *win, ompi_comm *comm, const wish *wishes, layout plan)
{
    bool all_direct = true;
    for (int rank = 0; rank < win->size; rank++)
        all_direct = all_direct && wishes[rank].direct;
    int error = MPI_SUCCESS;
    if (win->flavour == MPI_WIN_FLAVOR_SHARED) {
        if (!all_on_host(comm))
            return ompi_error(MPI_ERR_RMA_SHARED, "comm spans hosts, which cannot share memory");
        error =
            plan.bytes < 0 ? MPI_SUCCESS : ompi_coll_share_on_host(comm, plan.bytes, &win->segment);
        if (!error && !win->segment.start)
            error = ompi_error(MPI_ERR_NO_MEM, "the host cannot provide that much shared memory");
    } else if (all_direct && win->flavour == MPI_WIN_FLAVOR_ALLOCATE && plan.bytes >= 0) {
        error = ompi_coll_share_segment(comm, plan.bytes, &win->segment);
    }
    win->mapped = win->segment.start;
    if (!error && !win->mapped && all_direct)
        error = ompi_coll_share_segment(comm, control_bytes(win), &win->segment);
    return error;
}

static int no_memory(int64_t size)
{
    return ompi_error(MPI_ERR_NO_MEM, "size is %" PRId64 ", which is more than there is", size);
}

/* Sets the base of our own memory, and of everyone's if it is in the segment. Does not
 * communicate. */
static int place_memory(ompi_win *win, layout plan, const wish *mine)
{
    if (win->mapped) {
        bool aligned = realign(&win->segment, plan.alignment);
        for (int rank = 0; rank < win->size; rank++)
            win->members[rank].base += (uintptr_t)win->segment.start;
        return aligned ? MPI_SUCCESS : no_memory(mine->size);
    }
    if (posix_memalign(&win->private_memory, mine->alignment, OPAL_MAX(mine->size, 1)) != 0)
        return no_memory(mine->size);
    win->self->base = (uintptr_t)win->private_memory;
    win->mapped = win->size == 1;
    return MPI_SUCCESS;
}

static void place_controls(ompi_win *win)
{
    win->controls = win->segment.start;
    if (!win->controls) {
        win->private_control = aligned_alloc(OPAL_CACHE_LINE, sizeof(ompi_rma_control));
        if (!win->private_control)
            opal_fatal("is out of memory.");
        win->self->control = memset(win->private_control, 0, sizeof(ompi_rma_control));
        win->controls = win->size == 1 ? win->self->control : NULL;
    }
    for (int rank = 0; win->controls && rank < win->size; rank++)
        win->members[rank].control = &win->controls[rank];
}

static void take_description(ompi_win *win, ompi_rma_member *member, const description *told)
{
    member->size = told->size;
    member->unit = told->unit;
    if (win->mapped || member == win->self)
        return;
    member->route = win->controls && told->pid ? OMPI_RMA_UNPROVEN : OMPI_RMA_PACKETS;
    member->base = told->base;
    member->pid = told->pid;
    member->cookie = told->cookie;
    member->cookie_address = told->cookie_address;
}

/* Tells all members how to reach our memory, or that we failed with `error`. Their packets may
 * arrive before this returns. */
static int introduce(ompi_win *win, ompi_comm *comm, int error)
{
    ompi_rma_member *self = win->self;
    bool on_device = self->size > 0 && opal_on_device((void *)self->base);
    self->cookie = opal_random();
    description mine = {.base = self->base,
                        .cookie = self->cookie,
                        .cookie_address = (uintptr_t)&self->cookie,
                        .size = self->size,
                        .unit = self->unit,
                        .pid = on_device ? 0 : getpid(),
                        .error = error};
    description *all = opal_alloc(win->size, sizeof *all);
    int exchange_error = exchange(comm, &mine, all, sizeof mine);
    error = exchange_error ? exchange_error : error;
    for (int rank = 0; rank < win->size && !error; rank++) {
        if (all[rank].error)
            error = ompi_error(all[rank].error, "rank %d could not make its window", rank);
        take_description(win, &win->members[rank], &all[rank]);
    }
    free(all);
    return error;
}

static wish make_wish(ompi_win *win, const ompi_info *info)
{
    wish mine = {.size = win->self->size, .alignment = OPAL_CACHE_LINE, .direct = direct};
    mine.apart = win->flavour != MPI_WIN_FLAVOR_SHARED ||
                 ompi_info_bool(info, "alloc_shared_noncontig", false);
    int64_t asked = ompi_info_integer(info, alignment_key, 0);
    if (allocates(win) && asked > 0 && (asked & (asked - 1)) == 0) {
        mine.alignment = OPAL_MAX(mine.alignment, asked);
        ompi_info_put_integer(win->hints, alignment_key, asked);
    }
    return mine;
}

static int set_up(ompi_win *win, ompi_comm *comm, ompi_info *info)
{
    wish mine = make_wish(win, info);
    wish *wishes = opal_alloc(win->size, sizeof *wishes);
    int error = exchange(comm, &mine, wishes, sizeof mine);
    layout plan = !error && allocates(win) ? lay_out(win, wishes) : (layout){0};
    if (!error && win->size > 1)
        error = share(win, comm, wishes, plan);
    free(wishes);
    if (error)
        return error;

    /* From here on, an error may be local to this rank, so introduce() shares it. */
    if (allocates(win))
        error = place_memory(win, plan, &mine);
    place_controls(win);
    if (!error && win->flavour != MPI_WIN_FLAVOR_DYNAMIC)
        ompi_rma_register(win, (void *)win->self->base, win->self->size);
    return introduce(win, comm, error ? error : ompi_win_set_info(win, info));
}

int ompi_rma_check_memory(const void *base, int64_t size)
{
    if (size < 0)
        return ompi_negative(MPI_ERR_SIZE, "size", size);
    return size > 0 && !base ? ompi_bad_pointer("base") : MPI_SUCCESS;
}

int ompi_rma_create(int flavour, void *base, int64_t size, int64_t unit, ompi_info *info,
                    ompi_comm *comm, ompi_win **result)
{
    int error = ompi_rma_check_memory(base, size);
    if (!error && unit <= 0)
        return ompi_error(MPI_ERR_DISP, "disp_unit is %" PRId64 ", which is not positive", unit);
    if (error || (error = ompi_comm_check_intra(comm, "comm")) ||
        (error = ompi_comm_check_parent(comm)))
        return error;
    ompi_win *win = ompi_rma_new(comm, flavour, info);
    win->self->base = allocates(win) ? 0 : (uintptr_t)base;
    win->self->size = size;
    win->self->unit = unit;
    if ((error = set_up(win, comm, info))) {
        ompi_rma_discard(win);
        return error;
    }
    ompi_coll_confirm(comm);
    win->quick = win->mapped && ompi_ft_check_usable(win->comm) == MPI_SUCCESS;
    ompi_rma_define_attributes(win);
    if (allocates(win))
        memcpy(base, &win->self->base, sizeof(void *));
    *result = win;
    return MPI_SUCCESS;
}

/* Writes down the steps of a schedule, and owns what they use. */
#include "ompi/coll/schedule.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/coll/hierarchy.h"
#include "opal/framework/pm.h"

enum {
    /* Tags that are sequence numbers. A persistent request keeps its tag, so those have their own
     * range, which the nonblocking tags never enter when they wrap. */
    TAG_NUMBERS = 1 << 29,
    NONBLOCKING_TAGS = 1 << 29,
    PERSISTENT_TAGS = 1 << 30,

    FAN_OUT = 32,
    SCRATCH_ALIGNMENT = 16,
};

/* A schedule that outlives its call. Many may be live, and malloc is quickest below 1 KiB. */
typedef struct small_room {
    coll_schedule schedule;
    coll_step steps[10];
    _Alignas(SCRATCH_ALIGNMENT) char scratch[256];
} small_room;

static coll_route route_on(ompi_comm *comm, coll_kind kind, ompi_form form)
{
    if (!form.request)
        return (coll_route){comm, kind};
    int range = form.persistent ? PERSISTENT_TAGS : NONBLOCKING_TAGS;
    return (coll_route){comm, range + comm->collectives++ % TAG_NUMBERS};
}

static coll_schedule *furnish(coll_schedule *schedule, coll_step *steps, int capacity,
                              char *scratch, size_t scratch_bytes)
{
    schedule->steps = steps;
    schedule->count = 0;
    schedule->capacity = capacity;
    schedule->essential = INT_MAX;
    schedule->steps_allocated = schedule->out_of_memory = false;
    schedule->scratch = scratch;
    schedule->scratch_bytes = scratch_bytes;
    return schedule;
}

#define FURNISH(room)                                                                              \
    furnish(&(room)->schedule, (room)->steps, OPAL_LENGTH((room)->steps), (room)->scratch,         \
            sizeof(room)->scratch)

coll_schedule *coll_begin(coll_room *room, ompi_comm *comm, coll_kind kind, ompi_op *op,
                          ompi_form form)
{
    small_room *lasting = form.request ? opal_resize(NULL, 1, sizeof *lasting) : NULL;
    coll_schedule *schedule = lasting ? FURNISH(lasting) : FURNISH(room);
    schedule->rank = comm->rank;
    schedule->size = comm->size;
    schedule->across = route_on(ompi_retain(comm), kind, form);
    schedule->within = comm->remote ? route_on(comm->local, kind, form) : schedule->across;
    schedule->op = ompi_retain(op);
    schedule->hosts = opal_process.spans_hosts ? coll_hosts_of(comm->group) : NULL;
    schedule->team.ranks = NULL;
    schedule->form = form;
    return schedule;
}

void coll_discard(coll_schedule *schedule)
{
    for (coll_step *step = schedule->steps; step < schedule->steps + schedule->count; step++) {
        ompi_release(step->data.type);
        if (step->action == COLL_COPY)
            ompi_release(step->source.type);
        else if (step->action == COLL_HOLD)
            free((void *)step->data.buffer);
    }
    if (schedule->steps_allocated)
        free(schedule->steps);
    ompi_release(schedule->op);
    ompi_release(schedule->across.comm);
    if (schedule->form.request)
        free(schedule);
}

OPAL_COLD static void grow(coll_schedule *schedule)
{
    coll_step *old = schedule->steps;
    schedule->capacity *= 2;
    schedule->steps =
        opal_resize(schedule->steps_allocated ? old : NULL, schedule->capacity, sizeof *old);
    if (!schedule->steps_allocated)
        memcpy(schedule->steps, old, schedule->count * sizeof *old);
    schedule->steps_allocated = true;
}

static coll_step *add(coll_schedule *schedule, coll_action action, coll_data data)
{
    if (schedule->count == schedule->capacity)
        grow(schedule);
    coll_step *step = &schedule->steps[schedule->count++];
    step->action = action;
    step->ends_round = false;
    step->data = data;
    ompi_retain(data.type);
    return step;
}

static void add_message(coll_schedule *schedule, coll_action action, coll_data data,
                        const coll_route *route, int peer)
{
    coll_step *step = add(schedule, action, data);
    step->route = route;
    step->peer = peer;
}

static int group_rank(const coll_team *team, int rank)
{
    if (OPAL_LIKELY(!team->ranks))
        return rank;
    return rank == team->replaced ? team->replacement : team->ranks[rank];
}

void coll_send(coll_schedule *schedule, coll_data data, int rank)
{
    add_message(schedule, COLL_SEND, data, &schedule->within, group_rank(&schedule->team, rank));
}

void coll_recv(coll_schedule *schedule, coll_data data, int rank)
{
    add_message(schedule, COLL_RECV, data, &schedule->within, group_rank(&schedule->team, rank));
}

void coll_send_across(coll_schedule *schedule, coll_data data, int rank)
{
    add_message(schedule, COLL_SEND, data, &schedule->across, rank);
}

void coll_recv_across(coll_schedule *schedule, coll_data data, int rank)
{
    add_message(schedule, COLL_RECV, data, &schedule->across, rank);
}

void coll_wait(coll_schedule *schedule)
{
    if (schedule->count)
        schedule->steps[schedule->count - 1].ends_round = true;
}

void coll_pace(coll_schedule *schedule, int turn)
{
    if (turn % FAN_OUT == FAN_OUT - 1)
        coll_wait(schedule);
}

static bool same_memory(coll_data a, coll_data b)
{
    if (ompi_displace(a.buffer, a.type->true_lb) != ompi_displace(b.buffer, b.type->true_lb))
        return false;
    return a.type == b.type || (a.type->dense && b.type->dense);
}

void coll_copy(coll_schedule *schedule, coll_data to, coll_data from)
{
    if (!coll_bytes(from) || (same_memory(to, from) && coll_bytes(from) <= coll_bytes(to)))
        return;
    add(schedule, COLL_COPY, to)->source = from;
    ompi_retain(from.type);
}

void coll_combine(coll_schedule *schedule, coll_data out, coll_data left, coll_data right)
{
    if (!coll_bytes(out))
        return;
    coll_step *step = add(schedule, COLL_COMBINE, out);
    step->left = left.buffer;
    step->right = right.buffer;
}

/* Takes from the memory that came with the schedule, if the items fit in their extents. */
static void *take_scratch(coll_schedule *schedule, int64_t count, const ompi_datatype *type)
{
    size_t bytes;
    if (type->lb || type->true_lb || type->true_extent > type->extent ||
        __builtin_mul_overflow(count, type->extent, &bytes) || bytes > schedule->scratch_bytes)
        return NULL;
    bytes += -bytes % SCRATCH_ALIGNMENT;
    void *memory = schedule->scratch;
    schedule->scratch += bytes;
    schedule->scratch_bytes -= bytes;
    return memory;
}

coll_data coll_scratch(coll_schedule *schedule, int64_t count, ompi_datatype *type)
{
    void *buffer = take_scratch(schedule, count, type);
    if (buffer || !count)
        return (coll_data){buffer, count, type};
    void *memory = ompi_allocate_typed(type, count, &buffer);
    if (memory)
        add(schedule, COLL_HOLD, (coll_data){.buffer = memory});
    else
        schedule->out_of_memory = true;
    return (coll_data){memory ? buffer : NULL, count, type};
}

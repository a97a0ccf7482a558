/* Writes down the steps of a schedule, and owns what they use. */
#include "ompi/coll/schedule.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/coll/mailbox.h"
#include "ompi/coll/memory.h"
#include "opal/framework/gpu.h"
#include "opal/util/message.h"

enum {
    /* A collective has a tag for its own steps, and one for each place in a window. */
    TAGS_EACH = 2 * COLL_MOST_WINDOW,

    /* A persistent request keeps its tags, so those have their own range, which the nonblocking
     * tags never enter when they wrap. Each range is as long as its first tag. */
    NONBLOCKING_TAGS = 1 << 29,
    PERSISTENT_TAGS = 1 << 30,

    SCRATCH_ALIGNMENT = 16,
};

/* Something that ends with the schedule. Scratch memory follows it. */
typedef struct coll_hold {
    _Alignas(SCRATCH_ALIGNMENT) struct coll_hold *next;
    size_t bytes; /* with this header */
    ompi_datatype *type;
    void *memory; /* from malloc() */
    void *on_device;
} hold;

/* A schedule that outlives its call, or a segment. */
typedef struct small_room {
    coll_schedule schedule;
    coll_step steps[13];
    _Alignas(SCRATCH_ALIGNMENT) char scratch[512];
} small_room;

_Static_assert(sizeof(small_room) <= 2 * OPAL_KIB, "memory comes in powers of two");

/* Memory without which the plan cannot even be written down. */
static void *need(size_t bytes)
{
    void *memory = coll_memory_get(bytes);
    if (!memory)
        opal_fatal("is out of memory for a collective.");
    return memory;
}

static hold *add_hold(coll_schedule *schedule, void *memory, size_t bytes)
{
    hold *added = memory;
    *added = (hold){.next = schedule->holds, .bytes = bytes};
    return schedule->holds = added;
}

static void release_holds(coll_schedule *schedule)
{
    while (schedule->holds) {
        hold *held = schedule->holds;
        schedule->holds = held->next;
        ompi_release(held->type);
        free(held->memory);
        if (OPAL_UNLIKELY(held->on_device))
            opal_gpu_scratch_give(held->on_device);
        coll_memory_put(held, held->bytes);
    }
}

void coll_hold_derived(coll_schedule *schedule, ompi_datatype *type)
{
    if (!schedule->holds || schedule->holds->type != type)
        add_hold(schedule, need(sizeof(hold)), sizeof(hold))->type = ompi_retain(type);
}

/* The life of a schedule */

static coll_schedule *furnish(coll_schedule *schedule, coll_step *steps, int capacity,
                              char *scratch, size_t scratch_bytes)
{
    schedule->steps = steps;
    schedule->count = schedule->after = 0;
    schedule->capacity = capacity;
    schedule->essential = INT_MAX;
    schedule->out_of_memory = false;
    schedule->scratch = scratch;
    schedule->scratch_bytes = scratch_bytes;
    schedule->holds = NULL;
    schedule->partials = NULL;
    return schedule;
}

#define FURNISH(room)                                                                              \
    furnish(&(room)->schedule, (room)->steps, OPAL_LENGTH((room)->steps), (room)->scratch,         \
            sizeof(room)->scratch)

static int first_tag(ompi_comm *comm, coll_kind kind, ompi_form form)
{
    if (!form.request)
        return (int)kind * TAGS_EACH;
    uint32_t range = form.persistent ? PERSISTENT_TAGS : NONBLOCKING_TAGS;
    return (int)(range + (comm->collectives++ * TAGS_EACH & (range - 1)));
}

coll_schedule *coll_begin(coll_room *room, ompi_comm *comm, coll_kind kind, ompi_op *op,
                          ompi_form form)
{
    small_room *lasting = form.request || !room ? need(sizeof *lasting) : NULL;
    coll_schedule *schedule = lasting ? FURNISH(lasting) : FURNISH(room);
    schedule->rank = comm->rank;
    schedule->size = comm->size;
    schedule->hierarchy = coll_hierarchy_of(comm->group);
    schedule->across = (coll_route){.comm = ompi_retain(comm),
                                    .tag = first_tag(comm, kind, form),
                                    .owner = form.request ? schedule : NULL};
    schedule->within = schedule->across;
    if (comm->remote)
        schedule->within.comm = comm->local;
    schedule->op = ompi_retain(op);
    schedule->shared = false;
    schedule->residence = (coll_residence){0};
    schedule->form = form;
    schedule->is_on_stack = !lasting;
    schedule->kept = NULL;
    schedule->whole = schedule;
    return schedule;
}

coll_schedule *coll_segment_new(coll_schedule *whole, const coll_step *step, int place)
{
    small_room *room = need(sizeof *room);
    room->schedule = *whole;
    room->schedule.shared = step->shared;
    room->schedule.is_on_stack = false;
    room->schedule.within.tag += 1 + place;
    room->schedule.across = room->schedule.within;
    return FURNISH(room);
}

void coll_segment_clear(coll_schedule *segment, bool keeps_scratch)
{
    if (keeps_scratch) {
        segment->count = segment->after = 0;
    } else {
        release_holds(segment);
        FURNISH(OPAL_CONTAINER(segment, small_room, schedule));
    }
}

void coll_discard(coll_schedule *schedule)
{
    if (OPAL_UNLIKELY(schedule->holds))
        release_holds(schedule);
    if (schedule == schedule->whole) {
        ompi_release(schedule->op);
        ompi_release(schedule->across.comm);
    }
    if (!schedule->is_on_stack)
        coll_memory_put(schedule, sizeof(small_room));
}

/* Scratch memory */

void *coll_allocate(coll_schedule *schedule, size_t bytes)
{
    if (bytes <= schedule->scratch_bytes) {
        void *memory = schedule->scratch;
        bytes += -bytes % SCRATCH_ALIGNMENT;
        schedule->scratch += bytes;
        schedule->scratch_bytes -= bytes;
        return memory;
    }
    void *memory = bytes < INT64_MAX ? coll_memory_get(sizeof(hold) + bytes) : NULL;
    if (memory)
        return add_hold(schedule, memory, sizeof(hold) + bytes) + 1;
    schedule->out_of_memory = true;
    return NULL;
}

static inline void *allocate_resident(coll_schedule *schedule, size_t bytes)
{
    void *context = schedule->residence.context;
    void *memory = OPAL_UNLIKELY(context) ? opal_gpu_scratch_take(context, bytes) : NULL;
    if (!memory)
        return coll_allocate(schedule, bytes);
    return add_hold(schedule, need(sizeof(hold)), sizeof(hold))->on_device = memory;
}

coll_data coll_scratch(coll_schedule *schedule, int64_t count, ompi_datatype *type)
{
    size_t bytes;
    bool fits_extents = !type->lb && !type->true_lb && type->true_extent <= type->extent;
    if (!count || (fits_extents && !__builtin_mul_overflow(count, type->extent, &bytes)))
        return (coll_data){count ? allocate_resident(schedule, bytes) : NULL, count, type};
    void *buffer, *memory = ompi_allocate_typed(type, count, &buffer);
    add_hold(schedule, need(sizeof(hold)), sizeof(hold))->memory = memory;
    schedule->out_of_memory |= !memory;
    return (coll_data){memory ? buffer : NULL, count, type};
}

/* Steps */

OPAL_COLD static void grow(coll_schedule *schedule)
{
    schedule->capacity *= 2;
    size_t bytes = sizeof(hold) + schedule->capacity * sizeof(coll_step);
    void *steps = add_hold(schedule, need(bytes), bytes) + 1;
    schedule->steps = memcpy(steps, schedule->steps, schedule->count * sizeof(coll_step));
}

static inline coll_step *add(coll_schedule *schedule, coll_action action)
{
    if (schedule->count == schedule->capacity)
        grow(schedule);
    coll_step *step = &schedule->steps[schedule->count++];
    step->action = action;
    step->shared = schedule->shared;
    step->is_operand = false;
    step->is_list = schedule->partials;
    step->after = schedule->after;
    return step;
}

static inline coll_step *add_message(coll_schedule *schedule, coll_action action, coll_data data,
                                     const coll_route *route, int peer)
{
    coll_step *step = add(schedule, action);
    step->message.data = data;
    step->message.route = route;
    step->message.peer = peer;
    coll_hold(schedule, data.type);
    return step;
}

void coll_send(coll_schedule *schedule, coll_data data, int rank)
{
    add_message(schedule, COLL_SEND, data, &schedule->within, rank);
}

void coll_recv(coll_schedule *schedule, coll_data data, int rank)
{
    add_message(schedule, COLL_RECV, data, &schedule->within, rank);
}

static bool may_be_lent(const coll_schedule *schedule, coll_data data)
{
    return coll_bytes(data) > COLL_SLOT_BYTES && data.type->dense && !schedule->partials;
}

void coll_recv_operand(coll_schedule *schedule, coll_data data, int rank)
{
    coll_step *step = add_message(schedule, COLL_RECV, data, &schedule->within, rank);
    step->is_operand = may_be_lent(schedule, data);
}

void coll_send_across(coll_schedule *schedule, coll_data data, int rank)
{
    add_message(schedule, COLL_SEND, data, &schedule->across, rank)->shared &=
        !coll_is_inter(schedule);
}

void coll_recv_across(coll_schedule *schedule, coll_data data, int rank)
{
    add_message(schedule, COLL_RECV, data, &schedule->across, rank)->shared &=
        !coll_is_inter(schedule);
}

static void add_copy(coll_schedule *schedule, coll_action action, coll_data to, coll_data from,
                     int64_t offset)
{
    coll_step *step = add(schedule, action);
    step->copy.to = to;
    step->copy.from = from;
    step->copy.offset = offset;
    coll_hold(schedule, to.type);
    coll_hold(schedule, from.type);
}

static bool same_memory(coll_data a, coll_data b)
{
    if (ompi_displace(a.buffer, a.type->true_lb) != ompi_displace(b.buffer, b.type->true_lb))
        return false;
    return a.type == b.type || (a.type->dense && b.type->dense);
}

void coll_copy(coll_schedule *schedule, coll_data to, coll_data from)
{
    if (coll_bytes(from) && !(same_memory(to, from) && coll_bytes(from) <= coll_bytes(to)))
        add_copy(schedule, COLL_COPY, to, from, 0);
}

static bool is_contiguous(coll_data data)
{
    return data.type->dense || (data.type->solid && data.count == 1);
}

static bool is_staged(coll_data data, int64_t bytes)
{
    return !is_contiguous(data) && bytes < coll_bytes(data);
}

coll_data coll_piece_to_recv(coll_schedule *schedule, coll_data data, int64_t offset, int64_t bytes)
{
    if (is_staged(data, bytes))
        return coll_raw(allocate_resident(schedule, bytes), bytes);
    if (!is_contiguous(data))
        return data;
    return coll_raw(ompi_displace(data.buffer, data.type->true_lb + offset), bytes);
}

coll_data coll_piece_to_send(coll_schedule *schedule, coll_data data, int64_t offset, int64_t bytes)
{
    coll_data piece = coll_piece_to_recv(schedule, data, offset, bytes);
    if (is_staged(data, bytes))
        add_copy(schedule, COLL_PACK, piece, data, offset);
    return piece;
}

void coll_store_piece(coll_schedule *schedule, coll_data data, int64_t offset, coll_data piece)
{
    if (is_staged(data, coll_bytes(piece)))
        add_copy(schedule, COLL_UNPACK, data, piece, offset);
}

/* The receive of an operand that nothing has used or overwritten since. */
static int receive_of(const coll_schedule *schedule, const void *buffer)
{
    for (int i = schedule->count - 1; i >= 0; i--) {
        const coll_step *step = &schedule->steps[i];
        if (step->action == COLL_COMBINE && step->combine.out.buffer == buffer)
            break;
        if (step->action == COLL_RECV && step->message.data.buffer == buffer)
            return step->is_operand ? i : COLL_NO_STEP;
    }
    return COLL_NO_STEP;
}

void coll_combine(coll_schedule *schedule, coll_data out, coll_data left, coll_data right)
{
    if (!coll_bytes(out))
        return;
    bool lent = may_be_lent(schedule, out);
    int left_step = lent ? receive_of(schedule, left.buffer) : COLL_NO_STEP;
    int right_step = lent ? receive_of(schedule, right.buffer) : COLL_NO_STEP;
    coll_step *step = add(schedule, COLL_COMBINE);
    step->combine.out = out;
    step->combine.operands[0] = left.buffer;
    step->combine.operands[1] = right.buffer;
    step->combine.receives[0] = left_step;
    step->combine.receives[1] = right_step;
    step->combine.partials = schedule->partials;
    coll_hold(schedule, out.type);
}

static void *copy_state(coll_schedule *schedule, const void *state, size_t bytes)
{
    void *copy = coll_allocate(schedule, bytes);
    return copy ? memcpy(copy, state, bytes) : NULL;
}

void coll_call(coll_schedule *schedule, coll_function *function, const void *state, size_t bytes)
{
    coll_step *step = add(schedule, COLL_CALL);
    step->call.function = function;
    step->call.state = copy_state(schedule, state, bytes);
}

static void add_pipeline(coll_schedule *schedule, coll_planner *plan, int window,
                         bool keeps_scratch, void *state)
{
    OPAL_ASSERT(schedule == schedule->whole && window <= COLL_MOST_WINDOW);
    coll_pipeline *added =
        coll_allocate(schedule, sizeof *added + window * sizeof(coll_schedule *));
    if (added)
        *added = (coll_pipeline){
            .plan = plan, .state = state, .window = window, .keeps_scratch = keeps_scratch};
    add(schedule, COLL_PIPELINE)->pipeline = added;
}

void coll_segments(coll_schedule *schedule, coll_planner *plan, int window, const void *state,
                   size_t bytes)
{
    add_pipeline(schedule, plan, window, false, copy_state(schedule, state, bytes));
}

void coll_stages(coll_schedule *schedule, coll_planner *plan, const void *state, size_t bytes)
{
    add_pipeline(schedule, plan, 1, true, copy_state(schedule, state, bytes));
}

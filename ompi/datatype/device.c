/* Moves typed data to and from device memory, with as few calls to the runtime as it can. */
#include "ompi/datatype/device.h"

#include <stdlib.h>

#include "ompi/core/error.h"

enum {
    /* A call to the runtime takes about as long as the bus needs for this many bytes. */
    CALL_BYTES = 32 * OPAL_KIB,
    /* And each row of a strided copy for this many. */
    ROW_BYTES = 32,
    FEW_CALLS = 8,
    LARGEST_IMAGE = 4 * OPAL_MIB,
};

static _Thread_local int fault;

typedef struct queuer {
    void *context;
    ompi_packing packing;
    int code;
} queuer;

/* Queues the copy of a run's blocks, which are `pitch` apart in the packed bytes. */
static int queue_run(void *context, const ompi_packing *packing, ompi_run run, int64_t pitch)
{
    char *place = ompi_displace(packing->buffer, run.displacement);
    bool gather = packing->gather;
    opal_strided rows = {.to = gather ? packing->packed : place,
                         .from = gather ? place : packing->packed,
                         .width = run.length,
                         .rows = run.count,
                         .to_pitch = gather ? pitch : run.stride,
                         .from_pitch = gather ? run.stride : pitch};
    return opal_accelerator->copy(context, &rows);
}

/* A runtime copies only rows at a fixed pitch, so listed repetitions are visited one by one. */
static bool visit_each(bool (*visit)(void *visitor, const ompi_strided_block *strided),
                       void *visitor, const ompi_strided_block *strided)
{
    ompi_strided_block one = *strided;
    one.loop = (ompi_loop){.count = 1};
    for (int64_t i = 0; i < strided->loop.count; i++) {
        one.displacement = strided->displacement + ompi_loop_offset(&strided->loop, i);
        if (!visit(visitor, &one))
            return false;
    }
    return true;
}

/* One device copy for each block of `strided`, so an array of structs takes one for each member. */
static bool queue_strided(void *visitor, const ompi_strided_block *strided)
{
    if (strided->loop.indices)
        return visit_each(queue_strided, visitor, strided);
    queuer *state = visitor;
    ompi_packing packing = state->packing;
    for (int64_t i = 0; i < strided->block_count && !state->code; i++) {
        const ompi_block *block = &strided->blocks[i];
        ompi_run run = {.displacement = strided->displacement + block->displacement,
                        .length = block->length,
                        .stride = strided->loop.stride,
                        .count = strided->loop.count};
        state->code = queue_run(state->context, &packing, run, strided->length);
        packing.packed += block->length;
    }
    state->packing.packed += strided->loop.count * strided->length;
    return !state->code;
}

/* The stretch of a buffer that some packed bytes lie in, and the copies that they take. */
typedef struct survey {
    int64_t low, high, calls, rows;
} survey;

static bool survey_strided(void *visitor, const ompi_strided_block *strided)
{
    if (strided->loop.indices)
        return visit_each(survey_strided, visitor, strided);
    survey *found = visitor;
    int64_t reach = (strided->loop.count - 1) * strided->loop.stride;
    for (int64_t i = 0; i < strided->block_count; i++) {
        const ompi_block *block = &strided->blocks[i];
        int64_t first = strided->displacement + block->displacement;
        found->low = OPAL_MIN(found->low, first + OPAL_MIN(reach, 0));
        found->high = OPAL_MAX(found->high, first + OPAL_MAX(reach, 0) + block->length);
        found->calls += strided->loop.stride < block->length ? strided->loop.count : 1;
        found->rows += strided->loop.count;
    }
    return true;
}

static survey survey_of(const ompi_step *program, int64_t offset, int64_t bytes)
{
    survey found = {INT64_MAX, INT64_MIN};
    ompi_program_run(program, offset, bytes, survey_strided, &found);
    return found;
}

bool ompi_device_is_regular(const ompi_datatype *type, int64_t offset, int64_t bytes)
{
    return type->dense ||
           survey_of(&type->all[OMPI_BYTES], offset, bytes).calls <= FEW_CALLS + bytes / CALL_BYTES;
}

static bool is_one_allocation(const void *start, int64_t bytes)
{
    opal_allocation allocation;
    return opal_accelerator->locate(start, &allocation) &&
           (uintptr_t)start + bytes <= allocation.start + allocation.bytes;
}

/* Many small blocks are fetched faster in one copy with their gaps, and then picked out on the
 * host. A copy to the device cannot do that, since a kernel may be writing to the gaps. */
static bool gather_through_image(queuer *state, const ompi_step *program, int64_t offset,
                                 int64_t bytes)
{
    survey found = survey_of(program, offset, bytes);
    int64_t span = found.high - found.low;
    int64_t cost = bytes + found.calls * CALL_BYTES + found.rows * ROW_BYTES;
    void *start = ompi_displace(state->packing.buffer, found.low);
    if (2 * (span + CALL_BYTES) > cost || !is_one_allocation(start, span))
        return false;
    if (span > LARGEST_IMAGE) {
        int64_t half = bytes / 2;
        if (!gather_through_image(state, program, offset, half))
            ompi_program_run(program, offset, half, queue_strided, state);
        if (!state->code && !gather_through_image(state, program, offset + half, bytes - half))
            ompi_program_run(program, offset + half, bytes - half, queue_strided, state);
        return true;
    }
    char *image = malloc(span);
    if (!image)
        return false;
    state->code = opal_accelerator->copy(
        state->context, &(opal_strided){.to = image, .from = start, .width = span, .rows = 1});
    int late_code = opal_accelerator->finish(state->context);
    state->code = state->code ? state->code : late_code;
    ompi_packing from_image = {.packed = state->packing.packed,
                               .buffer = ompi_displace(image, -found.low),
                               .gather = true};
    if (!state->code)
        ompi_program_run(program, offset, bytes, ompi_copy_strided, &from_image);
    state->packing.packed += bytes;
    free(image);
    return true;
}

int ompi_device_queue(void *context, ompi_packing packing, const ompi_datatype *type,
                      int64_t offset, int64_t bytes)
{
    if (type->dense)
        return queue_run(context, &packing, (ompi_run){type->true_lb + offset, bytes, .count = 1},
                         0);
    queuer state = {context, packing};
    const ompi_step *program = &type->all[OMPI_BYTES];
    if (!packing.gather || opal_on_device(packing.packed) ||
        !gather_through_image(&state, program, offset, bytes))
        ompi_program_run(program, offset, bytes, queue_strided, &state);
    return state.code;
}

static bool find_context(const void *one, const void *other, void **context)
{
    opal_memory memory = opal_accelerator->classify(one);
    if (memory.kind < OPAL_MEMORY_DEVICE)
        memory = opal_accelerator->classify(other);
    *context = memory.context;
    return memory.kind >= OPAL_MEMORY_DEVICE;
}

/* Waits after an error too: what was queued before it still uses the buffers. */
static void finish(void *context, int code)
{
    int late_code = opal_accelerator->finish(context);
    if (!fault)
        fault = code ? code : late_code;
}

bool ompi_device_move(const ompi_packing *packing, const ompi_datatype *type, int64_t offset,
                      int64_t bytes)
{
    void *context;
    if (!find_context(ompi_displace(packing->buffer, type->true_lb), packing->packed, &context))
        return false;
    finish(context, ompi_device_queue(context, *packing, type, offset, bytes));
    return true;
}

bool ompi_device_move_run(const ompi_packing *packing, const ompi_run *run)
{
    void *context;
    if (!find_context(ompi_displace(packing->buffer, run->displacement), packing->packed, &context))
        return false;
    finish(context, queue_run(context, packing, *run, run->length));
    return true;
}

int ompi_device_explain(int code)
{
    return ompi_error(OMPI_ERR_DEVICE, "a copy to or from device memory failed: %s (error %d)",
                      opal_accelerator ? opal_accelerator->explain(code) : "", code);
}

int ompi_device_take_fault(void)
{
    int code = fault;
    fault = 0;
    return code ? ompi_device_explain(code) : MPI_SUCCESS;
}

bool ompi_device_holds_fault(void)
{
    return fault != 0;
}

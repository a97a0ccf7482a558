/* Moves typed data, and tells others where it lies. */
#include <stdlib.h>
#include <string.h>

#include "ompi/datatype/datatype.h"
#include "ompi/datatype/device.h"
#include "ompi/datatype/strided.h"
#include "opal/util/copy.h"

typedef struct run_visitor {
    bool (*visit)(void *context, const ompi_run *run);
    void *context;
} run_visitor;

static bool visit_runs(void *context, const ompi_strided_block *strided)
{
    const run_visitor *visitor = context;
    int64_t at_once = strided->block_count == 1 && !strided->loop.indices ? strided->loop.count : 1;
    for (int64_t done = 0; done < strided->loop.count; done += at_once) {
        for (int64_t i = 0; i < strided->block_count; i++) {
            const ompi_block *block = &strided->blocks[i];
            ompi_run run = {.displacement = strided->displacement +
                                            ompi_loop_offset(&strided->loop, done) +
                                            block->displacement,
                            .length = block->length,
                            .stride = at_once > 1 ? strided->loop.stride : block->length,
                            .count = at_once};
            if (!visitor->visit(visitor->context, &run))
                return false;
        }
    }
    return true;
}

bool ompi_walk(const ompi_datatype *type, int64_t offset, int64_t bytes,
               bool (*visit)(void *context, const ompi_run *run), void *context)
{
    run_visitor visitor = {visit, context};
    return ompi_program_run(&type->all[OMPI_BYTES], offset, bytes, visit_runs, &visitor);
}

typedef struct element_visitor {
    bool (*visit)(void *context, ompi_datatype *element, int64_t displacement, int64_t elements);
    void *context;
} element_visitor;

static bool visit_elements(void *context, const ompi_strided_block *strided)
{
    const element_visitor *visitor = context;
    for (int64_t done = 0; done < strided->loop.count; done++) {
        for (int64_t i = 0; i < strided->block_count; i++) {
            const ompi_block *block = &strided->blocks[i];
            if (!visitor->visit(visitor->context, block->element,
                                strided->displacement + ompi_loop_offset(&strided->loop, done) +
                                    block->displacement,
                                block->length / block->element->size))
                return false;
        }
    }
    return true;
}

bool ompi_walk_elements(const ompi_datatype *type, int64_t count,
                        bool (*visit)(void *context, ompi_datatype *element, int64_t displacement,
                                      int64_t elements),
                        void *context)
{
    element_visitor visitor = {visit, context};
    return ompi_program_run(&type->all[OMPI_ELEMENTS], 0, count * type->size, visit_elements,
                            &visitor);
}

/* An ordinary store first reads the cache line that it overwrites. That pays only if the result
 * stays in the cache, so large copies bypass it. */
static inline void copy_dense(void *to, const void *from, int64_t bytes)
{
    if (OPAL_UNLIKELY(bytes >= 4 * OPAL_MIB))
        opal_copy_past_caches(to, from, bytes);
    else
        opal_copy(to, from, bytes);
}

static inline void move(ompi_packing *state, const ompi_datatype *type, int64_t offset,
                        int64_t bytes)
{
    if (bytes <= 0 ||
        (OPAL_UNLIKELY(opal_accelerator) && ompi_device_move(state, type, offset, bytes)))
        return;
    char *start = ompi_displace(state->buffer, type->true_lb);
    if (!type->dense)
        ompi_program_run(&type->all[OMPI_BYTES], offset, bytes, ompi_copy_strided, state);
    else if (state->gather)
        copy_dense(state->packed, start + offset, bytes);
    else
        copy_dense(start + offset, state->packed, bytes);
}

void ompi_gather_bytes(void *packed, const void *buffer, const ompi_datatype *type, int64_t offset,
                       int64_t bytes)
{
    move(&(ompi_packing){.packed = packed, .buffer = (void *)buffer, .gather = true}, type, offset,
         bytes);
}

void ompi_scatter_bytes(const void *packed, void *buffer, const ompi_datatype *type, int64_t offset,
                        int64_t bytes)
{
    move(&(ompi_packing){.packed = (char *)packed, .buffer = buffer, .gather = false}, type, offset,
         bytes);
}

void ompi_copy_run(const void *packed, const void *buffer, const ompi_run *run, bool gather)
{
    ompi_packing packing = {.packed = (char *)packed, .buffer = (void *)buffer, .gather = gather};
    ompi_strided_block strided = {.blocks = &(ompi_block){.length = run->length},
                                  .block_count = 1,
                                  .length = run->length,
                                  .displacement = run->displacement,
                                  .loop = {.count = run->count, .stride = run->stride}};
    if (OPAL_LIKELY(!opal_accelerator) || !ompi_device_move_run(&packing, run))
        ompi_copy_strided(&packing, &strided);
}

static bool starts_packed(const ompi_datatype *type, int64_t bytes)
{
    return type->dense || (type->solid && bytes <= type->size);
}

void ompi_copy_typed(void *to, const ompi_datatype *to_type, const void *from,
                     const ompi_datatype *from_type, int64_t bytes)
{
    if (to == from && to_type == from_type)
        return;
    if (starts_packed(from_type, bytes)) {
        ompi_scatter_bytes(ompi_displace(from, from_type->true_lb), to, to_type, 0, bytes);
    } else if (starts_packed(to_type, bytes)) {
        ompi_gather_bytes(ompi_displace(to, to_type->true_lb), from, from_type, 0, bytes);
    } else {
        char piece[8 * OPAL_KIB];
        for (int64_t done = 0; done < bytes; done += sizeof piece) {
            int64_t length = OPAL_MIN(bytes - done, (int64_t)sizeof piece);
            ompi_gather_bytes(piece, from, from_type, done, length);
            ompi_scatter_bytes(piece, to, to_type, done, length);
        }
    }
}

void *ompi_allocate_typed(const ompi_datatype *type, int64_t count, void **buffer)
{
    /* A user's operator may assign whole structs, so their padding must be allocated too. That
     * costs only address space until it is touched. A struct lies between the bounds, or starts at
     * the buffer if its type was not resized. A type beyond these limits is taken to hold absolute
     * addresses. */
    enum { MOST_PADDING = 1 << 30, MOST_OFFSET = 1 << 21, ALIGNMENT = _Alignof(max_align_t) };
    __int128 first = type->true_lb, end = first + type->true_extent;
    __int128 low = first > 0 && first <= MOST_OFFSET ? 0 : first, high = end;
    const __int128 bounds[] = {type->lb, (__int128)type->lb + type->extent};
    for (size_t i = 0; i < OPAL_LENGTH(bounds); i++) {
        if (bounds[i] >= first - MOST_PADDING && bounds[i] <= end + MOST_PADDING) {
            low = OPAL_MIN(low, bounds[i]);
            high = OPAL_MAX(high, bounds[i]);
        }
    }
    __int128 last = count > 0 ? (__int128)(count - 1) * type->extent : 0;
    low = (low + OPAL_MIN(last, 0)) & -(__int128)ALIGNMENT;
    high = (high + OPAL_MAX(last, 0) + ALIGNMENT - 1) & -(__int128)ALIGNMENT;
    char *memory = high - low < PTRDIFF_MAX ? malloc(OPAL_MAX(high - low, 1)) : NULL;
    *buffer = (void *)((uintptr_t)memory - (uintptr_t)low);
    return memory;
}

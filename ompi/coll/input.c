/* Copies the short inputs of a nonblocking or persistent collective as it starts. */
#include "ompi/coll/input.h"

static coll_data pack(coll_schedule *schedule, coll_data data)
{
    coll_data packed = coll_scratch_bytes(schedule, coll_bytes(data));
    coll_copy(schedule, packed, data);
    return packed;
}

coll_data coll_input(coll_schedule *schedule, coll_data data)
{
    return coll_copies_input(schedule, coll_bytes(data)) ? pack(schedule, data) : data;
}

static bool is_sent(coll_targets targets, int index)
{
    return index != targets.in_place && !(targets.ranks && targets.ranks[index] == MPI_PROC_NULL);
}

/* Lists all blocks, with copies in place of the short ones. NULL if none is short, or there is no
 * memory. */
static const coll_data *pack_short_blocks(coll_schedule *schedule, const coll_blocks *blocks,
                                          coll_targets targets)
{
    int64_t total = 0;
    for (int i = 0; i < targets.count; i++) {
        int64_t bytes = coll_bytes(coll_block(blocks, i));
        if (is_sent(targets, i) && coll_copies_input(schedule, bytes))
            total += bytes;
    }
    if (!total)
        return NULL;
    int64_t used = targets.count * (int64_t)sizeof(coll_data);
    coll_data memory = coll_scratch_bytes(schedule, used + total);
    coll_data *list = (coll_data *)memory.buffer;
    for (int i = 0; list && i < targets.count; i++) {
        coll_data block = coll_block(blocks, i);
        list[i] = block;
        if (is_sent(targets, i) && coll_copies_input(schedule, coll_bytes(block))) {
            list[i] = coll_slice(memory, used, coll_bytes(block));
            coll_copy(schedule, list[i], block);
            used += coll_bytes(block);
        }
    }
    return list;
}

/* Copies each run of blocks that are sent, and leaves room for the others. Returns the first. */
static coll_data pack_equal_blocks(coll_schedule *schedule, coll_data block, coll_targets targets)
{
    int64_t bytes = coll_bytes(block);
    coll_row from = coll_row_of(block, targets.count);
    coll_row to = {coll_scratch_bytes(schedule, bytes * targets.count), bytes, NULL};
    for (int first = 0, end; first < targets.count; first = end + 1) {
        for (end = first; end < targets.count && is_sent(targets, end);)
            end++;
        coll_copy(schedule, coll_span(&to, first, end - first),
                  coll_span(&from, first, end - first));
    }
    return coll_span(&to, 0, 1);
}

static bool sends_any(coll_targets targets)
{
    for (int i = 0; i < targets.count; i++)
        if (is_sent(targets, i))
            return true;
    return false;
}

const coll_blocks *coll_input_blocks(coll_schedule *schedule, const coll_blocks *blocks,
                                     coll_targets targets, coll_blocks *copies)
{
    if (!schedule->form.request || !sends_any(targets))
        return blocks;
    if (blocks->layout == COLL_VARIED || blocks->layout == COLL_TYPED) {
        *copies = (coll_blocks){.layout = COLL_RESOLVED,
                                .list = pack_short_blocks(schedule, blocks, targets)};
        return copies->list ? copies : blocks;
    }
    if (!coll_copies_input(schedule, coll_bytes(blocks->base)))
        return blocks;
    coll_data first = blocks->layout == COLL_SAME
                          ? pack(schedule, blocks->base)
                          : pack_equal_blocks(schedule, blocks->base, targets);
    *copies = (coll_blocks){.layout = blocks->layout, .base = first};
    return copies;
}

coll_blocks coll_keep_blocks(coll_schedule *schedule, const coll_blocks *blocks, int count)
{
    if (blocks->layout == COLL_SAME || blocks->layout == COLL_EQUAL) {
        coll_hold(schedule, blocks->base.type);
        return *blocks;
    }
    coll_data *list = coll_allocate(schedule, count * sizeof *list);
    for (int i = 0; list && i < count; i++) {
        list[i] = coll_block(blocks, i);
        coll_hold(schedule, list[i].type);
    }
    return (coll_blocks){.layout = COLL_RESOLVED, .list = list};
}

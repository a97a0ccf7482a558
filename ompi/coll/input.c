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

/* Lists all blocks, with copies in place of the short ones. NULL if none is short, or there is no
 * memory. */
static const coll_data *pack_short_blocks(coll_schedule *schedule, const coll_blocks *blocks,
                                          int count)
{
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        int64_t bytes = coll_bytes(coll_block(blocks, i));
        if (coll_copies_input(schedule, bytes))
            total += bytes;
    }
    if (!total)
        return NULL;
    int64_t used = count * (int64_t)sizeof(coll_data);
    coll_data memory = coll_scratch_bytes(schedule, used + total);
    coll_data *list = (coll_data *)memory.buffer;
    for (int i = 0; list && i < count; i++) {
        coll_data block = coll_block(blocks, i);
        list[i] = block;
        if (coll_copies_input(schedule, coll_bytes(block))) {
            list[i] = coll_slice(memory, used, coll_bytes(block));
            coll_copy(schedule, list[i], block);
            used += coll_bytes(block);
        }
    }
    return list;
}

const coll_blocks *coll_input_blocks(coll_schedule *schedule, const coll_blocks *blocks, int count,
                                     coll_blocks *copies)
{
    if (!schedule->form.request || !count)
        return blocks;
    if (blocks->layout == COLL_VARIED || blocks->layout == COLL_TYPED) {
        *copies = (coll_blocks){.layout = COLL_RESOLVED,
                                .list = pack_short_blocks(schedule, blocks, count)};
        return copies->list ? copies : blocks;
    }
    int64_t bytes = coll_bytes(blocks->base);
    if (!coll_copies_input(schedule, bytes))
        return blocks;
    coll_data all = coll_row_of(blocks->base, blocks->layout == COLL_SAME ? 1 : count).whole;
    *copies =
        (coll_blocks){.layout = blocks->layout, .base = coll_slice(pack(schedule, all), 0, bytes)};
    return copies;
}

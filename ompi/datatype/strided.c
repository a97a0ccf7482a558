/* Copies strided blocks. A call to memcpy for each short block would cost far more than its bytes,
 * so short blocks are cut into moves of a fixed width, and a loop makes a few such moves in each
 * iteration with their offsets in registers. */
#include "ompi/datatype/strided.h"

#include "ompi/datatype/datatype.h"
#include "opal/util/copy.h"

enum {
    MOST_MOVES = 4,
    WIDEST_MOVE = 16,
    UNROLLED = 8,
    FEW_REPETITIONS = 4,     /* fewer do not repay the planning */
    STRIP_REPETITIONS = 128, /* this many stay in the L1 cache between the passes over them */
};

/* Moves to repeat. Those of one block may overlap. */
typedef struct pass {
    int64_t width, move_count;
    char *to[MOST_MOVES];
    const char *from[MOST_MOVES];
    int64_t to_stride, from_stride;
    const int64_t *indices; /* or NULL; they multiply the stride of the side that is not packed */
    bool gather;
} pass;

OPAL_INLINE void repeat_indexed(const pass *given, int64_t count, int width, int move_count,
                                bool gather)
{
    const pass moves = *given; /* a copy, which the stores cannot alias */
    const int64_t *indices = moves.indices, first = indices[0];
#pragma GCC unroll 2
    for (int64_t k = 0; k < count; k++) {
        int64_t to = (gather ? k : indices[k] - first) * moves.to_stride;
        int64_t from = (gather ? indices[k] - first : k) * moves.from_stride;
#pragma GCC unroll 4
        for (int i = 0; i < move_count; i++)
            memcpy(moves.to[i] + to, moves.from[i] + from, width);
    }
}

OPAL_INLINE void repeat_strided(const pass *given, int64_t count, int width, int move_count)
{
    const pass moves = *given; /* a copy, which the stores cannot alias */
    int64_t to = 0, from = 0;
    for (; move_count == 1 && count >= UNROLLED; count -= UNROLLED) {
#pragma GCC unroll 8
        for (int i = 0; i < UNROLLED; i++, to += moves.to_stride, from += moves.from_stride)
            memcpy(moves.to[0] + to, moves.from[0] + from, width);
    }
#pragma GCC unroll 2
    for (; count > 0; count--, to += moves.to_stride, from += moves.from_stride) {
#pragma GCC unroll 4
        for (int i = 0; i < move_count; i++)
            memcpy(moves.to[i] + to, moves.from[i] + from, width);
    }
}

OPAL_INLINE void repeat_moves(const pass *moves, int64_t count, int width, int move_count)
{
    if (!moves->indices)
        repeat_strided(moves, count, width, move_count);
    else if (moves->gather)
        repeat_indexed(moves, count, width, move_count, true);
    else
        repeat_indexed(moves, count, width, move_count, false);
}

OPAL_INLINE void repeat_width(const pass *moves, int64_t count, int width)
{
    if (moves->move_count == 1)
        repeat_moves(moves, count, width, 1);
    else if (moves->move_count == 2)
        repeat_moves(moves, count, width, 2);
    else if (moves->move_count == 3)
        repeat_moves(moves, count, width, 3);
    else
        repeat_moves(moves, count, width, MOST_MOVES);
}

static void run_pass(const pass *moves, int64_t count)
{
    switch (moves->width) {
    case 1:
        repeat_width(moves, count, 1);
        break;
    case 2:
        repeat_width(moves, count, 2);
        break;
    case 4:
        repeat_width(moves, count, 4);
        break;
    case 8:
        repeat_width(moves, count, 8);
        break;
    case WIDEST_MOVE:
        repeat_width(moves, count, WIDEST_MOVE);
        break;
    default:
        for (int64_t i = 0; i < count; i++) {
            int64_t index = moves->indices ? moves->indices[i] - moves->indices[0] : i;
            opal_copy(moves->to[0] + (moves->gather ? i : index) * moves->to_stride,
                      moves->from[0] + (moves->gather ? index : i) * moves->from_stride,
                      moves->width);
        }
    }
}

/* How many of these blocks one pass can take, and with moves of what width. */
static int64_t plan_width(const ompi_block *blocks, int64_t block_count, int64_t *width)
{
    int64_t taken = 1;
    int shift = __builtin_ctz(WIDEST_MOVE);
    *width = blocks->length; /* a long block is one move */
    for (int64_t trying = 1; trying <= block_count; trying++) {
        shift = OPAL_MIN(shift, 63 - __builtin_clzll(blocks[trying - 1].length));
        int64_t moves = 0;
        for (int64_t i = 0; i < trying; i++)
            moves += ((blocks[i].length - 1) >> shift) + 1;
        if (moves > MOST_MOVES)
            break;
        taken = trying;
        *width = (int64_t)1 << shift;
    }
    return taken;
}

static void add_moves(pass *moves, char *to, const char *from, int64_t length)
{
    int64_t done = 0;
    do { /* no block is empty */
        int64_t offset = OPAL_MIN(done, length - moves->width);
        moves->to[moves->move_count] = to + offset;
        moves->from[moves->move_count++] = from + offset;
    } while ((done += moves->width) < length);
}

/* Copies `count` repetitions from the `first` on, a few blocks of each in one pass. */
static void copy_strip(const ompi_strided_block *strided, char *packed, void *memory, int64_t first,
                       int64_t count, bool gather)
{
    const int64_t *indices = strided->loop.indices;
    const ompi_block *block = strided->blocks, *end = block + strided->block_count;
    while (block < end) {
        pass moves; /* clearing its arrays would cost more than a few repetitions */
        moves.move_count = 0;
        moves.to_stride = gather ? strided->length : strided->loop.stride;
        moves.from_stride = gather ? strided->loop.stride : strided->length;
        moves.indices = indices ? indices + first : NULL;
        moves.gather = gather;
        for (int64_t left = plan_width(block, end - block, &moves.width); left > 0; left--) {
            char *place = ompi_displace(memory, block->displacement);
            add_moves(&moves, gather ? packed : place, gather ? place : packed, block->length);
            packed += block++->length;
        }
        run_pass(&moves, count);
    }
}

/* Copies one repetition. `width` is the length of every block, or 0. */
OPAL_INLINE void copy_blocks(const ompi_strided_block *strided, char *packed, void *memory,
                             bool gather, int width)
{
    const ompi_block *end = strided->blocks + strided->block_count;
    for (const ompi_block *block = strided->blocks; block < end; block++) {
        char *place = ompi_displace(memory, block->displacement);
        int64_t length = width ? width : block->length;
        opal_copy(gather ? packed : place, gather ? place : packed, length);
        packed += length;
    }
}

OPAL_INLINE void copy_once(const ompi_strided_block *strided, char *packed, void *memory,
                           bool gather)
{
    if (strided->even && strided->blocks->length == 8)
        copy_blocks(strided, packed, memory, gather, 8);
    else if (strided->even && strided->blocks->length == 4)
        copy_blocks(strided, packed, memory, gather, 4);
    else
        copy_blocks(strided, packed, memory, gather, 0);
}

bool ompi_copy_strided(void *packing, const ompi_strided_block *strided)
{
    ompi_packing *state = packing;
    bool by_strips = strided->block_count == 1 || strided->length <= OPAL_KIB / 4;
    for (int64_t done = 0, count; done < strided->loop.count; done += count) {
        void *memory = ompi_displace(state->buffer, strided->displacement +
                                                        ompi_loop_offset(&strided->loop, done));
        count = strided->loop.count - done;
        if (by_strips && count >= FEW_REPETITIONS) {
            if (strided->block_count > 1)
                count = OPAL_MIN(count, STRIP_REPETITIONS);
            copy_strip(strided, state->packed, memory, done, count, state->gather);
        } else {
            count = 1;
            if (state->gather)
                copy_once(strided, state->packed, memory, true);
            else
                copy_once(strided, state->packed, memory, false);
        }
        state->packed += count * strided->length;
    }
    return true;
}

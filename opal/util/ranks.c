/* Sequences of ranks, and the arithmetic of strided runs. */
#include "opal/util/ranks.h"

#include <stdlib.h>
#include <string.h>

opal_run opal_run_ascending(opal_run run)
{
    if (run.stride > 0)
        return run;
    return (opal_run){.first = opal_run_last(run), .stride = -run.stride, .count = run.count};
}

bool opal_run_is_within(opal_run run, int limit)
{
    int64_t last = run.first + ((int64_t)run.count - 1) * run.stride;
    return run.count > 0 && run.stride != 0 && run.first >= 0 && run.first < limit && last >= 0 &&
           last < limit;
}

/* The position of a number in a run, or -1. */
static int position_in(opal_run run, int number)
{
    int offset = number - run.first, position = offset / run.stride;
    return offset % run.stride == 0 && position >= 0 && position < run.count ? position : -1;
}

static void append_to_list(opal_ranks *ranks, opal_run run)
{
    size_t needed = (size_t)ranks->size + run.count;
    if (!ranks->list || needed > ranks->capacity) {
        ranks->capacity = OPAL_MAX(needed, ranks->capacity + ranks->capacity / 2);
        ranks->list = opal_resize(ranks->list, ranks->capacity, sizeof *ranks->list);
    }
    for (int i = 0; i < run.count; i++)
        ranks->list[ranks->size++] = run.first + i * run.stride;
}

static void turn_into_list(opal_ranks *ranks)
{
    ranks->size = 0;
    for (int i = 0; i < ranks->run_count; i++)
        append_to_list(ranks, ranks->runs[i]);
    ranks->run_count = 0;
}

static void drop_front(opal_run *run, int count)
{
    run->count -= count;
    if (run->count > 0)
        run->first += count * run->stride;
}

/* Returns how many of the run's ranks it added to the last run of the sequence. */
static int extend_last_run(opal_ranks *ranks, opal_run run)
{
    if (ranks->run_count == 0)
        return 0;
    opal_run *last = &ranks->runs[ranks->run_count - 1];
    int step = run.first - opal_run_last(*last);
    if (step == 0 || (last->count > 1 && step != last->stride))
        return 0;
    int taken = step == run.stride ? run.count : 1;
    last->stride = step;
    last->count += taken;
    return taken;
}

void opal_ranks_append(opal_ranks *ranks, opal_run run)
{
    OPAL_ASSERT(!ranks->index && run.stride != 0);
    while (run.count > 0 && !ranks->list) {
        int taken = extend_last_run(ranks, run);
        if (taken == 0 && ranks->run_count == OPAL_MAX_RUNS) {
            turn_into_list(ranks);
        } else if (taken == 0) {
            ranks->runs[ranks->run_count++] = (opal_run){run.first, 1, 1};
            taken = 1;
        }
        ranks->size += taken;
        drop_front(&run, taken);
    }
    if (ranks->list)
        append_to_list(ranks, run);
}

void opal_ranks_clear(opal_ranks *ranks)
{
    free(ranks->list);
    free(ranks->index);
    *ranks = (opal_ranks){0};
}

/* The run that holds a position, which it makes relative to that run. */
static const opal_run *run_at(const opal_ranks *ranks, int *position)
{
    OPAL_ASSERT(!ranks->list && *position >= 0 && *position < ranks->size);
    const opal_run *run = ranks->runs;
    for (; *position >= run->count; run++)
        *position -= run->count;
    return run;
}

int opal_ranks_at(const opal_ranks *ranks, int position)
{
    if (ranks->list)
        return ranks->list[position];
    const opal_run *run = run_at(ranks, &position);
    return run->first + position * run->stride;
}

/* The slot of the index that holds a rank's position, or else an empty one, which holds -1. */
static int *slot_of(const opal_ranks *ranks, int rank)
{
    uint64_t slots = 2 * (uint64_t)ranks->size;
    uint64_t at = (opal_mix(0, rank) >> 32) * slots >> 32;
    while (ranks->index[at] >= 0 && ranks->list[ranks->index[at]] != rank)
        at = at + 1 < slots ? at + 1 : 0;
    return &ranks->index[at];
}

static void make_index(opal_ranks *ranks)
{
    size_t slots = 2 * (size_t)ranks->size;
    ranks->index = opal_resize(NULL, slots, sizeof *ranks->index);
    memset(ranks->index, -1, slots * sizeof *ranks->index);
    for (int position = 0; position < ranks->size; position++)
        *slot_of(ranks, ranks->list[position]) = position;
}

int opal_ranks_find(opal_ranks *ranks, int rank)
{
    if (ranks->list) {
        if (!ranks->index)
            make_index(ranks);
        return *slot_of(ranks, rank);
    }
    for (int i = 0, start = 0; i < ranks->run_count; start += ranks->runs[i++].count) {
        int position = position_in(ranks->runs[i], rank);
        if (position >= 0)
            return start + position;
    }
    return -1;
}

opal_run opal_ranks_take(const opal_ranks *ranks, opal_run *positions)
{
    opal_run taken = {opal_ranks_at(ranks, positions->first), 1, 1};
    if (!ranks->list && positions->count > 1) {
        int position = positions->first;
        const opal_run *run = run_at(ranks, &position);
        int ahead = positions->stride > 0 ? run->count - 1 - position : position;
        taken.count = OPAL_MIN(positions->count, ahead / abs(positions->stride) + 1);
        if (taken.count > 1)
            taken.stride = run->stride * positions->stride;
    }
    drop_front(positions, taken.count);
    return taken;
}

/* The numbers that two runs share, ascending, which form a run that may be empty. Walking the
 * sparser run finds the first two of them in about the square root of the range's length. */
static opal_run intersect(opal_run a, opal_run b)
{
    opal_run sparse = opal_run_ascending(abs(a.stride) > abs(b.stride) ? a : b);
    opal_run dense = opal_run_ascending(abs(a.stride) > abs(b.stride) ? b : a);
    int end = OPAL_MIN(opal_run_last(sparse), opal_run_last(dense));
    int64_t number = sparse.first;
    if (dense.first > sparse.first)
        number += (int64_t)(dense.first - sparse.first) / sparse.stride * sparse.stride;
    opal_run common = {.stride = 1};
    for (int64_t steps = 0; number <= end && steps <= 2 * (int64_t)dense.stride;
         steps++, number += sparse.stride) {
        if (position_in(dense, (int)number) < 0)
            continue;
        if (common.count == 1) {
            common.stride = (int)number - common.first;
            common.count = (end - common.first) / common.stride + 1;
            break;
        }
        common = (opal_run){(int)number, 1, 1};
    }
    return common;
}

int opal_ranks_common(const opal_ranks *ranks, const opal_ranks *other,
                      opal_run positions[OPAL_MAX_RUNS * OPAL_MAX_RUNS])
{
    OPAL_ASSERT(!ranks->list && !other->list);
    int count = 0;
    for (int i = 0, start = 0; i < ranks->run_count; start += ranks->runs[i++].count) {
        opal_run run = ranks->runs[i];
        for (int j = 0; j < other->run_count; j++) {
            opal_run common = intersect(run, other->runs[j]);
            if (common.count > 0)
                positions[count++] =
                    (opal_run){.first = start + position_in(run, common.first),
                               .stride = common.count > 1 ? common.stride / run.stride : 1,
                               .count = common.count};
        }
    }
    return count;
}

bool opal_ranks_equal(const opal_ranks *a, const opal_ranks *b)
{
    if (a->size != b->size || a->run_count != b->run_count)
        return false;
    if (a->list)
        return memcmp(a->list, b->list, a->size * sizeof *a->list) == 0;
    return memcmp(a->runs, b->runs, a->run_count * sizeof *a->runs) == 0;
}

uint64_t opal_ranks_hash(uint64_t seed, const opal_ranks *ranks)
{
    seed = opal_mix(seed, ranks->size);
    if (ranks->list)
        return opal_hash(seed, ranks->list, ranks->size * sizeof *ranks->list);
    return opal_hash(seed, ranks->runs, ranks->run_count * sizeof *ranks->runs);
}

/* The runs follow it, or if there are none, the list. */
typedef struct packed_header {
    uint32_t run_count, list_size;
} packed_header;

static size_t body_bytes(packed_header header)
{
    return header.run_count * sizeof(opal_run) + header.list_size * sizeof(int);
}

static size_t packed_bytes(packed_header header)
{
    return sizeof header + (body_bytes(header) + 7) / 8 * 8;
}

static packed_header header_of(const opal_ranks *ranks)
{
    return (packed_header){.run_count = ranks->run_count,
                           .list_size = ranks->list ? ranks->size : 0};
}

size_t opal_ranks_packed_bytes(const opal_ranks *ranks)
{
    return packed_bytes(header_of(ranks));
}

void opal_ranks_pack(const opal_ranks *ranks, void *into)
{
    packed_header *header = memset(into, 0, opal_ranks_packed_bytes(ranks));
    *header = header_of(ranks);
    memcpy(header + 1, ranks->list ? (const void *)ranks->list : ranks->runs, body_bytes(*header));
}

size_t opal_ranks_unpack(opal_ranks *ranks, const void *bytes, size_t available, int limit)
{
    const packed_header *header = bytes;
    if (available < sizeof *header || available < packed_bytes(*header) ||
        (header->run_count == 0) == (header->list_size == 0))
        return 0;
    const opal_run *runs = (const opal_run *)(header + 1);
    const int *list = (const int *)(header + 1);
    for (uint32_t i = 0; i < header->run_count + header->list_size; i++) {
        opal_run run = header->run_count ? runs[i] : (opal_run){list[i], 1, 1};
        if (!opal_run_is_within(run, limit) || run.count > limit - ranks->size) {
            opal_ranks_clear(ranks);
            return 0;
        }
        opal_ranks_append(ranks, run);
    }
    return packed_bytes(*header);
}

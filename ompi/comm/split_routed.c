/* Splits a large intracommunicator with no allgather, in 2 log2(size) exchanges.
 *
 * Each colour has an owner, which its hash picks. In step k a rank passes on, to the rank 2^k
 * ahead, the choices whose remaining distance to their owner has that bit set. The owner orders its
 * members, and their group goes back by the same steps in reverse. A rank holds about one colour in
 * each step, and regular choices merge into runs on the way. So what a rank sends and stores
 * follows the groups as they are stored, and not the parent's size. */
#include <stdlib.h>
#include <string.h>

#include "ompi/comm/split.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"
#include "ompi/p2p/p2p.h"

enum { MOST_STEPS = 31 };

/* A run of ranks that chose one colour, and whose keys form a run too. */
typedef struct choices {
    int64_t colour, key_stride;
    int32_t key;
    opal_run ranks;
} choices;

/* The ranks of a colour, in their new order, follow this as opal_ranks_pack() writes them. */
typedef struct result {
    int64_t colour;
    uint64_t bytes; /* with this header, and a multiple of 8 */
} result;

typedef struct buffer {
    char *data;
    uint64_t bytes;
} buffer;

static void *extend(buffer *grown, size_t bytes)
{
    grown->data = opal_resize(grown->data, 1, grown->bytes + bytes);
    grown->bytes += bytes;
    return grown->data + grown->bytes - bytes;
}

static int malformed(void)
{
    return ompi_error(MPI_ERR_INTERN, "another rank sent a malformed part of the split");
}

static ompi_request *post_send(ompi_comm *comm, const void *data, uint64_t bytes, int to)
{
    return ompi_post_send(data, (int64_t)bytes, ompi_type(MPI_BYTE), to, OMPI_TAG_SPLIT, comm,
                          OMPI_CONTEXT_INTERNAL);
}

static int receive(ompi_comm *comm, void *data, uint64_t bytes, int from)
{
    return ompi_request_await(ompi_post_recv(data, (int64_t)bytes, ompi_type(MPI_BYTE), from,
                                             OMPI_TAG_SPLIT, comm, OMPI_CONTEXT_INTERNAL),
                              NULL);
}

/* Sends `out` to the rank so far ahead, and frees it. Appends to `in` what the rank as far behind
 * sends. */
static int shift(ompi_comm *comm, int64_t distance, buffer out, buffer *in)
{
    int to = (int)((comm->rank + distance + comm->size) % comm->size);
    int from = (int)((comm->rank - distance + comm->size) % comm->size);
    ompi_request *sends[] = {post_send(comm, &out.bytes, sizeof out.bytes, to), NULL};
    if (out.bytes)
        sends[1] = post_send(comm, out.data, out.bytes, to);
    uint64_t bytes = 0;
    int error = receive(comm, &bytes, sizeof bytes, from);
    if (!error && bytes > 2 * sizeof(choices) * (uint64_t)comm->size)
        error = malformed();
    if (!error && bytes)
        error = receive(comm, extend(in, bytes), bytes, from);
    for (size_t i = 0; i < OPAL_LENGTH(sends) && sends[i]; i++) {
        int outcome = ompi_request_await(sends[i], NULL);
        error = error ? error : outcome;
    }
    free(out.data);
    return error;
}

/* Towards the owners */

static size_t count_choices(buffer held)
{
    return held.bytes / sizeof(choices);
}

static int64_t last_key(const choices *run)
{
    return run->key + (run->ranks.count - 1) * run->key_stride;
}

static bool are_sound(buffer in, int size)
{
    const choices *all = (const choices *)in.data;
    for (size_t i = 0; i < count_choices(in); i++)
        if (!opal_run_is_within(all[i].ranks, size) || all[i].ranks.stride < 0 ||
            all[i].key_stride < -(int64_t)UINT32_MAX || all[i].key_stride > UINT32_MAX)
            return false;
    return in.bytes % sizeof(choices) == 0;
}

static int by_colour_and_rank(const void *left, const void *right)
{
    const choices *a = left, *b = right;
    if (a->colour != b->colour)
        return a->colour < b->colour ? -1 : 1;
    return (a->ranks.first > b->ranks.first) - (a->ranks.first < b->ranks.first);
}

static bool continues(const choices *run, int stride, int64_t key_stride)
{
    return run->ranks.count == 1 || (run->ranks.stride == stride && run->key_stride == key_stride);
}

/* The choices that we hold come from a window of ranks that ends at ours, and may wrap around. A
 * run across its gap would interleave with those that come later. */
static bool join(choices *run, const choices *next, int own_rank)
{
    int stride = next->ranks.first - opal_run_last(run->ranks);
    int64_t key_stride = next->key - last_key(run);
    if (run->colour != next->colour || stride <= 0 ||
        (run->ranks.first > own_rank) != (next->ranks.first > own_rank) ||
        !continues(run, stride, key_stride) || !continues(next, stride, key_stride))
        return false;
    run->ranks.stride = stride;
    run->ranks.count += next->ranks.count;
    run->key_stride = key_stride;
    return true;
}

static void merge(buffer *held, buffer in, int own_rank)
{
    if (!in.bytes)
        return;
    memcpy(extend(held, in.bytes), in.data, in.bytes);
    choices *all = (choices *)held->data;
    qsort(all, count_choices(*held), sizeof *all, by_colour_and_rank);
    size_t count = 1;
    for (size_t i = 1; i < count_choices(*held); i++)
        if (!join(&all[count - 1], &all[i], own_rank))
            all[count++] = all[i];
    held->bytes = count * sizeof *all;
}

static buffer take_departing(const ompi_comm *comm, buffer *held, int64_t distance)
{
    buffer out = {opal_resize(NULL, 1, held->bytes), 0};
    choices *all = (choices *)held->data, *departing = (choices *)out.data;
    size_t kept = 0, sent = 0;
    for (size_t i = 0; i < count_choices(*held); i++) {
        int64_t owner = (int64_t)(opal_mix(0, all[i].colour) % comm->size);
        if ((owner - comm->rank + comm->size) % comm->size & distance)
            departing[sent++] = all[i];
        else
            all[kept++] = all[i];
    }
    held->bytes = kept * sizeof *all;
    out.bytes = sent * sizeof *all;
    return out;
}

/* The distinct colours of sorted choices. */
static buffer colours_of(buffer in)
{
    buffer colours = {0};
    const choices *all = (const choices *)in.data;
    for (size_t i = 0; i < count_choices(in); i++)
        if (i == 0 || all[i].colour != all[i - 1].colour)
            *(int64_t *)extend(&colours, sizeof(int64_t)) = all[i].colour;
    return colours;
}

/* At an owner */

static bool keys_follow_ranks(const choices *runs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (runs[i].key_stride < 0 || (i > 0 && runs[i].key < last_key(&runs[i - 1])))
            return false;
    return true;
}

static opal_ranks order_members(const choices *runs, size_t count)
{
    opal_ranks ranks = {0};
    size_t members = 0;
    if (keys_follow_ranks(runs, count)) {
        for (size_t i = 0; i < count; i++)
            opal_ranks_append(&ranks, runs[i].ranks);
        return ranks;
    }
    for (size_t i = 0; i < count; i++)
        members += runs[i].ranks.count;
    ompi_split_member *all = opal_resize(NULL, members, sizeof *all), *next = all;
    for (size_t i = 0; i < count; i++)
        for (int j = 0; j < runs[i].ranks.count; j++)
            *next++ = (ompi_split_member){.key = (int)(runs[i].key + j * runs[i].key_stride),
                                          .rank = runs[i].ranks.first + j * runs[i].ranks.stride};
    ranks = ompi_split_order(all, members);
    free(all);
    return ranks;
}

static buffer decide(buffer held)
{
    buffer results = {0};
    const choices *all = (const choices *)held.data;
    for (size_t first = 0, end = 0; first < count_choices(held); first = end) {
        while (end < count_choices(held) && all[end].colour == all[first].colour)
            end++;
        opal_ranks ranks = order_members(&all[first], end - first);
        size_t bytes = sizeof(result) + opal_ranks_packed_bytes(&ranks);
        result *made = extend(&results, bytes);
        *made = (result){.colour = all[first].colour, .bytes = bytes};
        opal_ranks_pack(&ranks, made + 1);
        opal_ranks_clear(&ranks);
    }
    return results;
}

/* Back to the members */

/* Searches unchecked results. */
static const result *find_result(buffer results, int64_t colour)
{
    for (size_t at = 0; results.bytes - at >= sizeof(result);) {
        const result *each = (const result *)(results.data + at);
        if (each->bytes < sizeof *each || each->bytes > results.bytes - at ||
            each->bytes % _Alignof(result))
            break;
        if (each->colour == colour)
            return each;
        at += each->bytes;
    }
    return NULL;
}

static buffer results_for(buffer results, buffer colours)
{
    buffer out = {0};
    for (size_t i = 0; i < colours.bytes / sizeof(int64_t); i++) {
        const result *found = find_result(results, ((const int64_t *)colours.data)[i]);
        if (found)
            memcpy(extend(&out, found->bytes), found, found->bytes);
    }
    return out;
}

static int unpack_group(ompi_comm *comm, const result *ours, ompi_group **group)
{
    opal_ranks ranks = {0};
    if (!ours || !opal_ranks_unpack(&ranks, ours + 1, ours->bytes - sizeof *ours, comm->size))
        return malformed();
    *group = ompi_group_select_ranks(comm->group, &ranks);
    opal_ranks_clear(&ranks);
    return MPI_SUCCESS;
}

int ompi_split_routed(ompi_comm *comm, int64_t colour, int key, ompi_group **group)
{
    buffer held = {0}, asked[MOST_STEPS] = {0}; /* the colours that came in each step */
    if (colour != OMPI_NO_COLOUR)
        *(choices *)extend(&held, sizeof(choices)) =
            (choices){.colour = colour, .key = key, .ranks = {comm->rank, 1, 1}};
    int steps = 0, error = MPI_SUCCESS;
    for (int64_t distance = 1; distance < comm->size && !error; distance *= 2) {
        buffer in = {0};
        error = shift(comm, distance, take_departing(comm, &held, distance), &in);
        if (!error && !are_sound(in, comm->size))
            error = malformed();
        if (!error) {
            asked[steps++] = colours_of(in);
            merge(&held, in, comm->rank);
        }
        free(in.data);
    }
    buffer results = decide(held);
    free(held.data);
    while (steps-- > 0) {
        if (!error)
            error =
                shift(comm, -((int64_t)1 << steps), results_for(results, asked[steps]), &results);
        free(asked[steps].data);
    }
    if (!error && colour != OMPI_NO_COLOUR)
        error = unpack_group(comm, find_result(results, colour), group);
    free(results.data);
    return error;
}

/* Makes, merges and finishes lists of partial results. */
#include "ompi/coll/partials.h"

#include "ompi/op/op.h"
#include "opal/util/copy.h"

/* The canonical tree is a perfect one over two places for each leaf. A rank that is a leaf by
 * itself has both. A list is a header, and then entries in ascending order. */
typedef struct subtree {
    uint32_t first, width;
} subtree;

typedef struct header {
    uint32_t length, value_bytes;
} header;

struct coll_partials {
    const ompi_op *op;
    int64_t value_bytes, entry_bytes, list_bytes;
    coll_data like;    /* an operand */
    coll_data room[2]; /* for two operands, unless packed ones will do */
    char *merged;
};

typedef struct conversion {
    coll_partials *partials;
    coll_data value;
    void *list;
    subtree own;
} conversion;

int coll_partials_in_range(int size)
{
    return OPAL_MIN(size, 2 * (32 - __builtin_clz(size)));
}

/* Within a host, the order of the caches may scatter the ranks. */
int coll_partials_in_hierarchy(const opal_hostmap *hosts)
{
    int values = OPAL_MAX(coll_partials_in_range(hosts->size), hosts->most);
    return hosts->consecutive ? values : hosts->size;
}

int64_t coll_partials_bytes(int values, int64_t bytes)
{
    return (int64_t)sizeof(header) + values * ((int64_t)sizeof(subtree) + bytes);
}

static void set_header(void *list, int64_t length, int64_t value_bytes)
{
    memcpy(list, &(header){(uint32_t)length, (uint32_t)value_bytes}, sizeof(header));
}

void coll_partials_clear(void *list)
{
    set_header(list, sizeof(header), 0);
}

static bool is_valid(const coll_partials *partials, const void *list)
{
    header said;
    memcpy(&said, list, sizeof said);
    return said.value_bytes == partials->value_bytes && said.length <= partials->list_bytes &&
           said.length > sizeof said && (said.length - sizeof said) % partials->entry_bytes == 0;
}

static subtree subtree_of(const char *entry)
{
    subtree found;
    memcpy(&found, entry, sizeof found);
    return found;
}

/* The left entry gets the combined value. */
static void combine_entries(const coll_partials *partials, char *left, const char *right)
{
    coll_data like = partials->like;
    left += sizeof(subtree);
    right += sizeof(subtree);
    if (!partials->room[0].type) {
        ompi_op_combine_on_host(partials->op, left, right, left, like.count, like.type);
        return;
    }
    void *first = (void *)partials->room[0].buffer, *second = (void *)partials->room[1].buffer;
    ompi_scatter_bytes(left, first, like.type, 0, partials->value_bytes);
    ompi_scatter_bytes(right, second, like.type, 0, partials->value_bytes);
    ompi_op_combine_on_host(partials->op, first, second, second, like.count, like.type);
    ompi_gather_bytes(left, second, like.type, 0, partials->value_bytes);
}

/* Joins the last two entries for as long as they are siblings. Returns the new end. */
static char *join_siblings(const coll_partials *partials, const char *start, char *end)
{
    for (int64_t each = partials->entry_bytes; end - start >= 2 * each; end -= each) {
        subtree left = subtree_of(end - 2 * each), right = subtree_of(end - each);
        if (left.width != right.width || (left.first ^ right.first) != left.width)
            break;
        combine_entries(partials, end - 2 * each, end - each);
        left.width *= 2;
        memcpy(end - 2 * each, &left, sizeof left);
    }
    return end;
}

bool coll_partials_merge(coll_partials *partials, void *out, const void *left, const void *right)
{
    if (!is_valid(partials, left) || !is_valid(partials, right)) {
        coll_partials_clear(out);
        return false;
    }
    const char *next[] = {(const char *)left + sizeof(header),
                          (const char *)right + sizeof(header)};
    const char *ends[] = {(const char *)left + coll_partials_length(left),
                          (const char *)right + coll_partials_length(right)};
    char *start = partials->merged, *end = start;
    while (next[0] < ends[0] || next[1] < ends[1]) {
        int side = next[0] == ends[0] ||
                   (next[1] < ends[1] && subtree_of(next[1]).first < subtree_of(next[0]).first);
        opal_copy(end, next[side], partials->entry_bytes);
        next[side] += partials->entry_bytes;
        end = join_siblings(partials, start, end + partials->entry_bytes);
    }
    int64_t length = (int64_t)sizeof(header) + (end - start);
    if (length > partials->list_bytes) {
        coll_partials_clear(out);
        return false;
    }
    memcpy((char *)out + sizeof(header), start, end - start);
    set_header(out, length, partials->value_bytes);
    return true;
}

static int make_list(coll_schedule *schedule, void *state)
{
    const conversion *given = state;
    const coll_partials *partials = given->partials;
    char *entry = (char *)given->list + sizeof(header);
    set_header(given->list, coll_partials_bytes(1, partials->value_bytes), partials->value_bytes);
    memcpy(entry, &given->own, sizeof given->own);
    ompi_gather_bytes(entry + sizeof given->own, given->value.buffer, given->value.type, 0,
                      partials->value_bytes);
    return MPI_SUCCESS;
}

static int finish_list(coll_schedule *schedule, void *state)
{
    const conversion *given = state;
    const coll_partials *partials = given->partials;
    if (!is_valid(partials, given->list))
        return MPI_ERR_TRUNCATE;
    const char *start = (const char *)given->list + sizeof(header);
    const char *end = (const char *)given->list + coll_partials_length(given->list);
    memcpy(partials->merged, start, partials->entry_bytes);
    for (const char *entry = start; (entry += partials->entry_bytes) < end;)
        combine_entries(partials, partials->merged, entry);
    ompi_scatter_bytes(partials->merged + sizeof(subtree), (void *)given->value.buffer,
                       given->value.type, 0, partials->value_bytes);
    return MPI_SUCCESS;
}

static subtree subtree_of_rank(int rank, int size)
{
    coll_leaves leaves = coll_leaves_of(size);
    if (rank < 2 * leaves.pairs)
        return (subtree){rank, 1};
    return (subtree){2 * (uint32_t)coll_leaf_of(leaves, rank), 2};
}

coll_data coll_partials_begin(coll_schedule *schedule, coll_data in, int values)
{
    int64_t bytes = coll_bytes(in), list_bytes = coll_partials_bytes(values, bytes);
    coll_data list = coll_scratch_bytes(schedule, list_bytes);
    coll_partials *partials = coll_allocate(schedule, sizeof *partials);
    if (!partials)
        return list;
    *partials = (coll_partials){.op = schedule->op,
                                .value_bytes = bytes,
                                .entry_bytes = (int64_t)sizeof(subtree) + bytes,
                                .list_bytes = list_bytes,
                                .like = in,
                                .merged = coll_allocate(schedule, 2 * list_bytes)};
    for (int i = 0; i < 2 && (schedule->op->function || !in.type->dense); i++)
        partials->room[i] = coll_scratch(schedule, in.count, in.type);
    coll_hold(schedule, in.type);
    conversion made = {partials, in, (void *)list.buffer,
                       subtree_of_rank(schedule->rank, schedule->size)};
    coll_call(schedule, make_list, &made, sizeof made);
    schedule->partials = partials;
    return list;
}

void coll_partials_end(coll_schedule *schedule, coll_data out, coll_data list)
{
    conversion made = {schedule->partials, out, (void *)list.buffer};
    schedule->partials = NULL;
    if (out.type)
        coll_call(schedule, finish_list, &made, sizeof made);
}

/* Random nested types, each with its type map written out as the standard defines it. Every
 * constructor is called in both forms, and its result is decoded and compared with its arguments.
 */
#ifndef TEST_MODEL_H
#define TEST_MODEL_H

#include <mpi.h>
#include <stdbool.h>

#include "check.h"

enum { MOST_ELEMENTS = 3000, MOST_BLOCKS = 24 };

typedef struct element {
    MPI_Aint displacement;
    int size;         /* also its alignment */
    MPI_Aint padding; /* after it, in the part that it came from */
} element;

typedef struct model {
    MPI_Datatype type;
    bool named, marked;
    MPI_Aint lb_marker, ub_marker;
    int count;
    element elements[MOST_ELEMENTS];
    MPI_Aint size, lb, extent, true_lb, true_extent;
} model;

static uint64_t seed;

static int between(int low, int high)
{
    return low + (int)random_below(&seed, high - low + 1);
}

static MPI_Datatype type_of_size(int size)
{
    return size == 1 ? MPI_CHAR : size == 2 ? MPI_SHORT : size == 4 ? MPI_INT : MPI_DOUBLE;
}

static void measure(model *m)
{
    MPI_Aint low = 0, high = 0, end = 0, alignment = 1;
    m->size = 0;
    for (int i = 0; i < m->count; i++) {
        element e = m->elements[i];
        low = i == 0 || e.displacement < low ? e.displacement : low;
        high = i == 0 || e.displacement + e.size > high ? e.displacement + e.size : high;
        MPI_Aint padded = e.displacement + e.size + e.padding;
        end = i == 0 || padded > end ? padded : end;
        alignment = e.size > alignment ? e.size : alignment;
        m->size += e.size;
    }
    m->true_lb = low;
    m->true_extent = high - low;
    m->lb = m->marked ? m->lb_marker : low;
    m->extent = m->marked ? m->ub_marker - m->lb_marker
                          : (end - low + alignment - 1) / alignment * alignment;
    for (element *e = m->elements; !m->marked && e < m->elements + m->count; e++)
        e->padding = low + m->extent - e->displacement - e->size;
}

static void mark(model *m, MPI_Aint lb, MPI_Aint extent)
{
    m->marked = true;
    m->lb_marker = lb;
    m->ub_marker = lb + extent;
}

static void place(model *m, const model *part, MPI_Aint displacement, int length)
{
    for (int i = 0; i < length; i++, displacement += part->extent) {
        for (int j = 0; j < part->count; j++) {
            CHECK(m->count < MOST_ELEMENTS);
            m->elements[m->count] = part->elements[j];
            m->elements[m->count++].displacement += displacement;
        }
        if (part->marked && (!m->marked || part->lb_marker + displacement < m->lb_marker))
            m->lb_marker = part->lb_marker + displacement;
        if (part->marked && (!m->marked || part->ub_marker + displacement > m->ub_marker))
            m->ub_marker = part->ub_marker + displacement;
        m->marked |= part->marked;
    }
}

static void free_model(model *m)
{
    if (!m->named)
        MPI_Type_free(&m->type);
    free(m);
}

static void check_bounds(MPI_Datatype type, const model *m)
{
    MPI_Aint lb, extent;
    int size;
    MPI_Type_size(type, &size);
    CHECK_EQ(size, m->size);
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK_EQ(lb, m->lb);
    CHECK_EQ(extent, m->extent);
    MPI_Type_get_true_extent(type, &lb, &extent);
    CHECK_EQ(lb, m->true_lb);
    CHECK_EQ(extent, m->true_extent);
}

/* What decoding must give. */
typedef struct contents {
    bool large;
    int combiner, integer_count, address_count, large_count, part_count;
    int integers[3 * MOST_BLOCKS];
    MPI_Aint addresses[MOST_BLOCKS];
    MPI_Count larges[3 * MOST_BLOCKS];
    model *parts[MOST_BLOCKS];
} contents;

typedef enum role { INTEGER, NUMBER, ADDRESS } role;

/* An argument in all the forms in which it may be passed. */
typedef struct argument {
    int narrow[MOST_BLOCKS];
    MPI_Count wide[MOST_BLOCKS];
} argument;

static void note(contents *c, role kind, argument *given, int count)
{
    for (int i = 0; i < count; i++) {
        given->wide[i] = given->narrow[i];
        if (kind != INTEGER && c->large)
            c->larges[c->large_count++] = given->wide[i];
        else if (kind == ADDRESS)
            c->addresses[c->address_count++] = given->wide[i];
        else
            c->integers[c->integer_count++] = given->narrow[i];
    }
}

static int noted(contents *c, role kind, int value)
{
    note(c, kind, &(argument){.narrow = {value}}, 1);
    return value;
}

static void check_contents(MPI_Datatype type, const contents *c)
{
    contents got = {0};
    MPI_Datatype types[MOST_BLOCKS];
    MPI_Count counts[4];
    MPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &got.combiner);
    CHECK_EQ(got.combiner, c->combiner);
    CHECK(counts[0] == c->integer_count && counts[1] == c->address_count);
    CHECK(counts[2] == c->large_count && counts[3] == c->part_count);
    if (c->large || between(0, 1)) {
        MPI_Type_get_contents_c(type, counts[0], counts[1], counts[2], counts[3], got.integers,
                                got.addresses, got.larges, types);
    } else {
        int few[3];
        MPI_Type_get_envelope(type, &few[0], &few[1], &few[2], &got.combiner);
        CHECK(few[0] == counts[0] && few[1] == counts[1] && few[2] == counts[3]);
        MPI_Type_get_contents(type, few[0], few[1], few[2], got.integers, got.addresses, types);
    }
    CHECK(!memcmp(got.integers, c->integers, sizeof got.integers));
    CHECK(!memcmp(got.addresses, c->addresses, sizeof got.addresses));
    CHECK(!memcmp(got.larges, c->larges, sizeof got.larges));
    for (int i = 0; i < c->part_count; i++) {
        check_bounds(types[i], c->parts[i]);
        if (c->parts[i]->named)
            CHECK(types[i] == c->parts[i]->type);
        else
            MPI_Type_free(&types[i]);
    }
}

static model *random_model(int depth, int room);

static void make_named(model *m, int room)
{
    static const struct {
        MPI_Datatype type;
        int value_size, index_offset;
    } pairs[] = {{MPI_SHORT_INT, 2, 4}, {MPI_DOUBLE_INT, 8, 8}, {MPI_2INT, 4, 4}};
    m->named = true;
    if (room > 1 && between(0, 5) == 0) {
        int i = between(0, LENGTH(pairs) - 1);
        m->type = pairs[i].type;
        m->elements[m->count++] = (element){0, pairs[i].value_size, 0};
        m->elements[m->count++] = (element){pairs[i].index_offset, 4, 0};
    } else {
        m->elements[m->count++] = (element){0, 1 << between(0, 3), 0};
        m->type = type_of_size(m->elements[0].size);
    }
}

/* A count of copies that keeps within the room, is mostly small and sometimes 0. */
static int some(int room)
{
    int count = between(0, 20) == 0 ? 0 : between(1, between(0, 2) ? 3 : MOST_BLOCKS);
    return count < room ? count : room;
}

static int at_least_1(int value)
{
    return value > 1 ? value : 1;
}

#define MAKE(name, ...) (c->large ? name##_c(__VA_ARGS__, &m->type) : name(__VA_ARGS__, &m->type))

static void make_vector(model *m, contents *c, const model *old, int room)
{
    int count = noted(c, NUMBER, some(room));
    int length = noted(c, NUMBER, some(room / at_least_1(count)));
    int stride = (length + between(0, 2)) * (between(0, 4) ? 1 : -1);
    MPI_Aint bytes = stride * old->extent;
    if (c->combiner == MPI_COMBINER_VECTOR) {
        noted(c, NUMBER, stride);
        MAKE(MPI_Type_vector, count, length, stride, old->type);
    } else {
        bytes = noted(c, ADDRESS, (int)bytes + between(0, 1) * between(0, 9));
        MAKE(MPI_Type_create_hvector, count, length, bytes, old->type);
    }
    for (int i = 0; i < count; i++)
        place(m, old, i * bytes, length);
}

static void call_list(model *m, const contents *c, int count, argument *lengths, argument *places)
{
    MPI_Datatype types[MOST_BLOCKS] = {0}, *result = &m->type;
    for (int i = 0; i < c->part_count; i++)
        types[i] = c->parts[i]->type;
    int length = lengths->narrow[0];
    if (c->combiner == MPI_COMBINER_HINDEXED_BLOCK)
        MAKE(MPI_Type_create_hindexed_block, count, length, places->wide, types[0]);
    else if (c->combiner == MPI_COMBINER_INDEXED_BLOCK && c->large)
        MPI_Type_create_indexed_block_c(count, length, places->wide, types[0], result);
    else if (c->combiner == MPI_COMBINER_INDEXED_BLOCK)
        MPI_Type_create_indexed_block(count, length, places->narrow, types[0], result);
    else if (c->combiner == MPI_COMBINER_INDEXED && c->large)
        MPI_Type_indexed_c(count, lengths->wide, places->wide, types[0], result);
    else if (c->combiner == MPI_COMBINER_INDEXED)
        MPI_Type_indexed(count, lengths->narrow, places->narrow, types[0], result);
    else if (c->combiner == MPI_COMBINER_HINDEXED && c->large)
        MPI_Type_create_hindexed_c(count, lengths->wide, places->wide, types[0], result);
    else if (c->combiner == MPI_COMBINER_HINDEXED)
        MPI_Type_create_hindexed(count, lengths->narrow, places->wide, types[0], result);
    else if (c->large)
        MPI_Type_create_struct_c(count, lengths->wide, places->wide, types, result);
    else
        MPI_Type_create_struct(count, lengths->narrow, places->wide, types, result);
}

static void make_list(model *m, contents *c, int depth, int room)
{
    bool one_length =
        c->combiner == MPI_COMBINER_INDEXED_BLOCK || c->combiner == MPI_COMBINER_HINDEXED_BLOCK;
    bool scaled = c->combiner == MPI_COMBINER_INDEXED || c->combiner == MPI_COMBINER_INDEXED_BLOCK;
    bool is_struct = c->combiner == MPI_COMBINER_STRUCT;
    int count = noted(c, NUMBER, some(is_struct ? room : room / at_least_1(c->parts[0]->count)));
    int next = between(-3, 3), direction = between(0, 4) ? 1 : -1, widest_gap = between(0, 2) * 3;
    argument lengths = {0}, places = {0};
    for (int i = 0; i < count; i++) {
        if (is_struct)
            c->parts[c->part_count++] = random_model(between(0, depth - 1), room / count);
        const model *old = c->parts[is_struct ? i : 0];
        int length =
            one_length && i ? lengths.narrow[0] : some(room / count / at_least_1(old->count));
        lengths.narrow[i] = length;
        places.narrow[i] = direction * next;
        place(m, old, places.narrow[i] * (scaled ? old->extent : 1), length);
        next += length * (scaled ? 1 : (int)labs(old->extent)) + between(0, widest_gap);
    }
    note(c, NUMBER, &lengths, one_length ? 1 : count);
    note(c, scaled ? NUMBER : ADDRESS, &places, count);
    call_list(m, c, count, &lengths, &places);
}

/* Places the cells of an array for which `wanted[dimension][index]` holds in every dimension. */
static void place_cells(model *m, const model *old, int ndims, const int sizes[], int order,
                        bool wanted[][MOST_BLOCKS])
{
    int cells = 1;
    for (int i = 0; i < ndims; i++)
        cells *= sizes[i];
    for (int cell = 0; cell < cells; cell++) {
        bool ours = true;
        for (int i = 0, rest = cell; i < ndims; i++) {
            int dimension = order == MPI_ORDER_C ? ndims - 1 - i : i;
            ours &= wanted[dimension][rest % sizes[dimension]];
            rest /= sizes[dimension];
        }
        place(m, old, cell * old->extent, ours);
    }
    mark(m, 0, cells * old->extent);
}

static void random_sizes(argument *sizes, int ndims, int room)
{
    for (int i = 0; i < ndims; i++) {
        sizes->narrow[i] = at_least_1(some(room));
        room /= sizes->narrow[i];
    }
}

static void make_subarray(model *m, contents *c, const model *old, int room)
{
    int ndims = noted(c, INTEGER, between(1, 3));
    argument sizes = {0}, subsizes = {0}, starts = {0};
    bool wanted[3][MOST_BLOCKS] = {0};
    random_sizes(&sizes, ndims, room);
    for (int i = 0; i < ndims; i++) {
        subsizes.narrow[i] = between(1, sizes.narrow[i]);
        starts.narrow[i] = between(0, sizes.narrow[i] - subsizes.narrow[i]);
        memset(&wanted[i][starts.narrow[i]], true, subsizes.narrow[i]);
    }
    note(c, NUMBER, &sizes, ndims);
    note(c, NUMBER, &subsizes, ndims);
    note(c, NUMBER, &starts, ndims);
    int order = noted(c, INTEGER, between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN);
    if (c->large)
        MPI_Type_create_subarray_c(ndims, sizes.wide, subsizes.wide, starts.wide, order, old->type,
                                   &m->type);
    else
        MPI_Type_create_subarray(ndims, sizes.narrow, subsizes.narrow, starts.narrow, order,
                                 old->type, &m->type);
    place_cells(m, old, ndims, sizes.narrow, order, wanted);
}

static void make_darray(model *m, contents *c, const model *old, int room)
{
    int ndims = between(1, 3), size = 1, rank = 0;
    argument sizes = {0}, distribs = {0}, dargs = {0}, grid = {0};
    bool wanted[3][MOST_BLOCKS] = {0};
    random_sizes(&sizes, ndims, room);
    for (int i = 0; i < ndims; i++) {
        int distrib = distribs.narrow[i] = between(MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC);
        int processes = grid.narrow[i] = distrib == MPI_DISTRIBUTE_NONE ? 1 : between(1, 3);
        int coordinate = between(0, processes - 1), more = between(0, 2);
        int block = distrib == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes.narrow[i] - 1) / processes + 1;
        dargs.narrow[i] = more ? block + more : MPI_DISTRIBUTE_DFLT_DARG;
        for (int j = 0; j < sizes.narrow[i]; j++)
            wanted[i][j] = j / (block + more) % processes == coordinate;
        size *= processes;
        rank = rank * processes + coordinate;
    }
    note(c, INTEGER, &(argument){.narrow = {size, rank, ndims}}, 3);
    note(c, NUMBER, &sizes, ndims);
    note(c, INTEGER, &distribs, ndims);
    note(c, INTEGER, &dargs, ndims);
    note(c, INTEGER, &grid, ndims);
    int order = noted(c, INTEGER, between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN);
    if (c->large)
        MPI_Type_create_darray_c(size, rank, ndims, sizes.wide, distribs.narrow, dargs.narrow,
                                 grid.narrow, order, old->type, &m->type);
    else
        MPI_Type_create_darray(size, rank, ndims, sizes.narrow, distribs.narrow, dargs.narrow,
                               grid.narrow, order, old->type, &m->type);
    place_cells(m, old, ndims, sizes.narrow, order, wanted);
}

static void make_resized(model *m, contents *c, const model *old)
{
    int lb = noted(c, ADDRESS, between(-8, 8));
    int extent =
        ((int)old->true_extent + between(0, 1) * between(-2, 9)) * (between(0, 5) ? 1 : -1);
    noted(c, ADDRESS, extent);
    MAKE(MPI_Type_create_resized, old->type, lb, extent);
    place(m, old, 0, 1);
    mark(m, lb, extent);
}

static void make_derived(model *m, contents *c, int depth, int room)
{
    if (c->combiner == MPI_COMBINER_STRUCT) {
        make_list(m, c, depth, room);
        return;
    }
    model *old = c->parts[c->part_count++] = random_model(depth - 1, at_least_1(room / 3));
    int copies = room / at_least_1(old->count);
    switch (c->combiner) {
    case MPI_COMBINER_DUP:
        MPI_Type_dup(old->type, &m->type);
        place(m, old, 0, 1);
        break;
    case MPI_COMBINER_CONTIGUOUS:
        copies = noted(c, NUMBER, some(copies));
        MAKE(MPI_Type_contiguous, copies, old->type);
        place(m, old, 0, copies);
        break;
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        make_vector(m, c, old, copies);
        break;
    case MPI_COMBINER_SUBARRAY:
        make_subarray(m, c, old, copies);
        break;
    case MPI_COMBINER_DARRAY:
        make_darray(m, c, old, copies);
        break;
    case MPI_COMBINER_RESIZED:
        make_resized(m, c, old);
        break;
    default:
        make_list(m, c, depth, room);
    }
}

/* A type of at most `room` elements. Its parts have been freed. */
static model *random_model(int depth, int room)
{
    model *m = allocate(1, sizeof *m);
    contents c = {.large = between(0, 1),
                  .combiner = between(MPI_COMBINER_DUP, MPI_COMBINER_DARRAY + 2)};
    if (c.combiner > MPI_COMBINER_DARRAY)
        c.combiner = MPI_COMBINER_RESIZED;
    if (depth == 0)
        make_named(m, room);
    else
        make_derived(m, &c, depth, room);
    measure(m);
    check_bounds(m->type, m);
    if (depth > 0)
        check_contents(m->type, &c);
    for (int i = 0; i < c.part_count; i++)
        free_model(c.parts[i]);
    return m;
}

#endif

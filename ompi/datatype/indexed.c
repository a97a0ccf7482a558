/* The constructors that list their blocks: the indexed types and structs. Programs make long ones
 * to use them once, so the work for each block is kept to a few instructions. */
#include <inttypes.h>

#include "ompi/core/error.h"
#include "ompi/datatype/contents.h"

/* Blocks are merged if they touch in runs of at least this many, on average. Shorter runs copy
 * faster as blocks of one length. */
enum { SHORTEST_RUN = 4 };

enum { TALLIES = 8 };

typedef struct block_list {
    int64_t count;
    ompi_datatype *const *types;
    const int64_t *lengths, *displacements;
    bool one_type, one_length; /* only the array's first item counts */
    int64_t unit;              /* of the displacements, in bytes */
} block_list;

static block_list list_of(const ompi_type_contents *contents)
{
    const char *letters = ompi_combiner_arguments(contents->combiner);
    return (block_list){.count = contents->length,
                        .types = contents->types,
                        .lengths = contents->arguments[1],
                        .displacements = contents->arguments[2],
                        .one_type = contents->combiner != MPI_COMBINER_STRUCT,
                        .one_length = letters[1] == 'n',
                        .unit = letters[2] == 'N' ? contents->types[0]->extent : 1};
}

static ompi_datatype *type_at(const block_list *list, int64_t i)
{
    return list->types[list->one_type ? 0 : i];
}

static int64_t length_at(const block_list *list, int64_t i)
{
    return list->lengths[list->one_length ? 0 : i];
}

int ompi_indexed_check(const ompi_type_contents *contents)
{
    const int64_t *lengths = contents->arguments[1];
    for (int64_t i = 0; i < contents->length; i++)
        if (lengths[i] < 0)
            return ompi_error(MPI_ERR_ARG,
                              "array_of_blocklengths[%" PRId64 "] is %" PRId64
                              ", and must not be negative",
                              i, lengths[i]);
    return MPI_SUCCESS;
}

static bool has_equal_blocks(const block_list *list)
{
    for (int64_t i = 1; i < list->count && !(list->one_type && list->one_length); i++)
        if (length_at(list, i) != list->lengths[0] || type_at(list, i) != list->types[0])
            return false;
    return true;
}

static bool is_evenly_spaced(const int64_t *numbers, int64_t count)
{
    for (int64_t i = 2; i < count; i++)
        if (numbers[i] - numbers[i - 1] != numbers[1] - numbers[0])
            return false;
    return true;
}

/* Maps several equal blocks as one loop over the displacements in the contents, so that the program
 * takes no memory for them. Returns false if they are better merged. */
static bool map_as_loop(ompi_builder *builder, const block_list *list, ompi_map *map)
{
    *map = ompi_map_of(builder, list->types[0]);
    ompi_map_repeat(builder, map, list->lengths[0], list->types[0]->extent);
    if (map->shape.size == 0 || list->unit <= 0)
        return false;
    const int64_t *at = list->displacements;
    uint64_t touching = map->shape.size / list->unit;
    int64_t low = at[0], high = at[0], runs = 1;
    for (int64_t i = 1; i < list->count; i++) {
        low = OPAL_MIN(low, at[i]);
        high = OPAL_MAX(high, at[i]);
        runs += (uint64_t)at[i] - (uint64_t)at[i - 1] != touching;
    }
    ompi_shape shape = map->shape;
    ompi_shape_spread(builder, &shape, list->count, ompi_checked_product(builder, low, list->unit),
                      ompi_checked_product(builder, high, list->unit));
    if (builder->overflow)
        return true;
    if (is_evenly_spaced(at, list->count)) {
        ompi_map_shift(builder, map, at[0] * list->unit);
        ompi_map_repeat(builder, map, list->count, (at[1] - at[0]) * list->unit);
        return true;
    }
    if (ompi_step_is_block(&map->program) && runs * SHORTEST_RUN <= list->count)
        return false;
    map->shape = shape;
    map->program = ompi_step_scatter(&builder->compiler, map->program, list->count, list->unit, at);
    return true;
}

/* The items of one type in a list, and the range of their displacements. */
typedef struct tally {
    const ompi_datatype *type;
    int64_t items, low, high;
} tally;

/* Adds the shape of the blocks from `first` on that have one of a few types, and returns where they
 * end. Shapes are long, so each type's is added only once. */
static int64_t add_shapes(ompi_builder *builder, block_list list, int64_t first, ompi_shape *whole)
{
    tally tallies[TALLIES], *end = tallies;
    bool overflow = false;
    int64_t i = first;
    for (; i < list.count; i++) {
        const ompi_datatype *type = type_at(&list, i);
        tally *own = tallies;
        while (own < end && own->type != type)
            own++;
        if (own == tallies + TALLIES)
            break;
        if (own == end)
            *end++ = (tally){.type = type, .low = INT64_MAX, .high = INT64_MIN};
        int64_t length = length_at(&list, i), start, last, items;
        if (length == 0)
            continue;
        if (__builtin_mul_overflow(list.displacements[i], list.unit, &start) ||
            __builtin_mul_overflow(length - 1, type->extent, &last) ||
            __builtin_add_overflow(start, last, &last) ||
            __builtin_add_overflow(own->items, type->size ? length : 1, &items)) {
            overflow = true;
            continue;
        }
        own->items = items;
        own->low = OPAL_MIN(own->low, OPAL_MIN(start, last));
        own->high = OPAL_MAX(own->high, OPAL_MAX(start, last));
    }
    builder->overflow |= overflow;
    for (const tally *each = tallies; each < end; each++) {
        ompi_shape part = each->type->shape;
        ompi_shape_spread(builder, &part, each->items, each->low, each->high);
        ompi_shape_append(builder, whole, &part);
    }
    return i;
}

/* The shape must not have overflowed. */
static ompi_step list_program(ompi_compiler *compiler, block_list list)
{
    ompi_sequence steps = {.capacity = list.count};
    for (int64_t i = 0; i < list.count; i++) {
        const ompi_datatype *type = type_at(&list, i);
        const ompi_step *item = &type->item[compiler->granularity];
        int64_t length = length_at(&list, i);
        if (length == 0 || type->size == 0)
            continue;
        int64_t start = list.displacements[i] * list.unit;
        if (ompi_step_is_block(item) && (length == 1 || (type->dense && item->element->dense))) {
            ompi_sequence_append_block(compiler, &steps, start + item->displacement,
                                       length * item->length, item->element);
        } else {
            ompi_step block = ompi_step_repeat(compiler, *item, length, type->extent);
            block.displacement += start;
            ompi_sequence_append(compiler, &steps, block);
        }
    }
    return ompi_sequence_finish(compiler, &steps);
}

ompi_map ompi_indexed_map(ompi_builder *builder, const ompi_type_contents *contents)
{
    block_list list = list_of(contents);
    ompi_map map;
    if (list.count > 1 && has_equal_blocks(&list) && map_as_loop(builder, &list, &map))
        return map;
    map = (ompi_map){0};
    /* The shape is installed with the program for bytes, which is compiled first. */
    for (int64_t i = 0; builder->compiler.granularity == OMPI_BYTES && i < list.count;)
        i = add_shapes(builder, list, i, &map.shape);
    if (!builder->overflow)
        map.program = list_program(&builder->compiler, list);
    return map;
}

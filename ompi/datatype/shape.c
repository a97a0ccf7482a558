/* Sizes and bounds of type maps, by the standard's definitions. */
#include "ompi/datatype/shape.h"

#include "ompi/datatype/datatype.h"

int64_t ompi_checked_product(ompi_builder *builder, int64_t a, int64_t b)
{
    int64_t result;
    builder->overflow |= __builtin_mul_overflow(a, b, &result);
    return builder->overflow ? 0 : result;
}

static int64_t sum(ompi_builder *builder, int64_t a, int64_t b)
{
    int64_t result;
    builder->overflow |= __builtin_add_overflow(a, b, &result);
    return builder->overflow ? 0 : result;
}

static int64_t width(ompi_builder *builder, ompi_range range)
{
    int64_t result;
    builder->overflow |= __builtin_sub_overflow(range.high, range.low, &result);
    return builder->overflow ? 0 : result;
}

static void move_ends(ompi_builder *builder, ompi_range *range, int64_t low, int64_t high)
{
    if (!range->present)
        return;
    range->low = sum(builder, range->low, low);
    range->high = sum(builder, range->high, high);
    width(builder, *range);
}

static void unite(ompi_builder *builder, ompi_range *range, ompi_range other)
{
    if (!range->present) {
        *range = other;
    } else if (other.present) {
        range->low = OPAL_MIN(range->low, other.low);
        range->high = OPAL_MAX(range->high, other.high);
        width(builder, *range);
    }
}

ompi_map ompi_map_of(const ompi_builder *builder, const ompi_datatype *type)
{
    return (ompi_map){type->shape, type->item[builder->compiler.granularity]};
}

void ompi_map_repeat(ompi_builder *builder, ompi_map *map, int64_t count, int64_t stride)
{
    ompi_shape *shape = &map->shape;
    if (count == 0) {
        *map = (ompi_map){.shape.basic = shape->basic};
        return;
    }
    int64_t last = ompi_checked_product(builder, count - 1, stride);
    move_ends(builder, &shape->data, OPAL_MIN(last, 0), OPAL_MAX(last, 0));
    move_ends(builder, &shape->padded, OPAL_MIN(last, 0), OPAL_MAX(last, 0));
    move_ends(builder, &shape->markers, OPAL_MIN(last, 0), OPAL_MAX(last, 0));
    shape->size = ompi_checked_product(builder, shape->size, count);
    shape->external_size = ompi_checked_product(builder, shape->external_size, count);
    shape->elements = ompi_checked_product(builder, shape->elements, count);
    if (!builder->overflow)
        map->program = ompi_step_repeat(&builder->compiler, map->program, count, stride);
}

void ompi_map_shift(ompi_builder *builder, ompi_map *map, int64_t displacement)
{
    move_ends(builder, &map->shape.data, displacement, displacement);
    move_ends(builder, &map->shape.padded, displacement, displacement);
    move_ends(builder, &map->shape.markers, displacement, displacement);
    if (map->shape.size)
        map->program.displacement = sum(builder, map->program.displacement, displacement);
}

void ompi_map_resize(ompi_builder *builder, ompi_map *map, int64_t lb, int64_t extent)
{
    map->shape.markers = (ompi_range){.present = true, .low = lb, .high = sum(builder, lb, extent)};
}

void ompi_map_append(ompi_builder *builder, ompi_map_list *list, const ompi_map *map)
{
    ompi_shape *shape = &list->shape;
    const ompi_shape *next = &map->shape;
    if (shape->size == 0)
        shape->basic = next->basic;
    else if (next->size && next->basic != shape->basic)
        shape->basic = NULL;
    shape->size = sum(builder, shape->size, next->size);
    shape->external_size = sum(builder, shape->external_size, next->external_size);
    shape->elements = sum(builder, shape->elements, next->elements);
    shape->alignment = OPAL_MAX(shape->alignment, next->alignment);
    unite(builder, &shape->data, next->data);
    unite(builder, &shape->padded, next->padded);
    unite(builder, &shape->markers, next->markers);
    if (!builder->overflow)
        ompi_sequence_append(&builder->compiler, &list->steps, map->program);
}

ompi_map ompi_map_finish(ompi_builder *builder, ompi_map_list *list)
{
    return (ompi_map){list->shape, ompi_sequence_finish(&builder->compiler, &list->steps)};
}

static void install_shape(ompi_builder *builder, const ompi_shape *shape, ompi_datatype *type)
{
    type->shape = *shape;
    type->size = shape->size;
    type->basic = shape->basic;
    type->lb = type->true_lb = shape->data.low;
    type->extent = type->true_extent = width(builder, shape->data);
    if (shape->markers.present) {
        type->lb = shape->markers.low;
        type->extent = width(builder, shape->markers);
    } else if (shape->alignment) {
        move_ends(builder, &type->shape.padded, 0,
                  -width(builder, shape->padded) & (shape->alignment - 1));
        type->extent = width(builder, type->shape.padded);
    }
}

void ompi_map_install(ompi_builder *builder, const ompi_map *map, ompi_datatype *type)
{
    ompi_granularity granularity = builder->compiler.granularity;
    const ompi_step *program = &map->program;
    if (granularity == OMPI_BYTES) {
        install_shape(builder, &map->shape, type);
        type->solid = !program->body && program->count <= 1;
        type->dense = type->solid && type->extent == type->size;
    }
    if (builder->overflow)
        return;
    int64_t most = type->size ? INT64_MAX / type->size : 0;
    type->item[granularity] = *program;
    type->all[granularity] = ompi_step_repeat(&builder->compiler, *program, most, type->extent);
}

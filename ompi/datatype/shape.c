/* Sizes and bounds of type maps, by the standard's definitions. */
#include "ompi/datatype/shape.h"

#include "ompi/datatype/datatype.h"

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
    range->low = ompi_checked_sum(builder, range->low, low);
    range->high = ompi_checked_sum(builder, range->high, high);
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

void ompi_shape_spread(ompi_builder *builder, ompi_shape *shape, int64_t count, int64_t low,
                       int64_t high)
{
    if (count == 0) {
        *shape = (ompi_shape){.basic = shape->basic};
        return;
    }
    move_ends(builder, &shape->data, low, high);
    move_ends(builder, &shape->padded, low, high);
    move_ends(builder, &shape->markers, low, high);
    shape->size = ompi_checked_product(builder, shape->size, count);
    shape->external_size = ompi_checked_product(builder, shape->external_size, count);
    shape->elements = ompi_checked_product(builder, shape->elements, count);
}

void ompi_map_repeat(ompi_builder *builder, ompi_map *map, int64_t count, int64_t stride)
{
    if (count == 1)
        return;
    int64_t last = count ? ompi_checked_product(builder, count - 1, stride) : 0;
    ompi_shape_spread(builder, &map->shape, count, OPAL_MIN(last, 0), OPAL_MAX(last, 0));
    if (!builder->overflow)
        map->program = ompi_step_repeat(&builder->compiler, map->program, count, stride);
}

void ompi_map_shift(ompi_builder *builder, ompi_map *map, int64_t displacement)
{
    ompi_shape_spread(builder, &map->shape, 1, displacement, displacement);
    if (map->shape.size)
        map->program.displacement =
            ompi_checked_sum(builder, map->program.displacement, displacement);
}

void ompi_map_resize(ompi_builder *builder, ompi_map *map, int64_t lb, int64_t extent)
{
    map->shape.markers =
        (ompi_range){.present = true, .low = lb, .high = ompi_checked_sum(builder, lb, extent)};
}

void ompi_shape_append(ompi_builder *builder, ompi_shape *shape, const ompi_shape *next)
{
    if (shape->size == 0)
        shape->basic = next->basic;
    else if (next->size && next->basic != shape->basic)
        shape->basic = NULL;
    shape->size = ompi_checked_sum(builder, shape->size, next->size);
    shape->external_size = ompi_checked_sum(builder, shape->external_size, next->external_size);
    shape->elements = ompi_checked_sum(builder, shape->elements, next->elements);
    shape->alignment = OPAL_MAX(shape->alignment, next->alignment);
    unite(builder, &shape->data, next->data);
    unite(builder, &shape->padded, next->padded);
    unite(builder, &shape->markers, next->markers);
}

void ompi_map_append(ompi_builder *builder, ompi_map *map, const ompi_map *next)
{
    ompi_shape_append(builder, &map->shape, &next->shape);
    if (builder->overflow)
        return;
    ompi_sequence steps = {0};
    ompi_sequence_append(&builder->compiler, &steps, map->program);
    ompi_sequence_append(&builder->compiler, &steps, next->program);
    map->program = ompi_sequence_finish(&builder->compiler, &steps);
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
        type->solid = !program->loop.body && program->loop.count <= 1;
        type->dense = type->solid && type->extent == type->size;
    }
    if (builder->overflow)
        return;
    int64_t most = type->size ? INT64_MAX / type->size : 0;
    type->item[granularity] = *program;
    type->all[granularity] = ompi_step_repeat(&builder->compiler, *program, most, type->extent);
}

/* The algebra of type maps. Every constructor is a few of these operations, which keep the size,
 * the bounds and the program together, and notice overflow. */
#ifndef OMPI_DATATYPE_SHAPE_H
#define OMPI_DATATYPE_SHAPE_H

#include "ompi/datatype/program.h"

typedef struct ompi_range {
    bool present;
    int64_t low, high;
} ompi_range;

/* What is known of a type map besides its program. A zeroed one is empty. */
typedef struct ompi_shape {
    int64_t size, external_size;
    int64_t elements; /* a pair counts as two */
    int64_t alignment;
    ompi_range data;    /* the true bounds */
    ompi_range padded;  /* with the padding of each part, as a C struct has that of its members */
    ompi_range markers; /* the explicit bounds, which override the others */
    ompi_datatype *basic;
} ompi_shape;

typedef struct ompi_map {
    ompi_shape shape;
    ompi_step program;
} ompi_map;

typedef struct ompi_builder {
    ompi_compiler compiler;
    bool overflow; /* once set, the results mean nothing */
} ompi_builder;

static inline int64_t ompi_checked_product(ompi_builder *builder, int64_t a, int64_t b)
{
    int64_t result;
    builder->overflow |= __builtin_mul_overflow(a, b, &result);
    return builder->overflow ? 0 : result;
}

static inline int64_t ompi_checked_sum(ompi_builder *builder, int64_t a, int64_t b)
{
    int64_t result;
    builder->overflow |= __builtin_add_overflow(a, b, &result);
    return builder->overflow ? 0 : result;
}

/* Makes a shape that of `count` copies, whose displacements range from `low` to `high`. */
void ompi_shape_spread(ompi_builder *builder, ompi_shape *shape, int64_t count, int64_t low,
                       int64_t high);
void ompi_shape_append(ompi_builder *builder, ompi_shape *shape, const ompi_shape *next);

ompi_map ompi_map_of(const ompi_builder *builder, const ompi_datatype *type);
void ompi_map_repeat(ompi_builder *builder, ompi_map *map, int64_t count, int64_t stride);
void ompi_map_shift(ompi_builder *builder, ompi_map *map, int64_t displacement);
void ompi_map_resize(ompi_builder *builder, ompi_map *map, int64_t lb, int64_t extent);
void ompi_map_append(ompi_builder *builder, ompi_map *map, const ompi_map *next);

/* Gives a type this map's shape, and its program for the builder's granularity. */
void ompi_map_install(ompi_builder *builder, const ompi_map *map, ompi_datatype *type);

#endif

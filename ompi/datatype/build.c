/* Makes a derived type from its contents. */
#include <stdlib.h>

#include "ompi/core/error.h"
#include "ompi/datatype/contents.h"

static void destroy(void *object)
{
    ompi_datatype *type = object;
    ompi_contents_release(type->contents);
    free(type);
}

ompi_datatype *ompi_datatype_new(ompi_type_contents *contents)
{
    ompi_datatype *type = opal_resize(NULL, 1, sizeof *type); /* calloc() has no thread cache */
    *type = (ompi_datatype){.contents = contents};
    ompi_object_init(type, OMPI_DATATYPE, destroy);
    return type;
}

ompi_datatype *ompi_datatype_clone(ompi_datatype *type)
{
    if (type->permanent)
        return ompi_retain(type);
    type->contents->references++;
    ompi_datatype *clone = ompi_datatype_new(type->contents);
    ompi_object identity = clone->object;
    *clone = *type;
    clone->object = identity;
    clone->freed = false;
    return clone;
}

/* The entry points have checked the single counts. */
static int check(const ompi_type_contents *contents)
{
    switch (contents->combiner) {
    case MPI_COMBINER_SUBARRAY:
        return ompi_subarray_check(contents);
    case MPI_COMBINER_DARRAY:
        return ompi_darray_check(contents);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_STRUCT:
        return ompi_indexed_check(contents);
    default:
        return MPI_SUCCESS;
    }
}

static ompi_map block_map(ompi_builder *builder, const ompi_datatype *type, int64_t length)
{
    ompi_map map = ompi_map_of(builder, type);
    ompi_map_repeat(builder, &map, length, type->extent);
    return map;
}

/* `unit` is that of the stride, in bytes. */
static ompi_map vector_map(ompi_builder *builder, const ompi_type_contents *contents, int64_t unit)
{
    int64_t count = *contents->arguments[0], stride = count > 1 ? *contents->arguments[2] : 0;
    ompi_map map = block_map(builder, contents->types[0], *contents->arguments[1]);
    ompi_map_repeat(builder, &map, count, ompi_checked_product(builder, stride, unit));
    return map;
}

static ompi_map type_map(ompi_builder *builder, const ompi_type_contents *contents)
{
    int64_t *const *arguments = contents->arguments;
    ompi_map map;
    switch (contents->combiner) {
    case MPI_COMBINER_DUP:
        return ompi_map_of(builder, contents->types[0]);
    case MPI_COMBINER_CONTIGUOUS:
        return block_map(builder, contents->types[0], *arguments[0]);
    case MPI_COMBINER_VECTOR:
        return vector_map(builder, contents, contents->types[0]->extent);
    case MPI_COMBINER_HVECTOR:
        return vector_map(builder, contents, 1);
    case MPI_COMBINER_RESIZED:
        map = ompi_map_of(builder, contents->types[0]);
        ompi_map_resize(builder, &map, *arguments[0], *arguments[1]);
        return map;
    case MPI_COMBINER_SUBARRAY:
        return ompi_subarray_map(builder, contents);
    case MPI_COMBINER_DARRAY:
        return ompi_darray_map(builder, contents);
    default:
        return ompi_indexed_map(builder, contents);
    }
}

static int compile(ompi_datatype *type)
{
    ompi_builder builder = {.compiler.granularity = OMPI_BYTES};
    ompi_map map = type_map(&builder, type->contents);
    ompi_map_install(&builder, &map, type);
    if (type->basic && type->basic->element.family != OMPI_PAIR) {
        type->item[OMPI_ELEMENTS] = type->item[OMPI_BYTES];
        type->all[OMPI_ELEMENTS] = type->all[OMPI_BYTES];
    } else {
        builder.compiler.granularity = OMPI_ELEMENTS;
        map = type_map(&builder, type->contents);
        ompi_map_install(&builder, &map, type);
    }
    type->contents->bodies = builder.compiler.bodies;
    if (builder.overflow)
        return ompi_error(MPI_ERR_COUNT, "the size or a bound of newtype does not fit in 64 bits");
    return MPI_SUCCESS;
}

int ompi_contents_build(ompi_type_contents *contents, ompi_datatype **result)
{
    ompi_datatype *type = ompi_datatype_new(contents);
    int error = check(contents);
    if (!error)
        error = compile(type);
    if (error)
        ompi_release(type);
    else
        *result = type;
    return error;
}

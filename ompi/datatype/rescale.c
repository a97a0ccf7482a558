/* Builds a type again from its contents, for another data representation. */
#include <stdlib.h>
#include <string.h>

#include "generated/datatype.h"
#include "ompi/core/error.h"
#include "ompi/datatype/contents.h"
#include "opal/util/map.h"

/* A type and all that it is made of, each once and after its own parts. */
typedef struct parts {
    ompi_datatype **types;
    size_t count;
    opal_map places; /* from a type's id to its place in `types` */
} parts;

static int64_t height(const ompi_datatype *type)
{
    return type->contents ? type->contents->height : -1;
}

static int compare_heights(const void *left, const void *right)
{
    int64_t a = height(*(ompi_datatype *const *)left), b = height(*(ompi_datatype *const *)right);
    return (a > b) - (a < b);
}

static parts list_parts(ompi_datatype *whole)
{
    size_t capacity = 8;
    parts list = {.types = opal_alloc(capacity, sizeof *list.types), .count = 1};
    list.types[0] = whole;
    for (size_t i = 0; i < list.count; i++) {
        const ompi_type_contents *contents = list.types[i]->contents;
        for (int64_t j = 0; contents && j < contents->type_count; j++) {
            ompi_datatype *part = contents->types[j];
            if (opal_map_get(&list.places, part->object.id))
                continue;
            opal_map_put(&list.places, part->object.id, part);
            if (list.count == capacity)
                list.types = opal_resize(list.types, capacity *= 2, sizeof *list.types);
            list.types[list.count++] = part;
        }
    }
    qsort(list.types, list.count, sizeof *list.types, compare_heights);
    for (size_t i = 0; i < list.count; i++)
        opal_map_put(&list.places, list.types[i]->object.id, &list.types[i]);
    return list;
}

static int64_t place_of(const parts *list, const ompi_datatype *part)
{
    return (ompi_datatype **)opal_map_get(&list->places, part->object.id) - list->types;
}

/* Builds a type from `old`, with the types in `rebuilt` in place of those in `list`. */
static int substitute(const ompi_type_contents *old, const parts *list, ompi_datatype **rebuilt,
                      ompi_datatype **result)
{
    ompi_type_contents *contents = ompi_contents_new(old->combiner, old->length, old->large);
    if (!contents)
        return ompi_error(MPI_ERR_NO_MEM, "there is no memory to convert the datatype");
    memcpy(contents->numbers, old->numbers, old->number_count * sizeof *old->numbers);
    for (int64_t i = 0; i < old->type_count; i++)
        contents->types[i] = ompi_retain(rebuilt[place_of(list, old->types[i])]);
    return ompi_contents_build(contents, result);
}

int ompi_datatype_rescale(ompi_datatype *type,
                          int (*extent_of)(void *context, ompi_datatype *element, int64_t *extent),
                          void *context, ompi_datatype **result)
{
    parts list = list_parts(ompi_retain(type));
    ompi_datatype **rebuilt = opal_alloc(list.count, sizeof *rebuilt);
    int error = MPI_SUCCESS;
    for (size_t i = 0; !error && i < list.count; i++) {
        ompi_datatype *part = list.types[i];
        int64_t extent;
        if (!part->permanent)
            error = substitute(part->contents, &list, rebuilt, &rebuilt[i]);
        else if ((error = extent_of(context, part->basic, &extent)) == MPI_SUCCESS)
            error = ompi_type_contiguous(extent, ompi_type(MPI_BYTE), &rebuilt[i], true);
    }
    if (!error) {
        *result = ompi_retain(rebuilt[list.count - 1]);
        (*result)->committed = true;
    }
    for (size_t i = 0; i < list.count; i++)
        ompi_release(rebuilt[i]);
    free(rebuilt);
    free(list.types);
    opal_map_clear(&list.places);
    ompi_release(type);
    return error;
}

/* Builds a type again from its contents, for another data representation. */
#include <stdlib.h>
#include <string.h>

#include "ompi/core/error.h"
#include "ompi/datatype/contents.h"
#include "opal/util/map.h"

/* Builds a type from `old`, with the types in `rebuilt` in place of its own. */
static int substitute(const ompi_type_contents *old, const opal_map *rebuilt,
                      ompi_datatype **result)
{
    ompi_type_contents *contents = ompi_contents_new(old->combiner, old->length, old->large);
    if (!contents)
        return ompi_error(MPI_ERR_NO_MEM, "there is no memory to convert the datatype");
    memcpy(contents->numbers, old->numbers, old->number_count * sizeof *old->numbers);
    for (int64_t i = 0; i < old->type_count; i++)
        contents->types[i] = ompi_retain(opal_map_get(rebuilt, old->types[i]->object.id));
    return ompi_contents_build(contents, result);
}

/* Visits the parts depth first, each once, with a stack that no nesting can exhaust. */
int ompi_datatype_rescale(ompi_datatype *type,
                          int (*extent_of)(void *context, ompi_datatype *element, int64_t *extent),
                          void *context, ompi_datatype **result)
{
    opal_map rebuilt = {0}; /* by the original's id */
    struct frame {
        ompi_datatype *type;
        int64_t next; /* of its parts */
    } *stack = opal_alloc(1, sizeof *stack);
    stack->type = ompi_retain(type);
    int error = MPI_SUCCESS;
    for (size_t depth = 1, capacity = 1; !error && depth > 0;) {
        ompi_datatype *part = stack[depth - 1].type, *made = NULL;
        int64_t extent, next = stack[depth - 1].next++;
        if (opal_map_get(&rebuilt, part->object.id)) {
            depth--;
        } else if (part->permanent) {
            error = extent_of(context, part->basic, &extent);
            if (!error)
                error = ompi_type_create(MPI_COMBINER_CONTIGUOUS, 0, &(ompi_numbers){&extent, true},
                                         ompi_type(MPI_BYTE), NULL, true, &made);
        } else if (next < part->contents->type_count) {
            if (depth == capacity)
                stack = opal_resize(stack, capacity *= 2, sizeof *stack);
            stack[depth++] = (struct frame){part->contents->types[next]};
        } else {
            error = substitute(part->contents, &rebuilt, &made);
        }
        if (made)
            opal_map_put(&rebuilt, part->object.id, made);
    }
    if (!error) {
        *result = ompi_retain(opal_map_get(&rebuilt, type->object.id));
        (*result)->committed = true;
    }
    opal_map_destroy(&rebuilt, ompi_release);
    free(stack);
    ompi_release(type);
    return error;
}

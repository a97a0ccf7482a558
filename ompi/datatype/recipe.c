/* Makes derived types from their recipes, and frees them. */
#include "ompi/datatype/recipe.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ompi/core/error.h"

const char *ompi_combiner_arguments(int combiner)
{
    switch (combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return "n";
    case MPI_COMBINER_VECTOR:
        return "nnn";
    case MPI_COMBINER_HVECTOR:
        return "nna";
    case MPI_COMBINER_INDEXED:
        return "nNN";
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_STRUCT:
        return "nNA";
    case MPI_COMBINER_INDEXED_BLOCK:
        return "nnN";
    case MPI_COMBINER_HINDEXED_BLOCK:
        return "nnA";
    case MPI_COMBINER_SUBARRAY:
        return "iNNNi";
    case MPI_COMBINER_DARRAY:
        return "iiiNIIIi";
    case MPI_COMBINER_F90_REAL:
    case MPI_COMBINER_F90_COMPLEX:
        return "ii";
    case MPI_COMBINER_F90_INTEGER:
        return "i";
    case MPI_COMBINER_RESIZED:
        return "aa";
    default:
        return "";
    }
}

static int64_t count_types(int combiner, int64_t length)
{
    switch (combiner) {
    case MPI_COMBINER_STRUCT:
        return length;
    case MPI_COMBINER_F90_REAL:
    case MPI_COMBINER_F90_COMPLEX:
    case MPI_COMBINER_F90_INTEGER:
        return 0;
    default:
        return 1;
    }
}

ompi_recipe *ompi_recipe_new(int combiner, int64_t length, bool large)
{
    if (length > INT64_MAX / 128) /* so that no size below overflows */
        return NULL;
    const char *letters = ompi_combiner_arguments(combiner);
    int64_t number_count = 0, type_count = count_types(combiner, length);
    for (int i = 0; letters[i]; i++)
        number_count += ompi_argument_length(letters[i], length);
    ompi_recipe *recipe =
        calloc(1, sizeof *recipe + number_count * sizeof(int64_t) + type_count * sizeof(void *));
    if (!recipe)
        return NULL;
    recipe->references = 1;
    recipe->combiner = combiner;
    recipe->large = large;
    recipe->length = length;
    recipe->type_count = type_count;
    recipe->types = (ompi_datatype **)(recipe->numbers + number_count);
    for (int i = 0; letters[i]; i++) {
        recipe->arguments[i] = recipe->numbers + recipe->number_count;
        recipe->number_count += ompi_argument_length(letters[i], length);
    }
    return recipe;
}

void ompi_recipe_release(ompi_recipe *recipe)
{
    /* Releasing a type comes back here. The outermost call does all the work, so that no depth of
     * nesting can exhaust the stack. */
    static ompi_recipe *waiting;
    static bool working;
    if (--recipe->references > 0)
        return;
    recipe->next = waiting;
    waiting = recipe;
    if (working)
        return;
    working = true;
    while (waiting) {
        recipe = waiting;
        waiting = recipe->next;
        for (int64_t i = 0; i < recipe->type_count; i++)
            ompi_release(recipe->types[i]);
        ompi_bodies_free(recipe->bodies);
        free(recipe);
    }
    working = false;
}

static void destroy(void *object)
{
    ompi_datatype *type = object;
    ompi_recipe_release(type->recipe);
    free(type);
}

ompi_datatype *ompi_datatype_new(ompi_recipe *recipe)
{
    ompi_datatype *type = opal_alloc(1, sizeof *type);
    ompi_object_init(type, OMPI_DATATYPE, destroy);
    type->recipe = recipe;
    return type;
}

ompi_datatype *ompi_datatype_clone(ompi_datatype *type)
{
    if (type->permanent)
        return ompi_retain(type);
    type->recipe->references++;
    ompi_datatype *clone = ompi_datatype_new(type->recipe);
    ompi_object identity = clone->object;
    *clone = *type;
    clone->object = identity;
    clone->freed = false;
    return clone;
}

static bool has_blocklengths(const ompi_recipe *recipe)
{
    return recipe->combiner == MPI_COMBINER_INDEXED || recipe->combiner == MPI_COMBINER_HINDEXED ||
           recipe->combiner == MPI_COMBINER_STRUCT;
}

/* The entry points have checked the single counts. */
static int check(const ompi_recipe *recipe)
{
    if (recipe->combiner == MPI_COMBINER_SUBARRAY)
        return ompi_subarray_check(recipe);
    if (recipe->combiner == MPI_COMBINER_DARRAY)
        return ompi_darray_check(recipe);
    if (!has_blocklengths(recipe))
        return MPI_SUCCESS;
    const int64_t *blocklengths = recipe->arguments[1];
    for (int64_t i = 0; i < recipe->length; i++)
        if (blocklengths[i] < 0)
            return ompi_error(MPI_ERR_ARG,
                              "array_of_blocklengths[%" PRId64 "] is %" PRId64
                              ", and must not be negative",
                              i, blocklengths[i]);
    return MPI_SUCCESS;
}

static ompi_map block_map(ompi_builder *builder, const ompi_datatype *type, int64_t length)
{
    ompi_map map = ompi_map_of(builder, type);
    if (length != 1)
        ompi_map_repeat(builder, &map, length, type->extent);
    return map;
}

/* The stride of a vector or a displacement of a list, in bytes. */
static int64_t distance(ompi_builder *builder, const ompi_recipe *recipe, int64_t index)
{
    int combiner = recipe->combiner;
    int64_t given = recipe->arguments[2][index];
    if (combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_INDEXED ||
        combiner == MPI_COMBINER_INDEXED_BLOCK)
        return ompi_checked_product(builder, given, recipe->types[0]->extent);
    return given;
}

static ompi_map list_map(ompi_builder *builder, const ompi_recipe *recipe)
{
    ompi_map_list list = {0};
    for (int64_t i = 0; i < recipe->length; i++) {
        const ompi_datatype *type = recipe->types[recipe->combiner == MPI_COMBINER_STRUCT ? i : 0];
        int64_t length = recipe->arguments[1][has_blocklengths(recipe) ? i : 0];
        ompi_map block = block_map(builder, type, length);
        if (length)
            ompi_map_shift(builder, &block, distance(builder, recipe, i));
        ompi_map_append(builder, &list, &block);
    }
    return ompi_map_finish(builder, &list);
}

static ompi_map type_map(ompi_builder *builder, const ompi_recipe *recipe)
{
    int64_t *const *arguments = recipe->arguments;
    ompi_map map;
    switch (recipe->combiner) {
    case MPI_COMBINER_DUP:
        return ompi_map_of(builder, recipe->types[0]);
    case MPI_COMBINER_CONTIGUOUS:
        return block_map(builder, recipe->types[0], *arguments[0]);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        map = block_map(builder, recipe->types[0], *arguments[1]);
        ompi_map_repeat(builder, &map, *arguments[0],
                        *arguments[0] > 1 ? distance(builder, recipe, 0) : 0);
        return map;
    case MPI_COMBINER_RESIZED:
        map = ompi_map_of(builder, recipe->types[0]);
        ompi_map_resize(builder, &map, *arguments[0], *arguments[1]);
        return map;
    case MPI_COMBINER_SUBARRAY:
        return ompi_subarray_map(builder, recipe);
    case MPI_COMBINER_DARRAY:
        return ompi_darray_map(builder, recipe);
    default:
        return list_map(builder, recipe);
    }
}

static int compile(ompi_datatype *type)
{
    ompi_builder builder = {.compiler.grain = OMPI_BYTES};
    ompi_map map = type_map(&builder, type->recipe);
    ompi_map_install(&builder, &map, type);
    if (type->basic && type->basic->element.family != OMPI_PAIR) {
        type->item[OMPI_ELEMENTS] = type->item[OMPI_BYTES];
        type->all[OMPI_ELEMENTS] = type->all[OMPI_BYTES];
    } else {
        builder.compiler.grain = OMPI_ELEMENTS;
        map = type_map(&builder, type->recipe);
        ompi_map_install(&builder, &map, type);
    }
    type->recipe->bodies = builder.compiler.bodies;
    if (builder.overflow)
        return ompi_error(MPI_ERR_COUNT, "the size or a bound of newtype does not fit in 64 bits");
    return MPI_SUCCESS;
}

int ompi_recipe_build(ompi_recipe *recipe, ompi_datatype **result)
{
    for (int64_t i = 0; i < recipe->type_count; i++) {
        const ompi_recipe *inner = recipe->types[i]->recipe;
        if (inner)
            recipe->height = OPAL_MAX(recipe->height, inner->height + 1);
    }
    ompi_datatype *type = ompi_datatype_new(recipe);
    int error = check(recipe);
    if (!error)
        error = compile(type);
    if (error)
        ompi_release(type);
    else
        *result = type;
    return error;
}

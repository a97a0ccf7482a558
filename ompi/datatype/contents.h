/* A recipe is the call that made a type. Decoding a type and changing its representation both
 * start from it. Callers hold the lock. */
#ifndef OMPI_DATATYPE_CONTENTS_H
#define OMPI_DATATYPE_CONTENTS_H

#include "ompi/datatype/datatype.h"

enum { OMPI_MOST_ARGUMENTS = 8 };

typedef struct ompi_type_contents {
    int64_t references; /* a type and its clones */
    int combiner;
    bool large;     /* from a constructor's _c form */
    int64_t length; /* of each array among the arguments */
    int64_t height; /* greater than that of the recipes of its types */
    int64_t type_count;
    ompi_datatype **types; /* references */
    ompi_body *bodies;     /* the parts of the type's programs that no other recipe owns */
    struct ompi_type_contents *next;         /* while it waits to be freed */
    int64_t *arguments[OMPI_MOST_ARGUMENTS]; /* in the constructor's order; within `numbers` */
    int64_t number_count;
    int64_t numbers[];
} ompi_type_contents;

/* A letter for each numeric argument of a constructor: i is
 * an int, n an int that widens in the _c form, a an address, and a capital is an array. */
const char *ompi_combiner_arguments(int combiner);

static inline int64_t ompi_argument_length(char letter, int64_t array_length)
{
    return letter < 'a' ? array_length : 1;
}

/* A recipe to fill in, or NULL if there is no memory. */
ompi_type_contents *ompi_contents_new(int combiner, int64_t length, bool large);
void ompi_contents_release(ompi_type_contents *contents);

/* Checks the arguments and makes the type, which is not committed. Takes over the recipe. */
int ompi_contents_build(ompi_type_contents *contents, ompi_datatype **result);

/* The same for MPI_COMBINER_F90_*, whose types are predefined and made once. */
int ompi_contents_find(ompi_type_contents *contents, ompi_datatype **result);

/* A type with a handle and nothing else but the recipe, which it takes over. */
ompi_datatype *ompi_datatype_new(ompi_type_contents *contents);

/* The constructors of arrays: their checks, and their maps once they have passed. */
int ompi_subarray_check(const ompi_type_contents *contents);
int ompi_darray_check(const ompi_type_contents *contents);
ompi_map ompi_subarray_map(ompi_builder *builder, const ompi_type_contents *contents);
ompi_map ompi_darray_map(ompi_builder *builder, const ompi_type_contents *contents);

#endif

/* A type's contents are the combiner and the arguments of the call that made it. Decoding a type
 * and changing its representation both start from them. Callers hold the lock. */
#ifndef OMPI_DATATYPE_CONTENTS_H
#define OMPI_DATATYPE_CONTENTS_H

#include "ompi/datatype/datatype.h"

enum { OMPI_MOST_ARGUMENTS = 8 };

typedef struct ompi_type_contents {
    int64_t references; /* a type and its clones */
    int combiner;
    bool large;     /* from a constructor's _c form */
    int64_t length; /* of each array among the arguments */
    int64_t type_count;
    ompi_datatype **types;           /* references */
    ompi_body *bodies;               /* those in the type's programs that no other contents own */
    struct ompi_type_contents *next; /* while it waits to be freed */
    int64_t *arguments[OMPI_MOST_ARGUMENTS]; /* in the constructor's order; within `numbers` */
    int64_t number_count;
    int64_t numbers[];
} ompi_type_contents;

/* Returns a character for each numeric argument of a constructor: i is an int, n an int that widens
 * in the _c form, a an address, and a capital is an array. */
const char *ompi_combiner_arguments(int combiner);

static inline int64_t ompi_argument_length(char letter, int64_t array_length)
{
    return letter < 'a' ? array_length : 1;
}

/* Every constructor. It takes the numeric arguments in order, and the length of those that are
 * arrays. A struct has `types`, a Fortran kind has neither, and the others have `oldtype`. */
int ompi_type_create(int combiner, int64_t length, const ompi_numbers *arguments,
                     ompi_datatype *oldtype, const MPI_Datatype *types, bool large,
                     ompi_datatype **newtype);

/* Contents for the caller to fill in, or NULL if there is no memory. */
ompi_type_contents *ompi_contents_new(int combiner, int64_t length, bool large);
void ompi_contents_release(ompi_type_contents *contents);

/* Checks the arguments and makes the type, which is not committed. Takes over the contents. */
int ompi_contents_build(ompi_type_contents *contents, ompi_datatype **result);

/* The same for MPI_COMBINER_F90_*, whose types are predefined and made once. */
int ompi_contents_find(ompi_type_contents *contents, ompi_datatype **result);

/* A type that has only a handle and the contents, which it takes over. */
ompi_datatype *ompi_datatype_new(ompi_type_contents *contents);

/* The constructors of arrays and lists: their checks, and their maps once they have passed. */
int ompi_subarray_check(const ompi_type_contents *contents);
int ompi_darray_check(const ompi_type_contents *contents);
int ompi_indexed_check(const ompi_type_contents *contents); /* if it has array_of_blocklengths */
ompi_map ompi_indexed_map(ompi_builder *builder, const ompi_type_contents *contents);
ompi_map ompi_subarray_map(ompi_builder *builder, const ompi_type_contents *contents);
ompi_map ompi_darray_map(ompi_builder *builder, const ompi_type_contents *contents);

#endif

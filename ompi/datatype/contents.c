/* The contents of derived types: the arguments of the calls that made them. */
#include "ompi/datatype/contents.h"

#include <stdlib.h>
#include <string.h>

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

ompi_type_contents *ompi_contents_new(int combiner, int64_t length, bool large)
{
    if (length > INT64_MAX / 128) /* so that no size below overflows */
        return NULL;
    const char *letters = ompi_combiner_arguments(combiner);
    int64_t number_count = 0, type_count = count_types(combiner, length);
    for (int i = 0; letters[i]; i++)
        number_count += ompi_argument_length(letters[i], length);
    ompi_type_contents *contents =
        malloc(sizeof *contents + number_count * sizeof(int64_t) + type_count * sizeof(void *));
    if (!contents)
        return NULL;
    *contents = (ompi_type_contents){.references = 1,
                                     .combiner = combiner,
                                     .large = large,
                                     .length = length,
                                     .type_count = type_count,
                                     .types = (ompi_datatype **)(contents->numbers + number_count)};
    memset(contents->types, 0, type_count * sizeof(void *));
    for (int i = 0; letters[i]; i++) {
        contents->arguments[i] = contents->numbers + contents->number_count;
        contents->number_count += ompi_argument_length(letters[i], length);
    }
    return contents;
}

void ompi_contents_release(ompi_type_contents *contents)
{
    /* Releasing a type comes back here. The outermost call does all the work, so that no depth of
     * nesting can exhaust the stack. */
    static ompi_type_contents *waiting;
    static bool working;
    OPAL_ASSERT(contents->references > 0);
    if (--contents->references > 0)
        return;
    contents->next = waiting;
    waiting = contents;
    if (working)
        return;
    working = true;
    while (waiting) {
        contents = waiting;
        waiting = contents->next;
        for (int64_t i = 0; i < contents->type_count; i++)
            ompi_release(contents->types[i]);
        ompi_bodies_free(contents->bodies);
        free(contents);
    }
    working = false;
}

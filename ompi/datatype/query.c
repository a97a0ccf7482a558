/* Decodes a type for the user: its envelope and its contents. */
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "generated/datatype.h"
#include "ompi/core/error.h"
#include "ompi/datatype/contents.h"

/* The arrays into which a type's arguments are sorted. */
typedef enum content { INTEGERS, ADDRESSES, LARGE_COUNTS, DATATYPES, CONTENTS } content;

static content content_of(const ompi_type_contents *contents, char letter)
{
    if (letter == 'i' || letter == 'I')
        return INTEGERS;
    if (contents->large)
        return LARGE_COUNTS;
    return letter == 'a' || letter == 'A' ? ADDRESSES : INTEGERS;
}

static void count_contents(const ompi_type_contents *contents, int64_t counts[CONTENTS])
{
    memset(counts, 0, CONTENTS * sizeof *counts);
    if (!contents)
        return;
    for (const char *letter = ompi_combiner_arguments(contents->combiner); *letter; letter++)
        counts[content_of(contents, *letter)] += ompi_argument_length(*letter, contents->length);
    counts[DATATYPES] = contents->type_count;
}

int ompi_type_get_envelope_c(ompi_datatype *datatype, MPI_Count *num_integers,
                             MPI_Count *num_addresses, MPI_Count *num_large_counts,
                             MPI_Count *num_datatypes, int *combiner)
{
    int64_t counts[CONTENTS];
    count_contents(datatype->contents, counts);
    *num_integers = counts[INTEGERS];
    *num_addresses = counts[ADDRESSES];
    *num_large_counts = counts[LARGE_COUNTS];
    *num_datatypes = counts[DATATYPES];
    *combiner = datatype->contents ? datatype->contents->combiner : MPI_COMBINER_NAMED;
    return MPI_SUCCESS;
}

static int needs_large_form(void)
{
    return ompi_error(MPI_ERR_TYPE,
                      "datatype was made with large counts, which only the _c form can return");
}

int ompi_type_get_envelope(ompi_datatype *datatype, int *num_integers, int *num_addresses,
                           int *num_datatypes, int *combiner)
{
    MPI_Count integers, addresses, large_counts, datatypes;
    ompi_type_get_envelope_c(datatype, &integers, &addresses, &large_counts, &datatypes, combiner);
    if (large_counts > 0 || integers > INT_MAX)
        return needs_large_form();
    *num_integers = (int)integers;
    *num_addresses = (int)addresses;
    *num_datatypes = (int)datatypes;
    return MPI_SUCCESS;
}

static int check_room(const ompi_type_contents *contents, const int64_t room[CONTENTS])
{
    static const char *const names[CONTENTS] = {"integers", "addresses", "large_counts",
                                                "datatypes"};
    if (!contents)
        return ompi_error(MPI_ERR_TYPE, "datatype is a named type, which has no contents");
    int64_t counts[CONTENTS];
    count_contents(contents, counts);
    for (content i = 0; i < CONTENTS; i++)
        if (room[i] < counts[i])
            return ompi_error(MPI_ERR_ARG, "max_%s is %" PRId64 ", and datatype has %" PRId64,
                              names[i], room[i], counts[i]);
    return MPI_SUCCESS;
}

int ompi_type_get_contents_c(ompi_datatype *datatype, MPI_Count max_integers,
                             MPI_Count max_addresses, MPI_Count max_large_counts,
                             MPI_Count max_datatypes, int integers[], MPI_Aint addresses[],
                             MPI_Count large_counts[], MPI_Datatype datatypes[])
{
    const ompi_type_contents *contents = datatype->contents;
    int error = check_room(
        contents, (int64_t[]){max_integers, max_addresses, max_large_counts, max_datatypes});
    if (error)
        return error;
    const int64_t *number = contents->numbers;
    for (const char *letter = ompi_combiner_arguments(contents->combiner); *letter; letter++) {
        content kind = content_of(contents, *letter);
        for (int64_t i = 0; i < ompi_argument_length(*letter, contents->length); i++) {
            if (kind == INTEGERS)
                *integers++ = (int)*number++;
            else if (kind == ADDRESSES)
                *addresses++ = *number++;
            else
                *large_counts++ = *number++;
        }
    }
    for (int64_t i = 0; i < contents->type_count; i++)
        datatypes[i] = ompi_handle(ompi_datatype_clone(contents->types[i]));
    return MPI_SUCCESS;
}

int ompi_type_get_contents(ompi_datatype *datatype, int max_integers, int max_addresses,
                           int max_datatypes, int integers[], MPI_Aint addresses[],
                           MPI_Datatype datatypes[])
{
    if (datatype->contents && datatype->contents->large)
        return needs_large_form();
    MPI_Count none[1];
    return ompi_type_get_contents_c(datatype, max_integers, max_addresses, 0, max_datatypes,
                                    integers, addresses, none, datatypes);
}

/* The constructors, which record their arguments as type contents, and MPI_Type_free. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "generated/datatype.h"
#include "ompi/core/attr.h"
#include "ompi/core/error.h"
#include "ompi/datatype/contents.h"

static void widen(int64_t *to, const int *from, int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i];
}

static int look_up_types(ompi_type_contents *contents, const MPI_Datatype *types)
{
    for (int64_t i = 0; i < contents->type_count; i++) {
        contents->types[i] = ompi_retain(ompi_type(types[i]));
        if (!contents->types[i]) {
            char name[48];
            snprintf(name, sizeof name, "array_of_types[%" PRId64 "]", i);
            return ompi_bad_handle(name, types[i], OMPI_DATATYPE);
        }
    }
    return MPI_SUCCESS;
}

int ompi_type_create(int combiner, int64_t length, const ompi_numbers *arguments,
                     ompi_datatype *oldtype, const MPI_Datatype *types, bool large,
                     ompi_datatype **newtype)
{
    if (length < 0)
        return ompi_error(MPI_ERR_ARG, "ndims is %" PRId64 ", and must be positive", length);
    ompi_type_contents *contents = ompi_contents_new(combiner, length, large);
    if (!contents)
        return ompi_error(MPI_ERR_NO_MEM, "there is no memory for a type of %" PRId64 " blocks",
                          length);
    const char *letters = ompi_combiner_arguments(combiner);
    for (int i = 0; arguments && letters[i]; i++) {
        int64_t count = ompi_argument_length(letters[i], length);
        if (count == 1)
            *contents->arguments[i] = ompi_number(arguments[i], 0);
        else if (count > 0 && arguments[i].wide)
            memcpy(contents->arguments[i], arguments[i].items, count * sizeof(int64_t));
        else
            widen(contents->arguments[i], arguments[i].items, count);
    }
    int error = MPI_SUCCESS;
    if (oldtype)
        contents->types[0] = ompi_retain(oldtype);
    else if (combiner == MPI_COMBINER_STRUCT)
        error = look_up_types(contents, types);
    else
        return ompi_contents_find(contents, newtype);
    if (error)
        ompi_contents_release(contents);
    return error ? error : ompi_contents_build(contents, newtype);
}

int ompi_type_dup(ompi_datatype *oldtype, ompi_datatype **newtype)
{
    ompi_datatype *copy;
    int error = ompi_type_create(MPI_COMBINER_DUP, 0, NULL, oldtype, NULL, false, &copy);
    if (error)
        return error;
    copy->committed = oldtype->committed;
    error = ompi_attributes_copy(&oldtype->object, &copy->object);
    if (error)
        ompi_release(copy);
    else
        *newtype = copy;
    return error;
}

int ompi_type_free(ompi_datatype **datatype)
{
    ompi_datatype *type = *datatype;
    if (type->permanent)
        return ompi_error(MPI_ERR_TYPE, "datatype is predefined, and cannot be freed");
    if (type->freed)
        return ompi_error(MPI_ERR_TYPE, "datatype has been freed already");
    type->freed = true;
    int error = ompi_attributes_delete(&type->object);
    if (error) {
        type->freed = false;
        return error;
    }
    ompi_release(type);
    *datatype = NULL;
    return MPI_SUCCESS;
}

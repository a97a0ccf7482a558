/* The constructors, which record their arguments as type contents, and commit and free. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "generated/datatype.h"
#include "ompi/core/attr.h"
#include "ompi/core/error.h"
#include "ompi/datatype/contents.h"

#define ONE(value) ((ompi_numbers){&(int64_t){value}, true})
#define INTS(array) ((ompi_numbers){array, false})

typedef struct call {
    int combiner;
    bool large;
    int64_t length; /* of its arrays */
    ompi_numbers arguments[OMPI_MOST_ARGUMENTS];
} call;

static void widen(int64_t *to, const int *from, int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i];
}

static int write_contents(const call *given, ompi_type_contents **result)
{
    ompi_type_contents *contents = ompi_contents_new(given->combiner, given->length, given->large);
    if (!contents)
        return ompi_error(MPI_ERR_NO_MEM, "there is no memory for a type of %" PRId64 " blocks",
                          given->length);
    const char *letters = ompi_combiner_arguments(given->combiner);
    for (int i = 0; letters[i]; i++) {
        ompi_numbers numbers = given->arguments[i];
        int64_t count = ompi_argument_length(letters[i], given->length);
        if (count > 0 && numbers.wide)
            memcpy(contents->arguments[i], numbers.items, count * sizeof(int64_t));
        else
            widen(contents->arguments[i], numbers.items, count);
    }
    *result = contents;
    return MPI_SUCCESS;
}

static int derive(const call *given, ompi_datatype *oldtype, ompi_datatype **newtype)
{
    if (given->length < 0)
        return ompi_error(MPI_ERR_ARG, "ndims is %" PRId64 ", and must be positive", given->length);
    ompi_type_contents *contents;
    int error = write_contents(given, &contents);
    if (error)
        return error;
    contents->types[0] = ompi_retain(oldtype);
    return ompi_contents_build(contents, newtype);
}

int ompi_type_contiguous(int64_t count, ompi_datatype *oldtype, ompi_datatype **newtype, bool large)
{
    return derive(
        &(call){.combiner = MPI_COMBINER_CONTIGUOUS, .large = large, .arguments = {ONE(count)}},
        oldtype, newtype);
}

int ompi_type_vector(int64_t count, int64_t blocklength, int64_t stride, ompi_datatype *oldtype,
                     ompi_datatype **newtype, bool large)
{
    call given = {.combiner = MPI_COMBINER_VECTOR,
                  .large = large,
                  .arguments = {ONE(count), ONE(blocklength), ONE(stride)}};
    return derive(&given, oldtype, newtype);
}

int ompi_type_create_hvector(int64_t count, int64_t blocklength, int64_t stride,
                             ompi_datatype *oldtype, ompi_datatype **newtype, bool large)
{
    call given = {.combiner = MPI_COMBINER_HVECTOR,
                  .large = large,
                  .arguments = {ONE(count), ONE(blocklength), ONE(stride)}};
    return derive(&given, oldtype, newtype);
}

int ompi_type_indexed(int64_t count, ompi_numbers blocklengths, ompi_numbers displacements,
                      ompi_datatype *oldtype, ompi_datatype **newtype, bool large)
{
    call given = {.combiner = MPI_COMBINER_INDEXED,
                  .large = large,
                  .length = count,
                  .arguments = {ONE(count), blocklengths, displacements}};
    return derive(&given, oldtype, newtype);
}

int ompi_type_create_hindexed(int64_t count, ompi_numbers blocklengths, ompi_numbers displacements,
                              ompi_datatype *oldtype, ompi_datatype **newtype, bool large)
{
    call given = {.combiner = MPI_COMBINER_HINDEXED,
                  .large = large,
                  .length = count,
                  .arguments = {ONE(count), blocklengths, displacements}};
    return derive(&given, oldtype, newtype);
}

int ompi_type_create_indexed_block(int64_t count, int64_t blocklength, ompi_numbers displacements,
                                   ompi_datatype *oldtype, ompi_datatype **newtype, bool large)
{
    call given = {.combiner = MPI_COMBINER_INDEXED_BLOCK,
                  .large = large,
                  .length = count,
                  .arguments = {ONE(count), ONE(blocklength), displacements}};
    return derive(&given, oldtype, newtype);
}

int ompi_type_create_hindexed_block(int64_t count, int64_t blocklength, ompi_numbers displacements,
                                    ompi_datatype *oldtype, ompi_datatype **newtype, bool large)
{
    call given = {.combiner = MPI_COMBINER_HINDEXED_BLOCK,
                  .large = large,
                  .length = count,
                  .arguments = {ONE(count), ONE(blocklength), displacements}};
    return derive(&given, oldtype, newtype);
}

int ompi_type_create_struct(int64_t count, ompi_numbers blocklengths, ompi_numbers displacements,
                            const MPI_Datatype types[], ompi_datatype **newtype, bool large)
{
    call given = {.combiner = MPI_COMBINER_STRUCT,
                  .large = large,
                  .length = count,
                  .arguments = {ONE(count), blocklengths, displacements}};
    ompi_type_contents *contents;
    int error = write_contents(&given, &contents);
    if (error)
        return error;
    for (int64_t i = 0; i < count; i++) {
        contents->types[i] = ompi_retain(ompi_type(types[i]));
        if (!contents->types[i]) {
            char name[48];
            snprintf(name, sizeof name, "array_of_types[%" PRId64 "]", i);
            ompi_contents_release(contents);
            return ompi_bad_handle(name, types[i], OMPI_DATATYPE);
        }
    }
    return ompi_contents_build(contents, newtype);
}

int ompi_type_create_subarray(int ndims, ompi_numbers sizes, ompi_numbers subsizes,
                              ompi_numbers starts, int order, ompi_datatype *oldtype,
                              ompi_datatype **newtype, bool large)
{
    call given = {.combiner = MPI_COMBINER_SUBARRAY,
                  .large = large,
                  .length = ndims,
                  .arguments = {ONE(ndims), sizes, subsizes, starts, ONE(order)}};
    return derive(&given, oldtype, newtype);
}

int ompi_type_create_darray(int size, int rank, int ndims, ompi_numbers gsizes,
                            const int distribs[], const int dargs[], const int psizes[], int order,
                            ompi_datatype *oldtype, ompi_datatype **newtype, bool large)
{
    call given = {.combiner = MPI_COMBINER_DARRAY,
                  .large = large,
                  .length = ndims,
                  .arguments = {ONE(size), ONE(rank), ONE(ndims), gsizes, INTS(distribs),
                                INTS(dargs), INTS(psizes), ONE(order)}};
    return derive(&given, oldtype, newtype);
}

int ompi_type_create_resized(ompi_datatype *oldtype, int64_t lb, int64_t extent,
                             ompi_datatype **newtype, bool large)
{
    call given = {
        .combiner = MPI_COMBINER_RESIZED, .large = large, .arguments = {ONE(lb), ONE(extent)}};
    return derive(&given, oldtype, newtype);
}

int ompi_type_dup(ompi_datatype *oldtype, ompi_datatype **newtype)
{
    ompi_datatype *copy;
    int error = derive(&(call){.combiner = MPI_COMBINER_DUP}, oldtype, &copy);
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

static int find_kind(const call *given, ompi_datatype **newtype)
{
    ompi_type_contents *contents;
    int error = write_contents(given, &contents);
    return error ? error : ompi_contents_find(contents, newtype);
}

int ompi_type_create_f90_integer(int r, ompi_datatype **newtype)
{
    return find_kind(&(call){.combiner = MPI_COMBINER_F90_INTEGER, .arguments = {ONE(r)}}, newtype);
}

int ompi_type_create_f90_real(int p, int r, ompi_datatype **newtype)
{
    return find_kind(&(call){.combiner = MPI_COMBINER_F90_REAL, .arguments = {ONE(p), ONE(r)}},
                     newtype);
}

int ompi_type_create_f90_complex(int p, int r, ompi_datatype **newtype)
{
    return find_kind(&(call){.combiner = MPI_COMBINER_F90_COMPLEX, .arguments = {ONE(p), ONE(r)}},
                     newtype);
}

int ompi_type_commit(ompi_datatype **datatype)
{
    (*datatype)->committed = true; /* its programs were compiled when it was made */
    return MPI_SUCCESS;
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

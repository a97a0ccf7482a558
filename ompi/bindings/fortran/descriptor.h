/* Reads the descriptor of an assumed-rank array, whichever compiler made it. One library can thus
 * serve them all, even in one process. */
#ifndef OMPI_BINDINGS_FORTRAN_DESCRIPTOR_H
#define OMPI_BINDINGS_FORTRAN_DESCRIPTOR_H

#include "ompi/bindings/fortran/glue.h"

/* GNU Fortran's own, as it has been since version 8. */
typedef struct gnu_descriptor {
    void *address;
    size_t offset, element_size;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span; /* the unit of the strides */
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[];
} gnu_descriptor;

/* Fortran 2018's CFI_cdesc_t as Flang lays it out, which it passes to every procedure. */
typedef struct flang_descriptor {
    void *address;
    size_t element_size;
    int version;
    unsigned char rank, type, attribute, extra;
    struct {
        ptrdiff_t lower, extent, stride;
    } dimensions[];
} flang_descriptor;

/* Flang's type code is never 0. In GNU's descriptor that byte is 0 unless an element has 1 TiB. */
static inline const flang_descriptor *as_flangs(const fortran_array *array)
{
    return ((const unsigned char *)array)[offsetof(flang_descriptor, type)] ? (const void *)array
                                                                            : NULL;
}

static inline int64_t descriptor_element_size(const fortran_array *array)
{
    const flang_descriptor *flang = as_flangs(array);
    return (int64_t)(flang ? flang->element_size : ((const gnu_descriptor *)array)->element_size);
}

static inline int descriptor_rank(const fortran_array *array)
{
    const flang_descriptor *flang = as_flangs(array);
    return flang ? flang->rank : ((const gnu_descriptor *)array)->rank;
}

typedef struct descriptor_dimension {
    int64_t count;  /* not positive if the array is empty or of assumed size */
    int64_t stride; /* in bytes */
} descriptor_dimension;

static inline descriptor_dimension descriptor_dimension_at(const fortran_array *array, int i)
{
    const flang_descriptor *flang = as_flangs(array);
    if (flang)
        return (descriptor_dimension){flang->dimensions[i].extent, flang->dimensions[i].stride};
    const gnu_descriptor *gnu = (const gnu_descriptor *)array;
    int64_t unit = OPAL_MAX(gnu->span, (ptrdiff_t)gnu->element_size);
    return (descriptor_dimension){.count = gnu->dimensions[i].upper - gnu->dimensions[i].lower + 1,
                                  .stride = gnu->dimensions[i].stride * unit};
}

#endif

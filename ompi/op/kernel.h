/* The arithmetic of the predefined operators, on arrays in host memory. */
#ifndef OMPI_OP_KERNEL_H
#define OMPI_OP_KERNEL_H

#include "ompi/datatype/element.h"

typedef enum ompi_operation {
    OMPI_SUM,
    OMPI_PROD,
    OMPI_MIN,
    OMPI_MAX,
    OMPI_BAND,
    OMPI_BOR,
    OMPI_BXOR,
    OMPI_LAND,
    OMPI_LOR,
    OMPI_LXOR,
    OMPI_MINLOC,
    OMPI_MAXLOC,
    OMPI_COMPLEX_SUM,
    OMPI_COMPLEX_PROD,
    OMPI_REPLACE,
    OMPI_NO_OP,
    OMPI_OPERATIONS
} ompi_operation;

/* out[i] = left[i] op right[i], at any alignment. `out` is one of the two or overlaps neither. */
typedef void ompi_kernel(const void *left, const void *right, void *out, int64_t count,
                         const ompi_datatype *type);

/* The best for this CPU, or NULL where there is none. */
extern ompi_kernel *ompi_kernels[OMPI_OPERATIONS][OMPI_FORMATS];

#endif

/* What the operators and the conversions know of a predefined type. */
#ifndef OMPI_DATATYPE_ELEMENT_H
#define OMPI_DATATYPE_ELEMENT_H

#include <float.h>

#include "ompi/core/object.h"

/* IEEE binary128, which is the long double of "external32". */
#if defined(__SIZEOF_FLOAT128__) || defined(__FLOAT128__)
typedef __float128 ompi_quad;
#elif LDBL_MANT_DIG == 113
typedef long double ompi_quad;
#else
#error "The compiler has no IEEE binary128 type. On POWER, add -mfloat128 to CFLAGS."
#endif

/* Fortran's REAL*16 is binary128 too, unless long double is POWER's pair of doubles. */
#if LDBL_MANT_DIG == 106
#define OMPI_REAL16_FORMAT OMPI_LONG_DOUBLE
#else
#define OMPI_REAL16_FORMAT OMPI_QUAD
#endif

/* How the machine stores a value. */
typedef enum ompi_format {
    OMPI_INT8,
    OMPI_INT16,
    OMPI_INT32,
    OMPI_INT64,
    OMPI_INT128,
    OMPI_UINT8,
    OMPI_UINT16,
    OMPI_UINT32,
    OMPI_UINT64,
    OMPI_HALF,
    OMPI_BFLOAT16,
    OMPI_FLOAT,
    OMPI_DOUBLE,
    OMPI_LONG_DOUBLE,
    OMPI_QUAD,
    OMPI_FORMATS
} ompi_format;

/* The standard's groups of types, by which it says what each operator takes. */
typedef enum ompi_family {
    OMPI_TEXT = 0,
    OMPI_INTEGER = 1 << 0, /* Fortran's too, as other MPIs allow logical operators on them */
    OMPI_REAL = 1 << 1,
    OMPI_COMPLEX = 1 << 2,
    OMPI_LOGICAL = 1 << 3,
    OMPI_BYTE = 1 << 4,
    OMPI_PAIR = 1 << 5,
} ompi_family;

typedef struct ompi_element {
    ompi_family family;
    ompi_format format; /* of each half of a complex number, and of the value of a pair */

    /* A pair's two parts, and where the second lies. */
    ompi_datatype *value, *index;
    int64_t index_offset;
} ompi_element;

#endif

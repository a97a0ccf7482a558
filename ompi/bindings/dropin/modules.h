/* Bodies for the procedures that other MPIs' Fortran modules contain. The generated glue exports
 * them under each name that a compiled program may use. */
#ifndef OMPI_BINDINGS_DROPIN_MODULES_H
#define OMPI_BINDINGS_DROPIN_MODULES_H

#include "ompi/bindings/fortran/glue.h"

/* The operators == and /= on handles, each of which is an integer in a derived type. */
FORTRAN_BODY int equal(const int *a, const int *b)
{
    return *a == *b;
}

FORTRAN_BODY int unequal(const int *a, const int *b)
{
    return *a != *b;
}

#endif

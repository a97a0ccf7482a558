/* The bodies of Fortran's predefined callbacks. The generated glue exports them under each name
 * that a compiled program may use. */
#ifndef OMPI_BINDINGS_FORTRAN_PREDEFINED_H
#define OMPI_BINDINGS_FORTRAN_PREDEFINED_H

#include "ompi/bindings/fortran/glue.h"

FORTRAN_BODY void copy_nothing(int *object, int *keyval, void *state, void *in, void *out,
                               int *flag, int *ierror)
{
    *flag = false;
    *ierror = MPI_SUCCESS;
}

FORTRAN_BODY void duplicate(int *object, int *keyval, MPI_Aint *state, const MPI_Aint *in,
                            MPI_Aint *out, int *flag, int *ierror)
{
    *out = *in;
    *flag = true;
    *ierror = MPI_SUCCESS;
}

FORTRAN_BODY void duplicate_narrow(int *object, int *keyval, int *state, const int *in, int *out,
                                   int *flag, int *ierror)
{
    *out = *in;
    *flag = true;
    *ierror = MPI_SUCCESS;
}

FORTRAN_BODY void delete_nothing(int *object, int *keyval, void *value, void *state, int *ierror)
{
    *ierror = MPI_SUCCESS;
}

/* Only its address matters. */
FORTRAN_BODY void no_conversion(void)
{
}

#endif

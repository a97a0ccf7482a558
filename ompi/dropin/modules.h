/* Bodies for the procedures that other MPIs' Fortran modules contain. The generated glue exports
 * them under each name that a compiled program may use. */
#ifndef OMPI_DROPIN_MODULES_H
#define OMPI_DROPIN_MODULES_H

#include "ompi/fortran/glue.h"

/* The operators == and /= on handles, each of which is an integer in a derived type. */
FORTRAN_BODY int equal(const int *a, const int *b)
{
    return *a == *b;
}

FORTRAN_BODY int unequal(const int *a, const int *b)
{
    return *a != *b;
}

/* The predefined callbacks of mpi_f08. */
FORTRAN_BODY void null_copy_fn(int *object, int *keyval, void *state, void *in, void *out,
                               int *flag, int *ierror)
{
    *flag = false;
    *ierror = MPI_SUCCESS;
}

FORTRAN_BODY void dup_fn(int *object, int *keyval, void *state, const MPI_Aint *in, MPI_Aint *out,
                         int *flag, int *ierror)
{
    *out = *in;
    *flag = true;
    *ierror = MPI_SUCCESS;
}

FORTRAN_BODY void null_delete_fn(int *object, int *keyval, void *value, void *state, int *ierror)
{
    *ierror = MPI_SUCCESS;
}

FORTRAN_BODY void conversion_fn_null(void)
{
}

#ifdef DROPIN_MPICH
int LINK_CONSTANT(buffer_automatic), LINK_CONSTANT(errcodes_ignore);
int LINK_CONSTANT(unweighted), LINK_CONSTANT(weights_empty);
char LINK_CONSTANT(argv_null), LINK_CONSTANT(argvs_null);
#endif

#endif

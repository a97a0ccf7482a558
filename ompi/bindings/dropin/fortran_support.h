/* What a drop-in library offers the Fortran library of its ABI, beyond C's MPI. */
#ifndef OMPI_BINDINGS_DROPIN_FORTRAN_SUPPORT_H
#define OMPI_BINDINGS_DROPIN_FORTRAN_SUPPORT_H

#include "ompi/bindings/dropin/abi.h"

/* The standard ABI's integer for a C handle of any kind, or 0. */
OPAL_API int sonde_dropin_standard_integer(uintptr_t handle);

/* These make a new object pass Fortran's handles to its function. They take and return the outcome
 * of the call that made it. */
OPAL_API int sonde_dropin_fortran_op(int error, const their_handle *op);
OPAL_API int sonde_dropin_fortran_errhandler(int error, const their_handle *errhandler);

#endif

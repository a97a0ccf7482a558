/* The standard ABI, as the Fortran glue sees it. glue.h says what such a header defines. */
#ifndef OMPI_BINDINGS_FORTRAN_STANDARD_H
#define OMPI_BINDINGS_FORTRAN_STANDARD_H

#include <stdbool.h>

#define SONDE_NO_INLINE
#pragma GCC visibility push(default)
#include <mpi-ext.h>
#include <mpi.h>
#pragma GCC visibility pop

#define FORTRAN_F2C(Kind, integer) ((MPI_##Kind)(intptr_t)(integer))
#define FORTRAN_C2F(Kind, handle) ((int)(intptr_t)(handle))
#define FORTRAN_CORE(Kind, integer) (integer)

#define FORTRAN_BUFFER_AUTOMATIC sonde_sentinel_block("sonde_buffer_automatic")

/* Whether Fortran's MPI_DISTRIBUTE_DFLT_DARG is the standard ABI's, and not that of our mpi.h.
 * Not with the lock. */
bool fortran_19_is_default(void);
int fortran_contents(int error, MPI_Datatype type, int *integers);

#define FORTRAN_CONTENTS fortran_contents
#define FORTRAN_CREATE_DARRAY(c_function, size, rank, ndims, gsizes, ...)                          \
    _Generic(gsizes, const int *: sonde_darray, default: sonde_darray_c)(c_function, fortran_19_is_default(), size, rank, ndims, gsizes, __VA_ARGS__)

#endif

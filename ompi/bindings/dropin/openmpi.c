/* The symbols that programs built with Open MPI need beyond the standard's functions. */
#include "ompi/bindings/dropin/special.h"
#include "opal/util/message.h"

/* Fortran's sentinels, which ompi/bindings/sentinels.py defines. */
OPAL_API extern their_status mpi_fortran_status_ignore_, mpi_fortran_statuses_ignore_;

DROPIN_POINTER(MPI_F_STATUS_IGNORE, &mpi_fortran_status_ignore_);
DROPIN_POINTER(MPI_F_STATUSES_IGNORE, &mpi_fortran_statuses_ignore_);
DROPIN_POINTER(MPI_F08_STATUS_IGNORE, &mpi_fortran_status_ignore_);
DROPIN_POINTER(MPI_F08_STATUSES_IGNORE, &mpi_fortran_statuses_ignore_);

static int copy_nothing(their_handle object, int keyval, void *state, void *value, void **copy,
                        int *flag)
{
    *flag = false;
    return MPI_SUCCESS;
}

static int duplicate(their_handle object, int keyval, void *state, void *value, void **copy,
                     int *flag)
{
    *copy = value;
    *flag = true;
    return MPI_SUCCESS;
}

static int delete_nothing(their_handle object, int keyval, void *value, void *state)
{
    return MPI_SUCCESS;
}

#define ATTRIBUTE_CALLBACKS(prefix)                                                                \
    DROPIN_EXPORT(copy_nothing, prefix##_NULL_COPY_FN);                                            \
    DROPIN_EXPORT(duplicate, prefix##_DUP_FN);                                                     \
    DROPIN_EXPORT(delete_nothing, prefix##_NULL_DELETE_FN)

ATTRIBUTE_CALLBACKS(OMPI_C_MPI);
ATTRIBUTE_CALLBACKS(OMPI_C_MPI_COMM);
ATTRIBUTE_CALLBACKS(OMPI_C_MPI_TYPE);
ATTRIBUTE_CALLBACKS(OMPI_C_MPI_WIN);

/* Open MPI 4's mpi.h leaves references to these in every C++ program, whether or not it uses the
 * bindings that MPI 3.0 removed. */
static void use_cxx_bindings(void)
{
    opal_fatal("called the C++ bindings of Open MPI, which MPI 3.0 removed and Sonde lacks.");
}

DROPIN_EXPORT(use_cxx_bindings, _ZN3MPI4CommC1Ev);        /* MPI::Comm::Comm() */
DROPIN_EXPORT(use_cxx_bindings, _ZN3MPI4CommC2Ev);        /* the same, for a base class */
DROPIN_EXPORT(use_cxx_bindings, _ZN3MPI8Datatype4FreeEv); /* MPI::Datatype::Free() */
DROPIN_EXPORT(use_cxx_bindings, _ZN3MPI3Win4FreeEv);      /* MPI::Win::Free() */
DROPIN_EXPORT(use_cxx_bindings, ompi_mpi_cxx_op_intercept);
DROPIN_EXPORT(use_cxx_bindings, ompi_op_set_cxx_callback);

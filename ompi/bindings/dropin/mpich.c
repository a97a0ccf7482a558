/* The symbols that programs built with MPICH or Intel MPI need beyond the standard's functions. */
#define DROPIN_MPICH 1

#include "ompi/bindings/dropin/special.h"

/* Fortran's sentinels, which ompi/bindings/sentinels.py defines. */
OPAL_API extern struct {
    int bottom, in_place;
    their_status status_ignore;
} mpipriv1_;
OPAL_API extern their_status mpipriv2_;
OPAL_API extern their_status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

DROPIN_POINTER(MPI_F_STATUS_IGNORE, &mpipriv1_.status_ignore);
DROPIN_POINTER(MPI_F_STATUSES_IGNORE, &mpipriv2_);
DROPIN_POINTER(MPI_F08_STATUS_IGNORE, &MPIR_F08_MPI_STATUS_IGNORE_OBJ);
DROPIN_POINTER(MPI_F08_STATUSES_IGNORE, &MPIR_F08_MPI_STATUSES_IGNORE_OBJ);

/* These are variables in this ABI, so they can have the standard's values. */
DROPIN_POINTER(MPI_UNWEIGHTED, MPI_UNWEIGHTED);
DROPIN_POINTER(MPI_WEIGHTS_EMPTY, MPI_WEIGHTS_EMPTY);
DROPIN_POINTER(MPI_T_PVAR_ALL_HANDLES, MPI_T_PVAR_ALL_HANDLES);

static int duplicate(their_handle object, int keyval, void *state, void *value, void **copy,
                     int *flag)
{
    *copy = value;
    *flag = true;
    return MPI_SUCCESS;
}
DROPIN_EXPORT(duplicate, MPIR_Dup_fn);

DROPIN_SMALL(int, MPIX_Query_hip_support, (void))
{
    return sonde_MPIX_Query_rocm_support();
}

DROPIN_SMALL(int, MPIX_Query_ze_support, (void))
{
    return false;
}

DROPIN_SMALL(int, MPIX_GPU_query_support, (int type, int *supported))
{
    enum { CUDA, LEVEL_ZERO, HIP };
    if (!supported || type < CUDA || type > HIP)
        return dropin_raise(MPI_ERR_ARG);
    *supported = (type == CUDA && sonde_MPIX_Query_cuda_support()) ||
                 (type == HIP && sonde_MPIX_Query_rocm_support());
    return MPI_SUCCESS;
}

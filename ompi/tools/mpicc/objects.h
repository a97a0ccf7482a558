/* What the symbols of an object file or an archive tell of the MPI ABI that it was compiled for. */
#ifndef OMPI_TOOLS_MPICC_OBJECTS_H
#define OMPI_TOOLS_MPICC_OBJECTS_H

#include "ompi/bindings/dropin/linkage.h"

typedef struct object_abi {
    ompi_abi abi; /* OMPI_ABI_NONE if it shows none */
    bool may_call_mpi;
} object_abi;

/* The file may hold anything. One that cannot be read tells nothing. */
object_abi object_abi_of(const char *path);

#endif

/* The copy kernels of the datatype engine, for host memory. */
#ifndef OMPI_DATATYPE_STRIDED_H
#define OMPI_DATATYPE_STRIDED_H

#include "ompi/datatype/program.h"

typedef struct ompi_packing {
    char *packed; /* advances */
    void *buffer;
    bool gather; /* from the buffer to `packed`, or else the other way */
} ompi_packing;

/* A visitor for ompi_program_run(), whose context is an ompi_packing. */
bool ompi_copy_strided(void *packing, const ompi_strided_block *strided);

#endif

/* Splitting by colours of 63 bits, for the constructors that are built on it. */
#ifndef OMPI_COMM_SPLIT_H
#define OMPI_COMM_SPLIT_H

#include "ompi/core/comm.h"

/* Stands for MPI_UNDEFINED. Other colours are not negative. */
enum { OMPI_NO_COLOUR = -1 };

int ompi_comm_split_by(ompi_comm *comm, int64_t colour, int key, ompi_comm **newcomm);

#endif

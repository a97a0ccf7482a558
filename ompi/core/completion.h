/* What the MPI_Wait, MPI_Test and MPI_Request_get_status families call. `flag` may be NULL. */
#ifndef OMPI_CORE_COMPLETION_H
#define OMPI_CORE_COMPLETION_H

#include "ompi/core/request.h"

typedef enum ompi_manner {
    OMPI_WAIT,
    OMPI_TEST,
    OMPI_ASK, /* MPI_Request_get_status, which changes no handle; they are const for its sake */
} ompi_manner;

int ompi_complete_one(const MPI_Request *handle, int *flag, MPI_Status *status, ompi_manner manner);
int ompi_complete_any(int count, const MPI_Request handles[], int *index, int *flag,
                      MPI_Status *status, ompi_manner manner);
int ompi_complete_some(int count, const MPI_Request handles[], int *outcount, int indices[],
                       MPI_Status statuses[], ompi_manner manner);
int ompi_complete_all(int count, const MPI_Request handles[], int *flag, MPI_Status statuses[],
                      ompi_manner manner);

#endif

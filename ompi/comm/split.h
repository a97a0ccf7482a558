/* Splitting by colours of 63 bits, for the constructors that are built on it. */
#ifndef OMPI_COMM_SPLIT_H
#define OMPI_COMM_SPLIT_H

#include "ompi/core/comm.h"

/* Stands for MPI_UNDEFINED. Other colours are not negative. */
enum { OMPI_NO_COLOUR = -1 };

int ompi_comm_split_by(ompi_comm *comm, int64_t colour, int key, ompi_comm **newcomm);

/* The rest is for split.c and split_routed.c. */

typedef struct ompi_split_member {
    int key, rank;
} ompi_split_member;

/* Sorts the members of a colour, and returns their ranks in that order. */
opal_ranks ompi_split_order(ompi_split_member *members, size_t count);

/* Collective over an intracommunicator whose members cannot fail. Finds the group of our colour,
 * which stays NULL if we have none. */
int ompi_split_routed(ompi_comm *comm, int64_t colour, int key, ompi_group **group);

#endif

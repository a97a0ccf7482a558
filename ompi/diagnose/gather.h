/* Gathers the ranks' reports at rank 0. Private to ompi/diagnose. Both are collective, and yield
 * NULL on the other ranks, or if a rank has failed. */
#ifndef OMPI_DIAGNOSE_GATHER_H
#define OMPI_DIAGNOSE_GATHER_H

#include "ompi/core/object.h"
#include "ompi/diagnose/text.h"

typedef struct ompi_pieces {
    void *all; /* in the order of the ranks, and then a null byte; to free() */
    size_t bytes;
} ompi_pieces;

ompi_pieces ompi_gather_pieces(ompi_comm *comm, const void *piece, size_t bytes);

/* Frees `lines`, a text of whole lines. Returns the merged text, in which a line that several ranks
 * gave appears once, with their ranks. */
char *ompi_gather_lines(ompi_comm *comm, char *lines);

#endif

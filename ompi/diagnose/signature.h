/* Type signatures that can travel and be compared. Private to ompi/diagnose.
 *
 * Elements that are stored alike, such as MPI_INT and MPI_INT32_T, count as the same. */
#ifndef OMPI_DIAGNOSE_SIGNATURE_H
#define OMPI_DIAGNOSE_SIGNATURE_H

#include "ompi/diagnose/arguments.h"

typedef struct ompi_signature {
    int64_t bytes; /* -1: there is none */
    uint64_t hash; /* 0: untyped, as MPI_BYTE and MPI_PACKED are */
    char text[80]; /* such as "3 MPI_INT"; it may lack its null byte */
} ompi_signature;

#define OMPI_SIGNATURE_TEXT "%.80s"

/* Of the amount, or of its first `most_bytes` if it has more. The text is of the whole. */
ompi_signature ompi_signature_of(ompi_amount amount, int64_t most_bytes);

bool ompi_signatures_differ(const ompi_signature *one, const ompi_signature *other);

#endif

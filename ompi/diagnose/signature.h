/* Type signatures that can be sent and compared. Private to ompi/diagnose.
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

/* The signature of the amount, cut to `most_bytes`. Its text describes the whole amount. */
ompi_signature ompi_signature_of(ompi_amount amount, int64_t most_bytes);

bool ompi_signatures_differ(const ompi_signature *one, const ompi_signature *other);

#endif

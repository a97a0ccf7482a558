/* One rank's profile, and the file that all of them make. Private to ompi/diagnose. */
#ifndef OMPI_DIAGNOSE_PROFILE_H
#define OMPI_DIAGNOSE_PROFILE_H

#include "ompi/core/call.h"
#include "ompi/diagnose/site.h"
#include "opal/util/map.h"

/* One function on the communicators of one name, or the part of that which one site has called. */
typedef struct ompi_tally {
    char function[OMPI_FUNCTION_NAME];
    char communicator[MPI_MAX_OBJECT_NAME];
    int64_t count, nanoseconds, bytes;
    int64_t waiting; /* the nanoseconds that it has waited for late ranks */
    const ompi_site *site;
    struct ompi_tally *whole; /* of which it is that part */
} ompi_tally;

typedef struct ompi_traffic {
    int64_t messages, bytes;
} ompi_traffic;

enum { OMPI_SIZE_CLASSES = 64 }; /* by the number of bits in the size */

typedef struct ompi_profile {
    int64_t nanoseconds, mpi_nanoseconds;
    opal_map tallies, sites;
    int64_t message_sizes[OMPI_SIZE_CLASSES], collective_sizes[OMPI_SIZE_CLASSES];
    ompi_traffic *sent; /* by rank in the job */
} ompi_profile;

/* The absolute name of the file, to free(). Ends the job now if it could not be written later. */
char *ompi_profile_path(const char *given);

/* Collective. Rank 0 writes the file and prints the summary. */
void ompi_profile_write(const ompi_profile *profile, const char *path, ompi_comm *everyone);

#endif

/* What decides the length of an array that a call takes, for front ends with any ABI's types. */
#ifndef OMPI_CORE_COMM_COUNT_H
#define OMPI_CORE_COMM_COUNT_H

#include "opal/util/base.h"

typedef enum sonde_counted {
    SONDE_PEERS,       /* the size of the remote group, if there is one */
    SONDE_LOWER_RANKS, /* the caller's rank */
    SONDE_SOURCES,
    SONDE_DESTINATIONS,
} sonde_counted;

/* Takes the standard ABI's handle. A bad one gives 0, and no error. Not with the lock. */
OPAL_API int sonde_comm_count(const void *comm, sonde_counted what);

#endif

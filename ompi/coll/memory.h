/* Work space for schedules. Private to ompi/coll; callers hold the lock.
 *
 * A few MiB of it are kept for the next collective. malloc() would return them to the system, and
 * every call would pay for the page faults again. */
#ifndef OMPI_COLL_MEMORY_H
#define OMPI_COLL_MEMORY_H

#include "opal/util/base.h"

/* Returns NULL if there is none. The memory is aligned like that of malloc(). */
void *coll_memory_get(size_t bytes);

/* `bytes` is what was asked for. */
void coll_memory_put(void *memory, size_t bytes);

/* Frees what is being kept. */
void coll_memory_trim(void);

#endif

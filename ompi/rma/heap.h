/* The heap of MPI_Alloc_mem: memory that the host's other ranks can map without our help. A forked
 * child gets a private copy, as of any other memory. Callers hold the lock. */
#ifndef OMPI_RMA_HEAP_H
#define OMPI_RMA_HEAP_H

#include <sys/types.h>

#include "opal/framework/shmem.h"

/* Returns NULL if the memory should come from malloc() instead. `alignment` is a power of two. */
void *ompi_heap_allocate(size_t bytes, size_t alignment);

/* Takes the same two numbers. Returns false if the memory is not the heap's. */
bool ompi_heap_free(void *memory, size_t bytes, size_t alignment);

/* Where a range lies in a process's heap. */
typedef struct ompi_heap_place {
    uint64_t device, inode; /* of the heap's file; no inode: the range is elsewhere */
    int64_t offset;
    int fd;
} ompi_heap_place;

ompi_heap_place ompi_heap_locate(const void *start, size_t bytes);

/* Maps a range of another process's heap. Returns its address within `mapping`, or NULL. */
void *ompi_heap_map(pid_t process, const ompi_heap_place *place, size_t bytes,
                    opal_segment *mapping);
void ompi_heap_unmap(opal_segment *mapping); /* which may be empty */

#endif

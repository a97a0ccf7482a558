/* The shared file pointer, in etypes. Callers hold the lock. */
#ifndef OMPI_IO_SHARED_H
#define OMPI_IO_SHARED_H

#include "ompi/io/file.h"

/* Makes file->shared, at zero. Every rank calls it, and it sends nothing. */
void ompi_shared_pointer_open(ompi_file *file);

/* Local; no rank may use the pointer any more. Does nothing if it is not open. */
void ompi_shared_pointer_close(ompi_file *file);

/* Atomically adds to the pointer, and stores its old value. */
int ompi_shared_pointer_add(ompi_file *file, int64_t etypes, int64_t *old);

/* For one rank, while the others are known not to use the pointer. */
int ompi_shared_pointer_set(ompi_file *file, int64_t etypes);

#endif

/* The calls that the process's, a communicator's and a session's buffers share. */
#ifndef OMPI_P2P_BUFFERED_H
#define OMPI_P2P_BUFFERED_H

#include "ompi/core/object.h"

typedef struct ompi_buffer ompi_buffer;

extern ompi_buffer *ompi_process_buffer;

int ompi_buffer_attach(ompi_buffer **place, void *address, int64_t size);
int ompi_buffer_detach(ompi_buffer **place, void *address, int64_t *size);
int ompi_buffer_flush(ompi_buffer *buffer);
int ompi_buffer_iflush(ompi_buffer *buffer, void *owner, ompi_request **request);

#endif

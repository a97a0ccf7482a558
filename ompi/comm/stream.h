/* Streams: operations that take their turn in one of the program's GPU streams.
 *
 * The GPU's stream copies a device buffer to pinned memory, calls us back, and copies any result to
 * the device. A callback may not call the runtime, as progress may, so it hands the operation to
 * the stream's own thread and waits. That thread sees only host memory, and so never needs the
 * device, whose work may be held up behind the callback. Callers hold the lock. */
#ifndef OMPI_COMM_STREAM_H
#define OMPI_COMM_STREAM_H

#include "ompi/core/comm.h"

typedef struct ompi_stream ompi_stream;

/* Work for the stream's thread, which holds the lock while it runs. `run` frees it. */
typedef struct ompi_stream_task {
    void (*run)(struct ompi_stream_task *task);
    ompi_stream *stream; /* the rest is private */
    int code;
} ompi_stream_task;

/* The communicator's stream, if that is a GPU's, and otherwise an error. */
int ompi_stream_of(const ompi_comm *comm, ompi_stream **stream);

/* These give up the lock. A task that fails to be queued stays the caller's. */
int ompi_stream_queue_task(ompi_stream *stream, ompi_stream_task *task);
int ompi_stream_queue_copy(ompi_stream *stream, char *pinned, void *buffer,
                           const ompi_datatype *type, int64_t bytes, bool to_host);

/* Pinned memory, or NULL. It may be given back as soon as its last use has been queued, since the
 * next comes later in the same stream. Taking it gives up the lock. */
char *ompi_stream_take_buffer(ompi_stream *stream, void *context, int64_t bytes);
void ompi_stream_give_buffer(ompi_stream *stream, const char *pinned);

/* Called when a communicator is destroyed, and when the runtime closes. */
void ompi_stream_forget(ompi_comm *comm);
void ompi_streams_close(void);

#endif

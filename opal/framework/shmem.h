/* The shmem framework: memory that processes of one host share by passing a descriptor.
 * A segment has no name in any file system, so none can outlive the job. */
#ifndef OPAL_FRAMEWORK_SHMEM_H
#define OPAL_FRAMEWORK_SHMEM_H

#include "opal/util/base.h"

typedef struct opal_shmem_ops {
    /* Returns a close-on-exec descriptor of this many zeroed bytes, which a full file system cannot
     * turn into a SIGBUS, or minus an errno value. */
    int (*create)(size_t bytes);
} opal_shmem_ops;

/* A mapping. It needs neither its descriptor nor the plugin that made it. */
typedef struct opal_segment {
    void *start; /* NULL: not mapped */
    size_t bytes;
} opal_segment;

/* Makes and maps a segment, with the framework acquired. Returns its descriptor, for the caller to
 * send and close, or minus an errno value. */
OPAL_API int opal_segment_create(opal_segment *segment, size_t bytes);

/* Maps the whole of a descriptor, which the caller still owns. Returns 0 or an errno value. */
OPAL_API int opal_segment_attach(opal_segment *segment, int fd);

/* Does nothing to a segment that is not mapped. */
OPAL_API void opal_segment_detach(opal_segment *segment);

/* For a probe: makes, maps and drops a small segment. Returns 0 or an errno value. */
OPAL_API int opal_shmem_try(const opal_shmem_ops *ops);

#endif

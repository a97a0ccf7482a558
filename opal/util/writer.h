/* Copies into memory that another core will read. A plain store must first take ownership of its
 * cache line from the reader's core. Which kernel does best depends on the CPU, and on whether the
 * two cores share a cache. A virtual machine hides that, and can change it at any time, so the
 * writer times all the kernels periodically. */
#ifndef OPAL_UTIL_WRITER_H
#define OPAL_UTIL_WRITER_H

#include "opal/util/copy.h"

typedef enum opal_kernel {
    OPAL_PLAIN_STORES,
    OPAL_WHOLE_LINES,
    OPAL_PAST_CACHES,
    OPAL_KERNELS
} opal_kernel;

/* The state for one reader. It starts zeroed. */
typedef struct opal_writer {
    uint32_t turn;
    uint8_t kernel, last_winner; /* a kernel that wins twice in a row takes over */
    int64_t costs[OPAL_KERNELS]; /* in the latest trial */
} opal_writer;

enum { OPAL_WRITER_FROM = 2 * OPAL_KIB, OPAL_WRITER_PERIOD = 256 };

/* Counts a write, and returns whether it should be left to opal_write(). */
static inline bool opal_writer_wants(opal_writer *writer, size_t bytes)
{
    if (bytes < OPAL_WRITER_FROM)
        return false;
    uint32_t phase = ++writer->turn % OPAL_WRITER_PERIOD;
    return phase < OPAL_KERNELS || writer->kernel != OPAL_PLAIN_STORES;
}

void opal_write(opal_writer *writer, void *to, const void *from, size_t bytes);

#endif

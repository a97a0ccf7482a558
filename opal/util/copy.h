/* Copy kernels for memory that another core is about to read or has just written. */
#ifndef OPAL_UTIL_COPY_H
#define OPAL_UTIL_COPY_H

#include <string.h>

#include "opal/util/base.h"

/* The best kernel for this CPU, for more than 32 bytes. The ranges do not overlap. */
extern OPAL_API void (*opal_copy_long)(void *to, const void *from, size_t bytes);

/* Both copy at least a cache line. The first overwrites whole lines without fetching them, where
 * the CPU can. The second is for a destination that is in no cache, and uses non-temporal stores.
 * As after any copy, a release store publishes the bytes. Where the CPU has no such kernel, they
 * equal opal_copy_long. */
extern void (*opal_copy_whole_lines)(void *to, const void *from, size_t bytes);
extern void (*opal_copy_past_caches)(void *to, const void *from, size_t bytes);

enum { OPAL_TINY_COPY = 32 };

static inline void opal_copy(void *to, const void *from, size_t bytes)
{
    char *out = to;
    const char *in = from;
    if (bytes > OPAL_TINY_COPY) {
        opal_copy_long(to, from, bytes);
    } else if (bytes > 16) {
        memcpy(out, in, 16);
        memcpy(out + bytes - 16, in + bytes - 16, 16);
    } else if (bytes >= 8) {
        memcpy(out, in, 8);
        memcpy(out + bytes - 8, in + bytes - 8, 8);
    } else if (bytes >= 4) {
        memcpy(out, in, 4);
        memcpy(out + bytes - 4, in + bytes - 4, 4);
    } else if (bytes) {
        out[0] = in[0];
        out[bytes / 2] = in[bytes / 2];
        out[bytes - 1] = in[bytes - 1];
    }
}

#endif

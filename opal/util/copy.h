/* Copy kernels for memory that another core is about to read or has just written. */
#ifndef OPAL_UTIL_COPY_H
#define OPAL_UTIL_COPY_H

#include <string.h>

#include "opal/util/base.h"

/* The best kernel for this CPU, for more than 32 bytes. The ranges do not overlap. */
extern OPAL_API void (*opal_copy_long)(void *to, const void *from, size_t bytes);

/* Both copy at least a cache line. The first overwrites whole lines without fetching them, where
 * the CPU can. The second is for a destination that is in no cache, and uses non-temporal stores
 * where those are faster. As after any copy, a release store publishes the bytes. Where the CPU has
 * no such kernel, they equal opal_copy_long. */
extern void (*opal_copy_whole_lines)(void *to, const void *from, size_t bytes);
extern void (*opal_copy_past_caches)(void *to, const void *from, size_t bytes);

/* Lines that this core has just read need not be fetched, so plain stores suit them on most CPUs.
 * On the others, opal_copy_whole_lines is the faster from this length on. */
extern size_t opal_whole_lines_from;

/* Whether opal_prefetch_for_writing() regains exclusive ownership of a cache line that we wrote and
 * another core has since read. If not, only a store does, and later stores stall behind it. */
extern OPAL_API bool opal_prefetch_wins_lines;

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

/* For a destination that no other core has used since this one. */
static inline void opal_copy_to_own_lines(void *to, const void *from, size_t bytes)
{
    if (bytes >= opal_whole_lines_from)
        opal_copy_whole_lines(to, from, bytes);
    else
        opal_copy(to, from, bytes);
}

#endif

/* The smsc framework: single copies between the private memory of two processes of one host.
 *
 * A copy can be refused for any peer at any time, so every caller needs a fallback. Before trusting
 * a process id, read a cookie that the peer has told you about: ids differ between namespaces. */
#ifndef OPAL_FRAMEWORK_SMSC_H
#define OPAL_FRAMEWORK_SMSC_H

#include <sys/types.h>

#include "opal/util/base.h"

typedef struct opal_smsc_block {
    void *local;
    uint64_t remote;
    size_t bytes;
} opal_smsc_block;

enum { OPAL_SMSC_MOST_BLOCKS = 256 };

/* Each copies all the bytes, however many, and returns 0, or returns an errno value. */
typedef struct opal_smsc_ops {
    int (*read)(pid_t process, void *into, uint64_t from, size_t bytes);
    int (*write)(pid_t process, uint64_t into, const void *from, size_t bytes);
    /* Optional. Reads or writes up to OPAL_SMSC_MOST_BLOCKS blocks together, in their order. */
    int (*copy_blocks)(pid_t process, const opal_smsc_block *blocks, size_t count, bool writing);
} opal_smsc_ops;

#endif

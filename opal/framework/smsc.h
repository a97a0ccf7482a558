/* The smsc framework: single copies between the private memory of two processes of one host.
 *
 * A copy can be refused for any peer at any time, so every caller needs a fallback. Before trusting
 * a process id, read a cookie that the peer has told you about: ids differ between namespaces. */
#ifndef OPAL_FRAMEWORK_SMSC_H
#define OPAL_FRAMEWORK_SMSC_H

#include <sys/types.h>

#include "opal/util/base.h"

/* Both copy all the bytes, however many, and return 0, or return an errno value. */
typedef struct opal_smsc_ops {
    int (*read)(pid_t process, void *into, uint64_t from, size_t bytes);
    int (*write)(pid_t process, uint64_t into, const void *from, size_t bytes);
} opal_smsc_ops;

#endif

/* What the host grants this process, after the limits of its control groups. */
#ifndef OPAL_UTIL_RESOURCES_H
#define OPAL_UTIL_RESOURCES_H

#include "opal/util/base.h"

/* How many cores' worth of time the control groups allow, or infinity. */
double opal_core_quota(void);

typedef struct opal_memory_supply {
    int64_t total, available; /* in bytes */
} opal_memory_supply;

opal_memory_supply opal_host_memory(void);

/* Takes the result of a call that makes a descriptor. If that lies in the last quarter below the
 * soft limit, or failed with EMFILE, it doubles that limit, as far as the hard one allows. So our
 * connections leave room for the program's files. Returns whether it did, and preserves errno. */
OPAL_API bool opal_descriptors_make_room(int fd);

#endif

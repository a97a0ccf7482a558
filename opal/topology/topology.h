/* The host's hardware, through hwloc. Callers hold the lock, or are the only thread. */
#ifndef OPAL_TOPOLOGY_TOPOLOGY_H
#define OPAL_TOPOLOGY_TOPOLOGY_H

#include <hwloc.h>

#include "opal/util/base.h"

/* Loaded on first use and valid until exit, or NULL if hwloc cannot read this machine. */
OPAL_API hwloc_topology_t opal_topology(void);

#endif

/* The host's hardware, through hwloc. Callers hold the lock, or are the only thread. */
#ifndef OPAL_TOPOLOGY_TOPOLOGY_H
#define OPAL_TOPOLOGY_TOPOLOGY_H

#include <hwloc.h>

#include "opal/util/base.h"

/* Loaded on first use and valid until exit, or NULL if hwloc cannot read this machine. */
OPAL_API hwloc_topology_t opal_topology(void);

typedef enum opal_distance { /* nearest first */
                             OPAL_DISTANCE_SAME_NUMA_NODE,
                             OPAL_DISTANCE_SAME_PACKAGE,
                             OPAL_DISTANCE_OTHER_PACKAGE,
                             OPAL_DISTANCE_UNKNOWN,
} opal_distance;

/* The distance from the nearest processor of our binding to the PCI device with this folder in
 * sysfs. */
OPAL_API opal_distance opal_device_distance(const char *folder);

#endif

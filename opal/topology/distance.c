/* How far a device is from the processors that this process may run on. */
#include "opal/topology/topology.h"

#include <hwloc/linux.h>
#include <stdlib.h>
#include <unistd.h>

static bool share_a_package(hwloc_topology_t topology, hwloc_const_cpuset_t a,
                            hwloc_const_cpuset_t b)
{
    hwloc_obj_t package = NULL;
    while ((package = hwloc_get_next_obj_covering_cpuset_by_type(topology, a, HWLOC_OBJ_PACKAGE,
                                                                 package)))
        if (hwloc_bitmap_intersects(package->complete_cpuset, b))
            return true;
    return false;
}

/* The device's processors come from the file that hwloc's own discovery of devices would read. That
 * discovery takes longer than all the rest of the topology. */
opal_distance opal_device_distance(const char *folder)
{
    hwloc_topology_t topology = opal_topology();
    hwloc_bitmap_t ours = hwloc_bitmap_alloc(), its = hwloc_bitmap_alloc();
    char *path = opal_format("%s/local_cpus", folder);
    opal_distance distance = OPAL_DISTANCE_UNKNOWN;
    if (topology && ours && its && hwloc_linux_read_path_as_cpumask(path, its) == 0 &&
        !hwloc_bitmap_iszero(its) && hwloc_linux_get_tid_cpubind(topology, getpid(), ours) == 0) {
        if (hwloc_bitmap_intersects(ours, its))
            distance = OPAL_DISTANCE_SAME_NUMA_NODE;
        else if (share_a_package(topology, ours, its))
            distance = OPAL_DISTANCE_SAME_PACKAGE;
        else
            distance = OPAL_DISTANCE_OTHER_PACKAGE;
    }
    free(path);
    hwloc_bitmap_free(ours);
    hwloc_bitmap_free(its);
    return distance;
}

/* Loads the host's topology, as cheaply as hwloc allows. */
#include "opal/topology/topology.h"

#include <stdlib.h>

#include "opal/registry/loader.h"

/* The plugins only find devices, and loading them takes longer than all the rest. hwloc has no
 * other switch for that than this variable. */
static int init_without_plugins(hwloc_topology_t *topology)
{
    static const char variable[] = "HWLOC_PLUGINS_PATH";
    if (getenv(variable)) { /* the user wants them */
        opal_loading_begin();
        int result = hwloc_topology_init(topology);
        opal_loading_end();
        return result;
    }
    bool ours = setenv(variable, "", 0) == 0;
    int result = hwloc_topology_init(topology);
    if (ours)
        unsetenv(variable);
    return result;
}

static hwloc_topology_t load(void)
{
    hwloc_topology_t topology;
    if (init_without_plugins(&topology) != 0)
        return NULL;
    /* The x86 back end would move this thread to every processor in turn. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_topology_load(topology) == 0)
        return topology;
    hwloc_topology_destroy(topology);
    return NULL;
}

hwloc_topology_t opal_topology(void)
{
    static hwloc_topology_t topology;
    static bool tried;
    if (tried)
        return topology;
    hwloc_topology_t loaded = load();
    if (!tried)
        topology = loaded;
    else if (loaded)
        hwloc_topology_destroy(loaded); /* another thread was quicker */
    tried = true;
    return topology;
}

/* Keeps the records of the hosts. */
#include "ompi/tools/mpirun/placement/pool.h"

#include <stdlib.h>

#include "ompi/tools/mpirun/placement/this_host.h"

static host_list names; /* gives each name its index */
static pool_host **hosts;

static int enter_name(const char *name)
{
    int count = names.count;
    const host_entry *entry = hosts_enter(&names, name);
    if (names.count > count) {
        if ((count & (count - 1)) == 0)
            hosts = opal_resize(hosts, 2 * (size_t)count + 1, sizeof(pool_host *));
        hosts[count] = opal_alloc(1, sizeof(pool_host));
        hosts[count]->name = opal_strdup(name);
    }
    return (int)(entry - names.items);
}

int pool_count(void)
{
    if (names.count == 0)
        enter_name(this_host());
    return names.count;
}

pool_host *pool_at(int index)
{
    int count = pool_count();
    OPAL_ASSERT(index >= 0 && index < count);
    return hosts[index];
}

int pool_enter(const host_entry *entry)
{
    pool_host *own = pool_at(POOL_THIS_HOST);
    if (is_this_host(entry->name)) {
        static bool renamed; /* to the name that the other hosts know */
        if (!renamed && !is_loopback(entry->name)) {
            free(own->name);
            own->name = opal_strdup(entry->name);
            renamed = true;
        }
        return POOL_THIS_HOST;
    }
    int index = enter_name(entry->name);
    pool_host *host = hosts[index];
    if (entry->user && !host->user)
        host->user = opal_strdup(entry->user);
    if (!host->port)
        host->port = entry->port;
    return index;
}

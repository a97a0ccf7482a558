/* Keeps the records of the hosts. */
#include "ompi/tools/mpirun/placement/pool.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/placement/this_host.h"

static pool_host **hosts;
static int host_count;
static opal_map by_name, by_short_name; /* an index plus one, by a hash */

static int find(const opal_map *map, uint64_t key)
{
    return (int)(uintptr_t)opal_map_get(map, key) - 1;
}

static uint64_t short_key(const char *name)
{
    return hosts_key(name, strcspn(name, "."));
}

static int add(const char *name)
{
    if ((host_count & (host_count - 1)) == 0)
        hosts = opal_resize(hosts, 2 * (size_t)host_count + 1, sizeof(pool_host *));
    hosts[host_count] = opal_alloc(1, sizeof(pool_host));
    hosts[host_count++]->name = opal_strdup(name);
    opal_map_put(&by_name, hosts_key(name, strlen(name)), (void *)(uintptr_t)host_count);
    if (find(&by_short_name, short_key(name)) < 0)
        opal_map_put(&by_short_name, short_key(name), (void *)(uintptr_t)host_count);
    return host_count - 1;
}

/* A batch system may give a name with its domain, and a rank file or a spawn the same without. */
static int enter_name(const char *name)
{
    int index = find(&by_name, hosts_key(name, strlen(name)));
    if (index >= 0)
        return index;
    index = find(&by_short_name, short_key(name));
    bool is_same = index >= 0 && !(strchr(name, '.') && strchr(hosts[index]->name, '.'));
    return is_same ? index : add(name);
}

int pool_count(void)
{
    if (host_count == 0)
        add(this_host());
    return host_count;
}

pool_host *pool_at(int index)
{
    pool_count();
    OPAL_ASSERT(index >= 0 && index < host_count);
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

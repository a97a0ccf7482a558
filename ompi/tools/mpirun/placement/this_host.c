/* Recognises this host by its names and its addresses. */
#include "ompi/tools/mpirun/placement/this_host.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "ompi/tools/mpirun/texts.h"

static texts other_names;

const char *this_host(void)
{
    static char name[HOST_NAME_MAX + 1];
    if (!name[0])
        gethostname(name, sizeof name - 1);
    return name;
}

void this_host_add_name(const char *name)
{
    texts_add(&other_names, opal_strdup(name));
}

/* Whether the longer name is the shorter one, alone or followed by a domain. */
static bool extends(const char *longer, const char *shorter)
{
    size_t length = strlen(shorter);
    return strncasecmp(longer, shorter, length) == 0 && (!longer[length] || longer[length] == '.');
}

bool is_loopback(const char *name)
{
    return extends(name, "localhost") || strcmp(name, "127.0.0.1") == 0 || strcmp(name, "::1") == 0;
}

static bool is_own_address(const char *name)
{
    static struct ifaddrs *interfaces;
    struct in6_addr address;
    int family = strchr(name, ':') ? AF_INET6 : AF_INET;
    if (inet_pton(family, name, &address) != 1 || (!interfaces && getifaddrs(&interfaces) != 0))
        return false;
    for (const struct ifaddrs *next = interfaces; next; next = next->ifa_next) {
        if (!next->ifa_addr || next->ifa_addr->sa_family != family)
            continue;
        const struct sockaddr_in *v4 = (const void *)next->ifa_addr;
        const struct sockaddr_in6 *v6 = (const void *)next->ifa_addr;
        if (family == AF_INET ? memcmp(&address, &v4->sin_addr, sizeof v4->sin_addr) == 0
                              : memcmp(&address, &v6->sin6_addr, sizeof v6->sin6_addr) == 0)
            return true;
    }
    return false;
}

bool is_this_host(const char *name)
{
    for (size_t i = 0; i < other_names.count; i++)
        if (strcasecmp(name, other_names.items[i]) == 0)
            return true;
    return is_loopback(name) || extends(name, this_host()) || extends(this_host(), name) ||
           is_own_address(name);
}

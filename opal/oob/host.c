/* Tells hosts apart. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "opal/oob/local.h"

/* Abstract names belong to a network namespace of one boot of one kernel. */
uint64_t opal_host_identity(void)
{
    char text[256] = "";
    gethostname(text, sizeof text - 1);
    uint64_t identity = opal_hash(0, text, strlen(text));
    int boot = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t length = boot < 0 ? -1 : read(boot, text, sizeof text);
    opal_close_if_open(boot);
    if (length > 0)
        identity = opal_hash(identity, text, length);
    struct stat network;
    return stat("/proc/self/ns/net", &network) == 0 ? opal_mix(identity, network.st_ino) : identity;
}

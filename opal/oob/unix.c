/* Unix sockets with abstract names, which leave nothing in the file system. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "opal/oob/local.h"

/* Stream and datagram sockets have separate name spaces, so one name serves both. */
socklen_t opal_unix_name(const opal_address *address, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = sprintf(name->sun_path + 1, "sonde-%016" PRIx64, address->id);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

/* Closes the socket, if there is one, and returns minus the errno value of the call that failed. */
static int give_up(int fd)
{
    int error = errno;
    opal_close_if_open(fd);
    return -error;
}

int opal_unix_bind(int type, const opal_address *address)
{
    struct sockaddr_un name;
    socklen_t length = opal_unix_name(address, &name);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, length) != 0)
        return give_up(fd);
    return fd;
}

int opal_unix_connect(int type, const opal_address *address)
{
    struct sockaddr_un name;
    socklen_t length = opal_unix_name(address, &name);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&name, length) != 0)
        return give_up(fd);
    return fd;
}

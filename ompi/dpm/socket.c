/* Listening sockets with abstract names, and the list of them that a forked child closes. */
#include "ompi/dpm/socket.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "opal/util/map.h"

/* A thread that forks does not hold the library's lock, so these have one of their own. */
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static opal_map raised; /* by descriptor; the values mean nothing */

static void lock_guard(void)
{
    pthread_mutex_lock(&guard);
}

static void unlock_guard(void)
{
    pthread_mutex_unlock(&guard);
}

static void lower_all_in_child(void)
{
    for (size_t i = 0; i < raised.capacity; i++)
        if (raised.slots[i].value)
            close((int)raised.slots[i].key);
    opal_map_clear(&raised);
    unlock_guard();
}

static void watch_forks(void)
{
    pthread_atfork(lock_guard, unlock_guard, lower_all_in_child);
}

static int open_socket(int type, const char *label, bool bound)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "sonde-%u-%s", geteuid(), label);
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name.sun_path + 1);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    const struct sockaddr *where = (const struct sockaddr *)&name;
    int result = bound ? bind(fd, where, length) : connect(fd, where, length);
    if (result == 0)
        return fd;
    int error = errno;
    close(fd);
    return -error;
}

int ompi_socket_listen(int type, const char *label)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_guard();
    int listening_socket = open_socket(type, label, true);
    if (listening_socket >= 0)
        opal_map_put(&raised, listening_socket, &raised);
    unlock_guard();
    return listening_socket;
}

int ompi_socket_connect(int type, const char *label)
{
    return open_socket(type, label, false);
}

void ompi_socket_close(int listening_socket)
{
    lock_guard();
    if (opal_map_get(&raised, listening_socket)) {
        opal_map_remove(&raised, listening_socket);
        close(listening_socket);
    }
    unlock_guard();
}

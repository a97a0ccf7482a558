/* Binds and connects Unix sockets, and keeps the list of those that a forked child closes. */
#include "opal/oob/unix.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "opal/oob/network.h"
#include "opal/util/map.h"

/* A thread that forks does not hold the library's lock, so these have one of their own. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static opal_map bound; /* by descriptor; the values mean nothing */

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* A forked child must not make its parent seem alive. */
static void close_in_child(void)
{
    for (size_t i = 0; i < bound.capacity; i++)
        if (bound.slots[i].value)
            close((int)bound.slots[i].key);
    opal_map_clear(&bound);
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock, unlock, close_in_child);
}

socklen_t opal_unix_name(const char *label, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "sonde-%s", label);
    return offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name->sun_path + 1);
}

static int open_socket(int type, const char *label, bool binds)
{
    struct sockaddr_un name;
    socklen_t length = opal_unix_name(label, &name);
    int fd = opal_socket(AF_UNIX, type);
    if (fd < 0)
        return -errno;
    const struct sockaddr *where = (const struct sockaddr *)&name;
    if ((binds ? bind(fd, where, length) : connect(fd, where, length)) == 0)
        return fd;
    int error = errno;
    close(fd);
    return -error;
}

int opal_unix_bind(int type, const char *label)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock();
    int fd = open_socket(type, label, true);
    if (fd >= 0)
        opal_map_put(&bound, fd, &bound);
    unlock();
    return fd;
}

int opal_unix_connect(int type, const char *label)
{
    return open_socket(type, label, false);
}

void opal_unix_unbind(int fd)
{
    lock();
    if (opal_map_get(&bound, fd)) {
        opal_map_remove(&bound, fd);
        close(fd);
    }
    unlock();
}

bool opal_unix_is_bound(const char *label)
{
    int probe = opal_unix_connect(SOCK_DGRAM, label);
    if (probe >= 0)
        close(probe);
    return probe != -ECONNREFUSED;
}

bool opal_unix_is_same_user(int fd, pid_t *pid)
{
    struct ucred other = {0};
    bool known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}) == 0;
    *pid = other.pid;
    return known && other.uid == geteuid();
}

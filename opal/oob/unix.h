/* Unix sockets with abstract names, which leave nothing in the file system. The kernel answers for
 * the holder of a name, and takes the name away when the holder ends, however it ends. A forked
 * child closes its parent's. Any thread may call. */
#ifndef OPAL_OOB_UNIX_H
#define OPAL_OOB_UNIX_H

#include <sys/socket.h>
#include <sys/un.h>

#include "opal/util/base.h"

/* Stores the abstract name for a short label, which all users can see. Returns its length. */
socklen_t opal_unix_name(const char *label, struct sockaddr_un *name);

/* Both return a nonblocking socket of this type, or minus an errno value. */
int opal_unix_bind(int type, const char *label);
int opal_unix_connect(int type, const char *label); /* end it with close() */

/* Does nothing unless the socket is from opal_unix_bind(). */
void opal_unix_unbind(int fd);

/* Whether a process holds this label with a datagram socket. */
bool opal_unix_is_bound(const char *label);

/* Also stores the other end's process, or 0 if our PID namespace hides it. */
bool opal_unix_is_same_user(int fd, pid_t *pid);

#endif

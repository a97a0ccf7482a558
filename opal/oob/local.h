/* What the files that serve this host's out-of-band messages need of each other. Private to this
 * folder; callers hold the lock. */
#ifndef OPAL_OOB_LOCAL_H
#define OPAL_OOB_LOCAL_H

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "opal/oob/oob.h"

static inline void opal_close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

/* unix.c */

/* Stores the abstract name of an address, and returns its length. */
socklen_t opal_unix_name(const opal_address *address, struct sockaddr_un *name);

/* Both return a nonblocking socket of this type, or minus an errno value. */
int opal_unix_bind(int type, const opal_address *address);
int opal_unix_connect(int type, const opal_address *address);

/* wakeup.c */

int opal_wakeup_open(const opal_address *self); /* returns 0 or an errno value */
void opal_wakeup_close_in_child(void);

/* host.c */

/* Equal for processes that can reach each other's abstract names. */
uint64_t opal_host_identity(void);

#endif

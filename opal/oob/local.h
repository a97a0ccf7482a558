/* What the files that carry out-of-band messages need of each other. Private to this folder;
 * callers hold the lock. */
#ifndef OPAL_OOB_LOCAL_H
#define OPAL_OOB_LOCAL_H

#include <unistd.h>

#include "opal/oob/oob.h"
#include "opal/oob/unix.h"

static inline void opal_close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

/* oob.c */

/* What precedes a message, on a socket of either kind. */
typedef struct opal_oob_header {
    uint64_t key, bytes;
    opal_address from;
} opal_oob_header;

typedef union opal_descriptor_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} opal_descriptor_message;

/* Takes over an authenticated socket, and reads one message from it into the mailbox. A sender on
 * another host gets one byte in acknowledgement. */
void opal_oob_receive(int socket, pid_t pid, bool remote);

_Noreturn void opal_oob_out_of_descriptors(void);

typedef struct opal_label {
    char text[17];
} opal_label;

/* Stream and datagram sockets have separate name spaces, so one label serves both. */
opal_label opal_label_of(uint64_t id);

/* wakeup.c */

int opal_wakeup_open(const opal_address *self); /* returns 0 or an errno value */

/* host.c */

/* Equal for processes that can reach each other's abstract names. */
uint64_t opal_host_identity(void);

#endif

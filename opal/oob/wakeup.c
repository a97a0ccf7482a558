/* The datagram socket by which a process of this host is woken, and seen to be alive. A datagram
 * holds the time at which it was sent. */
#include <errno.h>

#include "opal/oob/local.h"
#include "opal/progress/event.h"
#include "opal/progress/wait.h"

static int wakeup_socket = -1;

static void take_wakeup(void *context, int events)
{
    int64_t sent_at;
    if (recv(wakeup_socket, &sent_at, sizeof sent_at, 0) == sizeof sent_at)
        opal_note_waking(sent_at);
}

void opal_oob_wake(const opal_address *address)
{
    opal_label label = opal_label_of(address->id);
    struct sockaddr_un name;
    socklen_t length = opal_unix_name(label.text, &name);
    int64_t now = opal_now();
    if (sendto(wakeup_socket, &now, sizeof now, 0, (struct sockaddr *)&name, length) >= 0 ||
        errno != EAGAIN)
        return;
    /* Unread datagrams count against the socket that sent them, so retry on a fresh one. */
    int spare = opal_unix_connect(SOCK_DGRAM, label.text);
    if (spare >= 0)
        send(spare, &now, sizeof now, 0);
    opal_close_if_open(spare);
}

bool opal_oob_alive(const opal_address *address)
{
    return opal_unix_is_bound(opal_label_of(address->id).text);
}

int opal_wakeup_open(const opal_address *self)
{
    static opal_watch *watch;
    int fd = opal_unix_bind(SOCK_DGRAM, opal_label_of(self->id).text);
    if (fd < 0)
        return -fd;
    wakeup_socket = fd;
    watch = opal_watch_new(wakeup_socket, take_wakeup, NULL);
    opal_watch_set(watch, OPAL_READABLE, 0);
    return 0;
}

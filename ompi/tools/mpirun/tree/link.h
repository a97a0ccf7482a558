/* A connection between neighbours in the tree. Sending never blocks, and never ends one. */
#ifndef OMPI_TOOLS_MPIRUN_TREE_LINK_H
#define OMPI_TOOLS_MPIRUN_TREE_LINK_H

#include "ompi/tools/mpirun/tree/message.h"
#include "opal/oob/dialer.h"

/* What a dialer asks of a listener in the tree. The second tells a daemon that its parent, which is
 * the request's first argument, is lost. */
enum { SERVICE_LINK = 1, SERVICE_ORPHANED };

/* All that a new daemon needs to reach mpirun. It holds the secret, so it is never an argument of a
 * command. The daemon gets it in hexadecimal: in one of the ways of opal/framework/launch.h. */
typedef struct tree_contact {
    opal_listener_address address;
    int64_t network_timeout;
} tree_contact;

enum { NO_TICKET = -1, NO_CONTACT_STATUS = 66 /* of a daemon whose input is empty */ };

/* Differs between builds whose messages may differ. */
const char *link_version(void);

/* These use the loopback interface only on a host that has no other, where an agent may still run
 * daemons under other names. */
opal_verdict link_listen(opal_listener *listener, opal_listener_address *address);
opal_dialer *link_dial(const opal_listener_address *address, opal_request request,
                       opal_dialer_fn *ended, void *context);

typedef struct tree_link tree_link;

/* Either callback may close the link, and the second must. */
typedef struct link_callbacks {
    void (*received)(tree_link *link, message *received);
    void (*ended)(tree_link *link, bool silent);
} link_callbacks;

struct tree_link {
    opal_list siblings; /* for the owner; closing removes it */
    int daemon;         /* at the other end, or NO_DAEMON; the owner sets it */
    bool attached;      /* for the owner: broadcasts go there */

    int fd; /* the rest is private */
    const link_callbacks *callbacks;
    struct evbuffer *input, *output;
    struct event *readable, *writable, *silence;
    bool reading;
};

/* Takes over the socket. */
tree_link *link_open(int fd, const link_callbacks *callbacks);

/* Sends what the socket takes at once, and frees the link. Takes NULL too. */
void link_close(tree_link *link);

/* Borrows the message. `path` has the daemons that it must reach after the one at the other end. */
void link_send(tree_link *link, const message *out, const int32_t *path, int hops);

/* Takes over a message that needs no path. */
void link_post(tree_link *link, message *out);

/* Sends what the socket takes now, which would otherwise wait for the end of the loop's turn. */
void link_flush(tree_link *link);

#endif

/* A daemon's place in the tree. It passes messages on for its subtree, and finds a new parent if
 * its own is lost. */
#ifndef OMPI_TOOLS_MPIRUN_TREE_NODE_H
#define OMPI_TOOLS_MPIRUN_TREE_NODE_H

#include "ompi/tools/mpirun/tree/link.h"

typedef struct node_callbacks {
    /* By type. A child's message has the child's number in `daemon`. */
    message_fn *const *handlers;
    /* The way to mpirun has changed, and what was sent to the parent may have been lost. */
    void (*rerouted)(void);
    /* mpirun is gone, out of reach, or has given us up. It must not return. */
    void (*abandoned)(const char *reason);
} node_callbacks;

/* For the daemon on mpirun's host, which has a socket to it. */
void node_open_local(int fd, const node_callbacks *callbacks);

/* For the others. mpirun knows each by the ticket in its command, or else by its host's name. */
void node_join(const tree_contact *contact, int ticket, const node_callbacks *callbacks);

/* Opens the port that children connect to. */
opal_verdict node_listen(opal_listener_address *address);

int node_number(void);
bool node_is_local(void);

/* To mpirun. */
void node_send(message *out);
void node_say(const char *format, ...) OPAL_PRINTF(1, 2);

/* These drop the message if that neighbour is not there. */
void node_tell_parent(message *out);
void node_tell_child(int daemon, message *out);

bool node_has_children(void);

#endif

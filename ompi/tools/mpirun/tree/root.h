/* mpirun's end of the tree. It alone knows the whole tree: it gives each daemon its parent, writes
 * the paths of messages, and mends the tree when a daemon is lost. */
#ifndef OMPI_TOOLS_MPIRUN_TREE_ROOT_H
#define OMPI_TOOLS_MPIRUN_TREE_ROOT_H

#include "ompi/tools/mpirun/tree/link.h"

typedef enum daemon_state {
    DAEMON_ABSENT,
    DAEMON_JOINED, /* it has called, and messages for it are kept */
    DAEMON_READY,
    DAEMON_LOST, /* for good */
} daemon_state;

typedef struct root_callbacks {
    /* By type. The sender is in `daemon`. */
    message_fn *const *handlers;
    /* Names the new daemon that has called, or gives NO_DAEMON to turn it away. */
    int (*identify)(int ticket, const char *host, const char *version);
    /* Comes before any other message can be sent to it. */
    void (*joined)(int daemon);
    void (*lost)(int daemon, bool silent);
    /* A subtree has a new place. */
    void (*rerouted)(void);
} root_callbacks;

/* Takes over the socket to the local daemon. */
void root_open(int fd, const root_callbacks *callbacks);

/* Opens mpirun's port, the first time. */
opal_verdict root_listen(tree_contact *contact);

/* One more than the highest number of any daemon so far. */
int root_daemon_count(void);
daemon_state root_state(int daemon);

/* ROOT, another daemon, or NO_DAEMON while it has none. */
int root_parent(int daemon);

/* From now on it can be a parent. */
void root_note_ready(int daemon, const opal_listener_address *address);

/* Gives a daemon up, with no callback. */
void root_drop(int daemon);

/* These leave out daemons that are absent or lost. The second may reach further daemons. */
void root_send(int daemon, message *out);
void root_send_to_some(const int *daemons, int count, message *out);
void root_broadcast(message *out);

/* For a message to a neighbour. Drops it unless that daemon is a child of mpirun. */
void root_tell_child(int daemon, message *out);

/* Sends what the sockets take now. */
void root_flush(void);

/* Tells all daemons to exit. From then on none is admitted, and none counts as lost. */
void root_close(int status);
bool root_has_children(void);

#endif

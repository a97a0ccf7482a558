/* The server's end of PMI connections. Sending never blocks, and never closes one. */
#ifndef OMPI_TOOLS_MPIRUN_PMI_CONNECTION_H
#define OMPI_TOOLS_MPIRUN_PMI_CONNECTION_H

#include "ompi/tools/mpirun/daemon/ranks.h"
#include "opal/pmi/wire.h"

typedef struct connection {
    opal_list link;
    int64_t serial; /* by which mpirun addresses it */
    int fd;
    pid_t pid;        /* of the client, if it has made the connection itself */
    local_rank *rank; /* NULL until it has claimed one */
    bool extended;    /* the client is Sonde, and understands notices */
    bool has_asked;   /* mpirun may hold something in its name */
    opal_list gets;   /* that are not yet answered, oldest first; see cache.c */
    struct evbuffer *input, *output;
    struct event *readable, *writable;
} connection;

extern opal_list all_connections;

/* Takes over the descriptor. */
connection *connection_open(int fd, local_rank *rank);
void connection_close(connection *client);

/* Serves all that has arrived, and closes the connection if it has ended. */
void connection_drain(connection *client);

/* Sends one line, and adds the newline. */
void connection_send(connection *client, const char *format, ...) OPAL_PRINTF(2, 3);

/* Takes connections from this user's processes. Returns the address, or 0 if that is forbidden. */
uint64_t connection_listen(void);

#endif

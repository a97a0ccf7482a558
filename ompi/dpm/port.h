/* MPI ports. A port is the address of a process's out-of-band socket and a secret, under which
 * out-of-band messages reach that process. Callers hold the lock. */
#ifndef OMPI_DPM_PORT_H
#define OMPI_DPM_PORT_H

#include "opal/oob/listener.h"
#include "opal/oob/oob.h"

typedef struct ompi_port {
    opal_address address;
    uint64_t secret[2];
    opal_listener_address listener; /* none if only this host can reach it */
} ompi_port;

#define OMPI_PORT_PREFIX "sonde1:"

/* The size of a port's name, with the terminator. */
enum {
    OMPI_PORT_CHECK_BYTES = 3,
    OMPI_PORT_NAME_BYTES = sizeof OMPI_PORT_PREFIX + 2 * (sizeof(ompi_port) + OMPI_PORT_CHECK_BYTES)
};

void ompi_port_write_name(const ompi_port *port, char name[OMPI_PORT_NAME_BYTES]);

/* Reads an unchecked name, which may end with white space. Returns false if it is malformed. */
bool ompi_port_read_name(ompi_port *port, const char *name);

/* The same for the user's argument port_name, which may be NULL; returns an error. */
int ompi_port_from_argument(ompi_port *port, const char *name);

/* A port stays open until it is closed or the last session ends. Closing drops its requests. */
int ompi_port_open(ompi_port *port);
int ompi_port_open_to_all_hosts(ompi_port *port);
void ompi_port_close(const ompi_port *port);

/* Refuses a port that is not an open one of this process. */
int ompi_port_check_ours(const ompi_port *port);

static inline bool ompi_port_on_host(const ompi_port *port)
{
    return port->address.host == opal_oob_self()->host;
}

/* Whether a port may be open. On this host the answer is exact, and needs no progress in the owner.
 * For another host, the first call opens a heartbeat connection to the port, and the answer is true
 * until later progress sees that connection end. */
bool ompi_port_may_be_open(const ompi_port *port);

/* Closes that heartbeat connection, if there is one. */
void ompi_port_forget(const ompi_port *port);

/* The key of the out-of-band messages that ask a port for a connection. */
uint64_t ompi_port_key(const ompi_port *port);

#endif

/* The one handshake between two leaders, which serves spawn, connect and accept, and join. */
#ifndef OMPI_DPM_HANDSHAKE_H
#define OMPI_DPM_HANDSHAKE_H

#include "ompi/comm/leader_exchange.h"
#include "ompi/dpm/port.h"

/* When a leader stops waiting for the other. With all fields zero, it never does. */
typedef struct ompi_deadline {
    int64_t deadline;      /* on the clock of opal_now() */
    const ompi_port *port; /* when this closes */
    uint64_t spawned;      /* when this job of opal_pm_spawn() has ended */
    ompi_comm *comm;       /* when this is revoked, or a member of it has died */
} ompi_deadline;

/* Both take a leader exchange that has begun, and leave the other side's packed group or an error
 * in it. Either both sides succeed or neither does, unless one dies. */
void ompi_handshake_accept(ompi_leader_exchange *leader_exchange, const ompi_port *port,
                           ompi_deadline patience);
void ompi_handshake_connect(ompi_leader_exchange *leader_exchange, const ompi_port *port,
                            ompi_deadline patience);

#endif

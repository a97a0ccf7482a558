/* The leader exchange, for the calls that join two groups. The leaders swap packed groups by
 * whatever means the call has, and then each broadcasts the result to its own group. */
#ifndef OMPI_COMM_LEADER_EXCHANGE_H
#define OMPI_COMM_LEADER_EXCHANGE_H

#include "ompi/comm/packed_group.h"
#include "ompi/core/comm.h"

/* A leader's state. It means nothing in the other members, which leave it zeroed. */
typedef struct ompi_leader_exchange {
    int error;        /* with its reason recorded in this thread */
    ompi_comm *local; /* the leader's group, which waits in ompi_leader_exchange_conclude() */
    ompi_packed_group *ours;   /* as it was sent; may be NULL after an error */
    ompi_packed_group *theirs; /* checked for soundness; likewise */
    const ompi_comm *bridge;   /* optional: once it is revoked, the other leader may have left */
} ompi_leader_exchange;

/* Collective, before the exchange, so that no process leaves the call until both groups are in it.
 * A failure is left for ompi_leader_exchange_conclude() to report, as the other leader needs an
 * answer. */
void ompi_leader_exchange_await_group(ompi_comm *local);

/* Starts the exchange in a leader, and packs its group. Both leaders use the second if both groups
 * are within one job. */
ompi_leader_exchange ompi_leader_exchange_begin(ompi_comm *local);
ompi_leader_exchange ompi_leader_exchange_begin_in_job(ompi_comm *local);

/* Checks and copies the other side's packed group, or records an error of this class. */
void ompi_leader_exchange_receive(ompi_leader_exchange *exchange, const void *packed_group,
                                  size_t bytes, int error_class);

/* Has our group open its network transports, and packs `ours` again, if `theirs` shows that the
 * other side is on another host or may introduce processes that are. `theirs` must be sound.
 * Returns an error code. */
int ompi_leader_exchange_open_network(ompi_leader_exchange *exchange,
                                      const ompi_packed_group *theirs);

/* Collective over `local`. Gives every member the intercommunicator, or the leader's error and its
 * reason. Frees the packed groups. */
int ompi_leader_exchange_conclude(ompi_leader_exchange *exchange, ompi_comm *local, int leader,
                                  ompi_comm **inter);

/* Runs progress until every out-of-band message has left, so that no receiver waits for one while
 * this process computes. */
void ompi_flush_oob_messages(void);

/* Runs progress until the out-of-band messages that the kernel holds for us have been read, by
 * which time every other descriptor has been polled too. */
void ompi_collect_oob_messages(void);

#endif

/* The steps that the calls share in which two groups meet through their leaders. The leaders swap
 * rosters in whatever way the call has, and then each tells its own group. */
#ifndef OMPI_COMM_LEADER_EXCHANGE_H
#define OMPI_COMM_LEADER_EXCHANGE_H

#include "ompi/comm/packed_group.h"
#include "ompi/core/comm.h"

/* What a leader brings back. It means nothing in the other members, which leave it zeroed. */
typedef struct ompi_leader_exchange {
    int error;        /* with its reason recorded in this thread */
    ompi_comm *local; /* the leader's group, which waits in ompi_leader_exchange_conclude() */
    ompi_packed_group *ours;   /* as it was sent; may be NULL after an error */
    ompi_packed_group *theirs; /* sound; likewise */
    const ompi_comm *bridge;   /* optional: once it is revoked, the other leader may have left */
} ompi_leader_exchange;

/* Collective, before the leaders meet, so that nobody leaves the call until both groups are in it.
 * A failure is left for ompi_leader_exchange_conclude() to report, as the other leader needs an
 * answer. */
void ompi_leader_exchange_await_group(ompi_comm *local);

/* Starts a leader's meeting, with a roster of its group. */
ompi_leader_exchange ompi_leader_exchange_begin(ompi_comm *local);

/* Keeps a copy of the other side's unchecked roster, or records an error of this class. */
void ompi_leader_exchange_receive(ompi_leader_exchange *exchange, const void *packed_group,
                                  size_t bytes, int error_class);

/* Has our group open its network transports, and renews `ours`, if the other side's sound roster
 * shows that it is on another host or may introduce processes that are. Returns an error. */
int ompi_leader_exchange_widen_for(ompi_leader_exchange *exchange, const ompi_packed_group *theirs);

/* Collective over `local`. Gives every member the intercommunicator, or the leader's error and its
 * reason. Frees the rosters. */
int ompi_leader_exchange_conclude(ompi_leader_exchange *exchange, ompi_comm *local, int leader,
                                  ompi_comm **inter);

/* Runs progress until every letter has left, so that no one waits while this process computes. */
void ompi_flush_oob_messages(void);

/* Runs progress until the letters that the kernel holds are in the mailbox, by which time every
 * other descriptor has had its turn too. */
void ompi_collect_oob_messages(void);

#endif

/* The calls from a folder of ompi to a later one in the include order. ompi/runtime/hooks.c defines
 * the table. Callers hold the lock. */
#ifndef OMPI_CORE_HOOKS_H
#define OMPI_CORE_HOOKS_H

#include "ompi/core/event.h"
#include "ompi/core/transfer.h"

typedef struct ompi_hook_table {
    /* A communicator has got its handle, or is being destroyed. Neither runs progress. */
    void (*comm_created)(ompi_comm *comm);
    void (*comm_destroyed)(ompi_comm *comm);

    /* Frees the `hierarchy` of a group that is being destroyed. */
    void (*free_hierarchy)(ompi_group *group);

    /* Whether this is a receive from MPI_ANY_SOURCE that an unacknowledged failure holds up. */
    bool (*is_held_up)(ompi_request *request);

    /* Records the reason for the error with which a send or a receive ended. */
    void (*explain_transfer)(const ompi_request *request, int error);

    /* A receive has matched, while ompi_matches_observed is set. */
    void (*observe_match)(const ompi_request *receive, ompi_envelope envelope);

    /* A peer has failed, and its operations have ended. */
    void (*peer_failed)(opal_peer *peer);

    /* Keeps an event for the tools that listen. */
    void (*queue_event)(ompi_event_type type, const int64_t elements[OMPI_EVENT_ELEMENTS]);

    /* A handle names no object of the kind that `noun` says. This may end the job. */
    void (*bad_handle)(const char *noun);

    /* Lines about libraries that were built for different ABIs, to be freed; or NULL. */
    char *(*describe_mixed_abis)(void);
} ompi_hook_table;

extern OPAL_NEAR const ompi_hook_table ompi_hooks;

#endif

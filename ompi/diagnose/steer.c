/* Changes a call's arguments so that it has one of its possible outcomes. */
#include <stdlib.h>

#include "ompi/diagnose/race.h"
#include "ompi/p2p/match.h"
#include "ompi/p2p/protocol.h"
#include "opal/progress/wait.h"

void ompi_steer_miss(ompi_call *call)
{
    call->skipped = true;
    if (call->flag)
        *call->flag = false;
    if (call->index)
        *call->index = MPI_UNDEFINED;
    if (call->outcount)
        *call->outcount = 0;
    opal_poll();
}

void ompi_steer_hide_requests(ompi_call *call)
{
    MPI_Request *shown = opal_alloc(call->request_count + 1, sizeof(MPI_Request));
    for (int i = 0; i < call->request_count; i++)
        shown[i] = MPI_REQUEST_NULL;
    call->hidden = call->requests;
    call->requests = shown;
}

void ompi_steer_show_request(ompi_call *call, int index)
{
    ((MPI_Request *)call->requests)[index] = call->hidden[index];
}

/* The handles of MPI_Request_get_status_any and _some are const, and are never changed. */
static void hand_back(const ompi_call *call, int index)
{
    if (index >= 0 && index < call->request_count && call->hidden[index] != call->requests[index])
        ((MPI_Request *)call->hidden)[index] = call->requests[index];
}

void ompi_steer_end(ompi_call *call)
{
    if (!call->hidden)
        return;
    if (call->index)
        hand_back(call, *call->index);
    for (int i = 0; call->outcount && i < *call->outcount; i++)
        hand_back(call, call->indices[i]);
    free((void *)call->requests);
    call->requests = call->hidden;
    call->hidden = NULL;
}

ompi_request *ompi_call_request(const ompi_call *call, int index)
{
    ompi_request *request = ompi_lookup(call->requests[index], OMPI_REQUEST);
    return request && request->active && !request->abandoned ? request : NULL;
}

bool ompi_call_matches(const ompi_call *call)
{
    return ompi_call_is(call, OMPI_CALL_RECEIVES) && !ompi_call_is(call, OMPI_CALL_PERSISTENT) &&
           call->source != MPI_PROC_NULL;
}

const ompi_message *ompi_call_candidate(const ompi_call *call)
{
    ompi_comm *comm = ompi_call_comm(call);
    ompi_queues *queues = ompi_queues_of(comm);
    ompi_envelope wanted = {comm->context + OMPI_CONTEXT_POINT, call->source, call->receive_tag};
    return queues->unreceived ? ompi_message_find(queues, &wanted, false) : NULL;
}

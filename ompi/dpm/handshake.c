/* The handshake, in three out-of-band messages, each with the sender's packed group. The caller
 * opens a port of its own for as long as it waits.
 *
 *     caller            acceptor
 *     request      -->  (waits in the mailbox until the acceptor takes it)
 *                  <--  offer
 *     confirmation -->
 *
 * If the other side needs the network, a side has its group open the network transports before its
 * last message, which then carries the new endpoint addresses. A caller gives up only before it
 * confirms, and then closes its port. An acceptor that has sent an offer waits for the confirmation
 * or for that port to close. So neither side is left connected to a side that gave up. */
#include "ompi/dpm/handshake.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/core/error.h"
#include "ompi/ft/ft.h"
#include "opal/framework/pm.h"
#include "opal/oob/connection.h"

enum { LOOK_EVERY = 50 * 1000 * 1000 }; /* ns between checks that a port is still open */

typedef enum step { REQUEST, OFFER, CONFIRMATION } step;

/* The header of each message. It proves that the sender knows the whole secret. */
typedef struct call {
    ompi_port acceptor, caller;
} call;

static uint64_t key_of(step kind, const call *ends)
{
    return kind == REQUEST ? ompi_port_key(&ends->acceptor) : opal_hash(kind, ends, sizeof *ends);
}

/* Returns 0 or an errno value. For another host, it stores a connection that the caller frees. */
static int post(step kind, const call *ends, const ompi_packed_group *packed_group,
                opal_connection **connection)
{
    size_t bytes = sizeof *ends + packed_group->bytes;
    call *oob_message = opal_alloc(1, bytes);
    *oob_message = *ends;
    memcpy(oob_message + 1, packed_group, packed_group->bytes);
    const ompi_port *to = kind == OFFER ? &ends->caller : &ends->acceptor;
    int error = opal_oob_post(&(opal_contact){.oob = to->address, .listener = to->listener},
                              key_of(kind, ends), oob_message, bytes, connection);
    free(oob_message);
    return error;
}

static const ompi_packed_group *packed_group_in(const opal_oob_message *oob_message)
{
    return (const ompi_packed_group *)(oob_message->data + sizeof(call));
}

/* The next well-formed message of this kind in the mailbox, or NULL. Malformed ones are dropped. */
static opal_oob_message *take(step kind, const call *ends)
{
    size_t known = kind == REQUEST ? sizeof ends->acceptor : sizeof *ends;
    opal_oob_message *oob_message;
    while ((oob_message = opal_oob_take(key_of(kind, ends)))) {
        if (oob_message->bytes >= sizeof *ends && memcmp(oob_message->data, ends, known) == 0 &&
            ompi_packed_group_is_sound(packed_group_in(oob_message),
                                       oob_message->bytes - sizeof *ends, false))
            break;
        opal_oob_message_free(oob_message);
    }
    return oob_message;
}

static void keep_packed_group(ompi_leader_exchange *leader_exchange,
                              const opal_oob_message *oob_message)
{
    ompi_leader_exchange_receive(leader_exchange, packed_group_in(oob_message),
                                 oob_message->bytes - sizeof(call), MPI_ERR_PORT);
}

static bool is_past(int64_t deadline)
{
    return deadline && opal_now() >= deadline;
}

static int check_members(ompi_deadline patience)
{
    return patience.comm ? ompi_ft_check(patience.comm) : MPI_SUCCESS;
}

/* Whether the awaited message can no longer come, because a port has closed or a job has ended. */
static bool is_hopeless(step kind, const call *ends, ompi_deadline patience)
{
    return !ompi_port_may_be_open(kind == CONFIRMATION ? &ends->caller : &ends->acceptor) ||
           (patience.port && !ompi_port_may_be_open(patience.port)) ||
           (patience.spawned && !opal_pm_is_running(patience.spawned));
}

/* Returns the message, or NULL if `patience` ends the wait first. */
static opal_oob_message *await(step kind, const call *ends, ompi_deadline patience)
{
    opal_waiter waiter = {.nap = LOOK_EVERY};
    int64_t next_look = opal_now() + LOOK_EVERY;
    opal_oob_message *oob_message = NULL;
    while (!check_members(patience) && !(oob_message = take(kind, ends))) {
        bool looking = is_past(next_look);
        if (looking)
            next_look = opal_now() + LOOK_EVERY;
        if (is_past(patience.deadline) || (looking && is_hopeless(kind, ends, patience))) {
            ompi_collect_oob_messages(); /* it may have been sent just before */
            return take(kind, ends);
        }
        opal_wait(&waiter);
    }
    return oob_message;
}

static int gave_up(ompi_deadline patience)
{
    int error = check_members(patience);
    if (error)
        return error;
    if (is_past(patience.deadline))
        return ompi_error(MPI_ERR_PORT, "the other side did not come within the timeout");
    return ompi_error(MPI_ERR_PORT, "the port is closed, or the other side has ended");
}

/* Answers a request with an offer, and keeps the caller's packed group if the caller confirms. */
static void answer(ompi_leader_exchange *leader_exchange, const opal_oob_message *request)
{
    call ends;
    memcpy(&ends, request->data, sizeof ends);
    opal_connection *connection = NULL;
    opal_oob_message *confirmation = NULL;
    if (ompi_port_may_be_open(&ends.caller) &&
        !(leader_exchange->error =
              ompi_leader_exchange_open_network(leader_exchange, packed_group_in(request))) &&
        post(OFFER, &ends, leader_exchange->ours, &connection) == 0)
        confirmation = await(CONFIRMATION, &ends, (ompi_deadline){0});
    if (confirmation)
        keep_packed_group(leader_exchange, confirmation);
    opal_oob_message_free(confirmation);
    opal_connection_free(connection);
    ompi_port_forget(&ends.caller);
}

void ompi_handshake_accept(ompi_leader_exchange *leader_exchange, const ompi_port *port,
                           ompi_deadline patience)
{
    while (!leader_exchange->theirs && !leader_exchange->error) {
        opal_oob_message *request = await(REQUEST, &(call){.acceptor = *port}, patience);
        if (request)
            answer(leader_exchange, request);
        else
            leader_exchange->error = gave_up(patience);
        opal_oob_message_free(request);
    }
}

static int unanswered(const opal_connection *request, ompi_deadline patience)
{
    opal_connection_end end = opal_connection_state(request);
    if (end == OPAL_CONNECTION_UNREACHABLE || end == OPAL_CONNECTION_SILENT)
        return ompi_error(MPI_ERR_PORT, "cannot reach the port's host: %s",
                          opal_connection_detail(request));
    return gave_up(patience);
}

static int confirm(const ompi_leader_exchange *leader_exchange, const call *ends)
{
    opal_connection *connection;
    bool arrived = post(CONFIRMATION, ends, leader_exchange->ours, &connection) == 0 &&
                   opal_connection_wait(connection) == OPAL_CONNECTION_DONE;
    opal_connection_free(connection);
    ompi_flush_oob_messages();
    return arrived ? MPI_SUCCESS : gave_up((ompi_deadline){0});
}

static int place_call(ompi_leader_exchange *leader_exchange, const call *ends,
                      ompi_deadline patience)
{
    if (!ompi_port_may_be_open(&ends->acceptor))
        return gave_up((ompi_deadline){0});
    opal_connection *connection;
    int failure = post(REQUEST, ends, leader_exchange->ours, &connection);
    if (failure)
        return ompi_error(MPI_ERR_PORT, "cannot reach the port: %s", strerror(failure));
    opal_oob_message *offer = await(OFFER, ends, patience);
    int error = offer ? ompi_leader_exchange_open_network(leader_exchange, packed_group_in(offer))
                      : unanswered(connection, patience);
    opal_connection_free(connection);
    if (offer && !error) {
        keep_packed_group(leader_exchange, offer);
        error = confirm(leader_exchange, ends);
    }
    opal_oob_message_free(offer);
    return error;
}

void ompi_handshake_connect(ompi_leader_exchange *leader_exchange, const ompi_port *port,
                            ompi_deadline patience)
{
    call ends = {.acceptor = *port};
    leader_exchange->error = ompi_port_on_host(port) ? ompi_port_open(&ends.caller)
                                                     : ompi_port_open_to_all_hosts(&ends.caller);
    if (leader_exchange->error)
        return;
    leader_exchange->error = place_call(leader_exchange, &ends, patience);
    ompi_port_forget(port);
    ompi_port_close(&ends.caller);
}

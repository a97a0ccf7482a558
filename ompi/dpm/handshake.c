/* The handshake, in three letters. The caller opens a port of its own for as long as it waits.
 *
 *     caller                     acceptor
 *     request, with a roster -->            waits in the mailbox until the acceptor takes it
 *                            <-- offer, with a roster
 *     confirmation, likewise -->
 *
 * Each side widens its group's cards before its last letter, if the other needs the network.
 * A caller gives up only before it confirms, and then closes its port. An acceptor that has made an
 * offer waits for the one or the other. So no side is left with a connection to nobody. */
#include "ompi/dpm/handshake.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/core/error.h"
#include "ompi/ft/ft.h"
#include "opal/framework/pm.h"
#include "opal/oob/connection.h"

enum { LOOK_EVERY = 50 * 1000 * 1000 }; /* ns between looks at a port */

typedef enum step { REQUEST, OFFER, CONFIRMATION } step;

/* Starts each letter. It proves that the writer knows the whole secret. */
typedef struct call {
    ompi_port acceptor, caller;
} call;

static uint64_t key_of(step kind, const call *ends)
{
    return kind == REQUEST ? ompi_port_key(&ends->acceptor) : opal_hash(kind, ends, sizeof *ends);
}

/* Returns 0 or an errno value. A letter to another host leaves a courier for the caller to free. */
static int post(step kind, const call *ends, const ompi_roster *roster, opal_courier **courier)
{
    size_t bytes = sizeof *ends + roster->bytes;
    call *letter = opal_alloc(1, bytes);
    *letter = *ends;
    memcpy(letter + 1, roster, roster->bytes);
    const ompi_port *to = kind == OFFER ? &ends->caller : &ends->acceptor;
    int error = 0;
    *courier = NULL;
    if (ompi_port_on_host(to))
        error = opal_contact_send(&to->address, key_of(kind, ends), letter, bytes, -1);
    else
        *courier = opal_courier_send(&to->door, key_of(kind, ends), letter, bytes, NULL, NULL);
    free(letter);
    return error;
}

static const ompi_roster *roster_in(const opal_letter *letter)
{
    return (const ompi_roster *)(letter->data + sizeof(call));
}

/* The next letter of this kind that is in the mailbox and is sound. Others are dropped. */
static opal_letter *take(step kind, const call *ends)
{
    size_t known = kind == REQUEST ? sizeof ends->acceptor : sizeof *ends;
    opal_letter *letter;
    while ((letter = opal_contact_take(key_of(kind, ends)))) {
        if (letter->bytes >= sizeof *ends && memcmp(letter->data, ends, known) == 0 &&
            ompi_roster_is_sound(roster_in(letter), letter->bytes - sizeof *ends))
            break;
        opal_letter_free(letter);
    }
    return letter;
}

static void keep_roster(ompi_meeting *meeting, const opal_letter *letter)
{
    ompi_meeting_receive(meeting, roster_in(letter), letter->bytes - sizeof(call), MPI_ERR_PORT);
}

static bool is_past(int64_t deadline)
{
    return deadline && opal_now() >= deadline;
}

static int check_members(ompi_patience patience)
{
    return patience.comm ? ompi_ft_check(patience.comm) : MPI_SUCCESS;
}

/* Whether the process or the port is gone that would have to write the awaited letter, or take it.
 */
static bool is_hopeless(step kind, const call *ends, ompi_patience patience)
{
    return !ompi_port_may_be_open(kind == CONFIRMATION ? &ends->caller : &ends->acceptor) ||
           (patience.port && !ompi_port_may_be_open(patience.port)) ||
           (patience.spawned && !opal_pm_is_running(patience.spawned));
}

/* Returns the letter, or NULL when patience ends without one. */
static opal_letter *await(step kind, const call *ends, ompi_patience patience)
{
    opal_waiter waiter = {.nap = LOOK_EVERY};
    int64_t next_look = opal_now() + LOOK_EVERY;
    opal_letter *letter = NULL;
    while (!check_members(patience) && !(letter = take(kind, ends))) {
        bool looking = is_past(next_look);
        if (looking)
            next_look = opal_now() + LOOK_EVERY;
        if (is_past(patience.deadline) || (looking && is_hopeless(kind, ends, patience))) {
            ompi_collect_letters(); /* it may have been sent just before */
            return take(kind, ends);
        }
        opal_wait(&waiter);
    }
    return letter;
}

static int gave_up(ompi_patience patience)
{
    int error = check_members(patience);
    if (error)
        return error;
    if (is_past(patience.deadline))
        return ompi_error(MPI_ERR_PORT, "the other side did not come within the timeout");
    return ompi_error(MPI_ERR_PORT, "the port is closed, or the other side has ended");
}

/* Keeps the caller's roster if it is still there and takes the offer. */
static void answer(ompi_meeting *meeting, const opal_letter *request)
{
    call ends;
    memcpy(&ends, request->data, sizeof ends);
    opal_courier *courier = NULL;
    opal_letter *confirmation = NULL;
    if (ompi_port_may_be_open(&ends.caller) &&
        !(meeting->error = ompi_meeting_widen_for(meeting, roster_in(request))) &&
        post(OFFER, &ends, meeting->ours, &courier) == 0)
        confirmation = await(CONFIRMATION, &ends, (ompi_patience){0});
    if (confirmation)
        keep_roster(meeting, confirmation);
    opal_letter_free(confirmation);
    opal_courier_free(courier);
    ompi_port_forget(&ends.caller);
}

void ompi_handshake_accept(ompi_meeting *meeting, const ompi_port *port, ompi_patience patience)
{
    while (!meeting->theirs && !meeting->error) {
        opal_letter *request = await(REQUEST, &(call){.acceptor = *port}, patience);
        if (request)
            answer(meeting, request);
        else
            meeting->error = gave_up(patience);
        opal_letter_free(request);
    }
}

static int unanswered(const opal_courier *request, ompi_patience patience)
{
    opal_courier_end end = request ? opal_courier_state(request) : OPAL_COURIER_DONE;
    if (end == OPAL_COURIER_UNREACHABLE || end == OPAL_COURIER_SILENT)
        return ompi_error(MPI_ERR_PORT, "cannot reach the port's host: %s",
                          opal_courier_detail(request));
    return gave_up(patience);
}

static int confirm(const ompi_meeting *meeting, const call *ends)
{
    opal_courier *courier;
    bool arrived = post(CONFIRMATION, ends, meeting->ours, &courier) == 0 &&
                   (!courier || opal_courier_wait(courier) == OPAL_COURIER_DONE);
    opal_courier_free(courier);
    ompi_flush_letters();
    return arrived ? MPI_SUCCESS : gave_up((ompi_patience){0});
}

static int place_call(ompi_meeting *meeting, const call *ends, ompi_patience patience)
{
    if (!ompi_port_may_be_open(&ends->acceptor))
        return gave_up((ompi_patience){0});
    opal_courier *courier;
    int failure = post(REQUEST, ends, meeting->ours, &courier);
    if (failure)
        return ompi_error(MPI_ERR_PORT, "cannot reach the port: %s", strerror(failure));
    opal_letter *offer = await(OFFER, ends, patience);
    int error =
        offer ? ompi_meeting_widen_for(meeting, roster_in(offer)) : unanswered(courier, patience);
    opal_courier_free(courier);
    if (offer && !error) {
        keep_roster(meeting, offer);
        error = confirm(meeting, ends);
    }
    opal_letter_free(offer);
    return error;
}

void ompi_handshake_connect(ompi_meeting *meeting, const ompi_port *port, ompi_patience patience)
{
    call ends = {.acceptor = *port};
    meeting->error = ompi_port_on_host(port) ? ompi_port_open(&ends.caller)
                                             : ompi_port_open_to_all_hosts(&ends.caller);
    if (meeting->error)
        return;
    meeting->error = place_call(meeting, &ends, patience);
    ompi_port_forget(port);
    ompi_port_close(&ends.caller);
}

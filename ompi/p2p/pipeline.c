/* Chooses how a rendezvous message moves within a host. The kernel's single copy pays for each
 * page, and two cores that copy through the shared-memory ring at once are faster. But that needs
 * both ranks until the end, so it is chosen only if the sender has said that it is waiting. */
#include "ompi/p2p/protocol.h"
#include "opal/param/param.h"
#include "opal/progress/oversubscription.h"

/* How long a receiver waits for the sender to reach its MPI_Wait: a small part of the copy. */
enum { BYTES_PER_NANOSECOND = 64, LONGEST_HESITATION = 20000 };

static int64_t pipeline_limit;

static const opal_param params[] = {
    {"p2p_pipeline_limit", OPAL_PARAM_SIZE, &pipeline_limit, "512K", .level = 5,
     .help = "Within a host, a message up to this long may take two overlapped copies instead of "
             "a single one while its sender waits for it, on a core of its own. A longer one that "
             "its receiver waits for too takes whichever has been faster, unless this is 0"},
    {0}};
OPAL_CORE_PARAMS(params)

uint64_t ompi_bytes_fetched;
static size_t open_rts; /* those with a registered buffer */

static bool may_pipeline(void)
{
    return pipeline_limit && opal_own_core == OPAL_ALONE;
}

static void set_nonblocking(ompi_transfer *transfer, bool nonblocking)
{
    opal_peer *to = transfer->peer;
    ompi_channel *channel = to->channel;
    channel->nonblocking_sends += nonblocking - transfer->nonblocking;
    ompi_nonblocking_sends += nonblocking - transfer->nonblocking;
    transfer->nonblocking = nonblocking;
    if (to->transport && to->transport->set_willing)
        to->transport->set_willing(to, !channel->nonblocking_sends);
}

void ompi_pipeline_note_rts(ompi_transfer *transfer)
{
    open_rts++;
    if (transfer->peer->transport->set_willing)
        set_nonblocking(transfer, !transfer->blocking || !may_pipeline());
}

void ompi_pipeline_forget(ompi_transfer *transfer)
{
    open_rts -= transfer->state == OMPI_TRANSFER_RTS_SENT;
    if (transfer->nonblocking)
        set_nonblocking(transfer, false);
}

void ompi_pipeline_will_wait(ompi_request *request)
{
    ompi_transfer *transfer = &request->transfer;
    if (transfer->type && transfer->nonblocking)
        set_nonblocking(transfer, !may_pipeline());
}

static bool sender_is_willing(const ompi_transfer *transfer, bool was_unexpected)
{
    opal_peer *from = transfer->peer;
    if (from->transport->is_willing(from))
        return true;
    if (was_unexpected)
        return false;
    int64_t end = opal_now() + OPAL_MIN(transfer->total / BYTES_PER_NANOSECOND, LONGEST_HESITATION);
    while (!from->transport->is_willing(from))
        if (opal_now() >= end)
            return false;
    return true;
}

static ompi_runner runner_of(const ompi_transfer *transfer)
{
    return (ompi_runner){transfer, transfer->total, open_rts > 0};
}

static ompi_race_clock read_clock(void)
{
    return (ompi_race_clock){opal_now(), ompi_bytes_fetched};
}

bool ompi_pipeline_chosen(ompi_transfer *transfer, bool was_unexpected)
{
    bool is_long = transfer->total > pipeline_limit;
    /* An MPI_Irecv that finds its message is usually followed by a wait. A message beyond the limit
     * must not depend on that, and needs a receiver that is already waiting. */
    bool stays = transfer->blocking || (was_unexpected && !is_long);
    if (!transfer->peer->transport->is_willing || !may_pipeline() || !stays ||
        !sender_is_willing(transfer, was_unexpected))
        return false;
    if (!is_long)
        return true;
    ompi_way way =
        ompi_race_start(&ompi_channel_of(transfer->peer)->races, runner_of(transfer), read_clock());
    if (way != OMPI_BY_SINGLE_COPY)
        transfer->past_caches = way == OMPI_BY_RING_PAST_CACHES;
    return way != OMPI_BY_SINGLE_COPY;
}

void ompi_pipeline_arrived(const ompi_transfer *transfer)
{
    ompi_races *races = ompi_channel_of(transfer->peer)->races;
    if (races && transfer->total > pipeline_limit)
        ompi_race_finish(races, runner_of(transfer), read_clock());
}

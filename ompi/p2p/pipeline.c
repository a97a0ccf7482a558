/* Chooses how a long message moves within a host. The kernel's single copy pays for each page, and
 * two cores that copy through the ring at once are faster. But that needs both ranks to the end, so
 * it is chosen only if the sender is waiting for the message and has said so. */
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
static size_t open_offers; /* exposed ones */

static bool may_pipeline(void)
{
    return pipeline_limit && opal_core_company == OPAL_ALONE;
}

static void set_aloof(ompi_transfer *transfer, bool aloof)
{
    opal_peer *to = transfer->peer;
    ompi_channel *channel = to->channel;
    channel->aloof_sends += aloof - transfer->aloof;
    ompi_aloof_sends += aloof - transfer->aloof;
    transfer->aloof = aloof;
    if (to->transport && to->transport->set_willing)
        to->transport->set_willing(to, !channel->aloof_sends);
}

void ompi_pipeline_offer(ompi_transfer *transfer)
{
    open_offers++;
    if (transfer->peer->transport->set_willing)
        set_aloof(transfer, !transfer->attended || !may_pipeline());
}

void ompi_pipeline_forget(ompi_transfer *transfer)
{
    open_offers -= transfer->leg == OMPI_LEG_OFFERED;
    if (transfer->aloof)
        set_aloof(transfer, false);
}

void ompi_pipeline_attend(ompi_request *request)
{
    ompi_transfer *transfer = &request->transfer;
    if (transfer->type && transfer->aloof)
        set_aloof(transfer, !may_pipeline());
}

static bool sender_is_willing(const ompi_transfer *transfer, bool was_parked)
{
    opal_peer *from = transfer->peer;
    if (from->transport->is_willing(from))
        return true;
    if (was_parked)
        return false;
    int64_t end = opal_now() + OPAL_MIN(transfer->total / BYTES_PER_NANOSECOND, LONGEST_HESITATION);
    while (!from->transport->is_willing(from))
        if (opal_now() >= end)
            return false;
    return true;
}

static ompi_runner runner_of(const ompi_transfer *transfer)
{
    return (ompi_runner){transfer, transfer->total, open_offers > 0};
}

static ompi_race_clock read_clock(void)
{
    return (ompi_race_clock){opal_now(), ompi_bytes_fetched};
}

bool ompi_pipeline_chosen(ompi_transfer *transfer, bool was_parked)
{
    bool is_long = transfer->total > pipeline_limit;
    /* MPI_Irecv is mostly followed by a wait, but a long message must not hang on that. */
    bool stays = transfer->attended || (was_parked && !is_long);
    if (!transfer->peer->transport->is_willing || !may_pipeline() || !stays ||
        !sender_is_willing(transfer, was_parked))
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

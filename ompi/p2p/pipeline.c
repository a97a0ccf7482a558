/* Chooses how a long message moves within a host. The kernel's single copy pays for each page, and
 * two cores that copy through the ring at once are faster. But that needs both ranks to the end, so
 * it is chosen only if the sender is waiting for the message and has said so. */
#include "ompi/p2p/match.h"
#include "ompi/p2p/protocol.h"
#include "opal/crowd.h"
#include "opal/param.h"

/* How long a receiver waits for the sender to reach its MPI_Wait: a small part of the copy. */
enum { BYTES_PER_NANOSECOND = 64, LONGEST_HESITATION = 20000 };

enum { SENDS_BEFORE_TRYING = 8 };

static int64_t pipeline_limit;

static const opal_param params[] = {
    {"p2p_pipeline_limit", OPAL_PARAM_SIZE, &pipeline_limit, "512K", .level = 5,
     .help = "Within a host, a message up to this long may take two overlapped copies instead of "
             "a single one while its sender waits for it, on a core of its own. So may a longer "
             "one that its receiver waits for too, unless this is 0"},
    {0}};
OPAL_CORE_PARAMS(params)

size_t ompi_aloof_sends;

static bool suits_pipeline(const ompi_transfer *transfer, const ompi_channel *channel)
{
    if (!pipeline_limit || opal_core_company != OPAL_ALONE)
        return false;
    if (transfer->bytes <= pipeline_limit || transfer->bytes >= OMPI_BEYOND_CACHES)
        return true;
    /* Two cores that share a single copy beat a ring that is untouched, or whose lines must be won
     * back one by one. They cannot share it if each has a message of its own to fetch. */
    return channel->longer_sends >= SENDS_BEFORE_TRYING &&
           (ompi_posted_level->value || !opal_writer_is_plain(&channel->writer));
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
    if (transfer->peer->transport->set_willing)
        set_aloof(transfer,
                  !transfer->attended || !suits_pipeline(transfer, transfer->peer->channel));
}

void ompi_pipeline_forget(ompi_transfer *transfer)
{
    if (transfer->bytes > pipeline_limit)
        ompi_channel_of(transfer->peer)->longer_sends++;
    if (transfer->aloof)
        set_aloof(transfer, false);
}

void ompi_pipeline_attend(ompi_request *request)
{
    ompi_transfer *transfer = &request->transfer;
    if (transfer->type && transfer->aloof)
        set_aloof(transfer, !suits_pipeline(transfer, transfer->peer->channel));
}

bool ompi_pipeline_chosen(const ompi_transfer *transfer, bool was_parked)
{
    opal_peer *from = transfer->peer;
    /* MPI_Irecv is mostly followed by a wait, but a long message must not hang on that. */
    bool stays = transfer->attended || (was_parked && transfer->total <= pipeline_limit);
    if (!from->transport->is_willing || !pipeline_limit || opal_core_company != OPAL_ALONE ||
        !stays)
        return false;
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

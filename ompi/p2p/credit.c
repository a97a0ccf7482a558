/* Flow control: how much a rank buffers for each sender.
 *
 * Every sender starts with the same small window of credit, whatever the size of the job. One that
 * spends it gets more at once, from a pool. Beyond the pool, windows grow only while the receiver
 * takes none of its unexpected messages, since it may then be waiting for one that is behind
 * them. */
#include "ompi/p2p/credit.h"

#include "ompi/core/call.h"
#include "ompi/p2p/protocol.h"
#include "opal/framework/pm.h"
#include "opal/progress/event.h"
#include "opal/progress/thread.h"
#include "opal/util/resources.h"

/* In units of credit. */
enum {
    MIB = OPAL_MIB / OMPI_CREDIT_UNIT,
    LEAST_WINDOW = 4 * OMPI_CREDIT_RETURN,
    POOL = 16 * MIB,
    MOST_FROM_POOL = 8 * MIB, /* for one sender */
    LARGEST_GRANT = INT32_MAX,
};

/* Time is counted in timer ticks, and only while the program waits or tests. An idle receiver
 * doubles the windows. It waits longer before larger steps, so that a pause in a flood of messages
 * costs little memory. A busy receiver is less likely to be stuck, and grants only a trickle. */
enum {
    TICK = 25000000, /* ns */
    TICKS_WHEN_BLOCKED = 2,
    TICKS_WHEN_POLLING = 20,
    GROWTH_PER_TICK = 10 * MIB,
    TICKS_PER_TRICKLE = 40,
    TRICKLE = MIB,
};

static int64_t window_bytes, limit_bytes;

static const opal_param params[] = {
    {"p2p_window", OPAL_PARAM_SIZE, &window_bytes, "0", .level = 4,
     .help = "How much a rank may send to one peer ahead of the receives, until that peer stops "
             "taking messages. It is at least 256K. 0 starts there, and lets a peer's busiest "
             "senders share 16M more"},
    {"p2p_buffer_limit", OPAL_PARAM_SIZE, &limit_bytes, "0", .level = 4,
     .help = "How much more than the first windows a rank buffers, where its senders would "
             "otherwise wait for ever. 0 means its share of a quarter of the host's memory, and "
             "all of that quarter while half of the memory is free"},
    {0}};
OPAL_CORE_PARAMS(params)

bool ompi_credit_draining;

static int64_t all_granted;
static int64_t last_limit = INT64_MAX;                /* on all_granted */
static opal_list starving = OPAL_LIST_INIT(starving); /* channels that may hold a starved RTS */
static opal_watch *timer;
static int idle_ticks;

static int64_t first_window(void)
{
    return OPAL_MAX(window_bytes / OMPI_CREDIT_UNIT, LEAST_WINDOW);
}

/* The sender */

void ompi_credit_open(ompi_channel *channel)
{
    channel->credit = channel->window = first_window();
    opal_list_init(&channel->starved);
    opal_list_init(&channel->in_starving);
}

void ompi_credit_reset(opal_peer *peer)
{
    ompi_channel *channel = peer->channel;
    if (channel)
        channel->credit = channel->window;
}

bool ompi_take_credit(opal_peer *from, const void *packet, size_t bytes)
{
    const ompi_credit_packet *news = packet;
    if (bytes != sizeof *news)
        return false;
    ompi_channel *channel = ompi_channel_of(from);
    channel->window += news->growth;
    channel->credit = OPAL_MIN(channel->credit + news->credit, channel->window);
    return true;
}

/* The receiver */

static void send_credit(ompi_channel *channel, int64_t credit, int64_t growth)
{
    ompi_credit_packet packet = {.type = OMPI_PACKET_CREDIT, .credit = credit, .growth = growth};
    ompi_packet_send(channel->peer, &packet, sizeof packet, NULL, 0);
}

static void count_grant(ompi_channel *channel, int64_t units)
{
    channel->granted += units;
    all_granted += units;
    OPAL_ASSERT(channel->granted >= 0 && all_granted >= channel->granted);
}

static bool is_near_limit(void)
{
    return all_granted > last_limit / 2;
}

void ompi_credit_return(ompi_channel *channel)
{
    if (!opal_peer_introduced(channel->peer))
        return;
    /* Near the limit, keep credit back to shrink this window, so that other senders can grow. */
    int64_t kept = is_near_limit() ? OPAL_MIN(channel->owed, channel->granted) : 0;
    int64_t returned = channel->owed - kept;
    count_grant(channel, -kept);
    channel->owed = 0;
    if (returned)
        send_credit(channel, returned, 0);
}

static bool return_shared(ompi_channel *channel, int64_t credit)
{
    opal_peer *to = channel->peer;
    if (is_near_limit() || !ompi_channel_is_clear(to) || !to->transport->reserve_shared)
        return false;
    ompi_credit_packet *packet = to->transport->reserve_shared(to, sizeof *packet);
    if (!packet)
        return false;
    *packet = (ompi_credit_packet){.type = OMPI_PACKET_CREDIT, .credit = credit};
    to->transport->commit(to, sizeof *packet);
    return true;
}

bool ompi_credit_repay_shared(ompi_channel *channel, int64_t bytes)
{
    opal_spin_lock(&channel->lock);
    int64_t owed = channel->owed + ompi_credit_cost(bytes);
    bool repaid = OPAL_LIKELY(owed < OMPI_CREDIT_RETURN) || return_shared(channel, owed);
    if (repaid)
        channel->owed = owed < OMPI_CREDIT_RETURN ? owed : 0;
    opal_spin_unlock(&channel->lock);
    return repaid;
}

bool ompi_credit_is_short(void)
{
    return timer;
}

void ompi_credit_close(ompi_channel *channel)
{
    count_grant(channel, -channel->granted);
    opal_list_remove(&channel->in_starving);
}

/* Spends a grant on prefetching the starved messages first, and sends the rest as credit. */
static void grant(ompi_channel *channel, int64_t units)
{
    int64_t spent = 0;
    units = OPAL_MIN(units, LARGEST_GRANT);
    while (spent < units && !opal_list_empty(&channel->starved)) {
        ompi_rts *rts = OPAL_CONTAINER(channel->starved.next, ompi_rts, in_starved);
        opal_list_remove(&rts->in_starved);
        ompi_message *message = ompi_message_of(rts);
        int64_t cost = ompi_credit_cost(message->bytes + OMPI_PREFETCH_OVERHEAD);
        if (ompi_message_prefetch(message))
            spent += cost;
    }
    units = OPAL_MAX(units, spent);
    count_grant(channel, units);
    send_credit(channel, units - spent, units);
}

static int64_t doubling(const ompi_channel *channel)
{
    return first_window() + channel->granted;
}

/* The ranks of a host do not see each other's buffers. So each may always fill its share, and goes
 * beyond that only by one share at a time, while the host is far from full. */
static int64_t room_to_grow(void)
{
    if (limit_bytes) {
        last_limit = limit_bytes / OMPI_CREDIT_UNIT;
        return last_limit - all_granted;
    }
    opal_memory_supply memory = opal_host_memory();
    int64_t quarter = memory.total / 4 / OMPI_CREDIT_UNIT;
    int64_t share = quarter / OPAL_MAX(opal_process.local_size, 1);
    last_limit = memory.available >= memory.total / 2 ? quarter : share;
    return OPAL_MIN(last_limit - all_granted, share);
}

static void double_windows(void)
{
    int64_t room = room_to_grow();
    OPAL_LIST_EACH (channel, &starving, ompi_channel, in_starving) {
        int64_t units = OPAL_MIN(doubling(channel), room);
        if (units <= 0)
            return;
        room -= units;
        grant(channel, units);
    }
}

/* Grants a little to one sender in turn, skipping those whose messages are being received. */
static void trickle(void)
{
    ompi_channel *chosen = NULL;
    OPAL_LIST_EACH (channel, &starving, ompi_channel, in_starving) {
        if (!chosen && !channel->draining)
            chosen = channel;
        channel->draining = false;
    }
    int64_t room = chosen ? room_to_grow() : 0;
    if (room <= 0)
        return;
    opal_list_remove(&chosen->in_starving);
    opal_list_append(&starving, &chosen->in_starving);
    grant(chosen, OPAL_MIN(room, TRICKLE));
}

/* Drops the channels that hold no starved RTS. Returns the units that doubling the rest takes. */
static int64_t count_starving(void)
{
    int64_t units = 0;
    OPAL_LIST_EACH (channel, &starving, ompi_channel, in_starving) {
        if (opal_list_empty(&channel->starved) || channel->peer->failed)
            opal_list_remove(&channel->in_starving);
        else
            units += doubling(channel);
    }
    return units;
}

static void tick(void *context, int events)
{
    static unsigned busy_turns, idle_polls, ticks;
    int64_t wanted = count_starving();
    if (!wanted) {
        opal_watch_free(timer);
        timer = NULL;
        return;
    }
    /* The progress thread runs this even while the program sleeps between its tests. Such a tick
     * counts only if the program has polled since the last one. */
    if (opal_in_progress_thread() && opal_idle_polls == idle_polls)
        return;
    idle_polls = opal_idle_polls;
    bool idle = !ompi_credit_draining && opal_busy_turns == busy_turns;
    idle_ticks = idle ? idle_ticks + 1 : 0;
    ompi_credit_draining = false;
    busy_turns = opal_busy_turns;

    const ompi_call *call = &ompi_current_call;
    bool blocked = call->function && ompi_call_is(call, OMPI_CALL_WAITS);
    int64_t step = OPAL_MIN(wanted, last_limit - all_granted);
    if (idle_ticks >=
        (blocked ? TICKS_WHEN_BLOCKED : TICKS_WHEN_POLLING) + step / GROWTH_PER_TICK) {
        idle_ticks = 0;
        double_windows();
    } else if (++ticks % TICKS_PER_TRICKLE == 0 && idle_ticks < TICKS_PER_TRICKLE) {
        trickle();
    }
}

static void await_stall(ompi_channel *channel)
{
    if (opal_list_empty(&channel->in_starving))
        opal_list_append(&starving, &channel->in_starving);
    if (timer)
        return;
    idle_ticks = 0;
    timer = opal_watch_new(-1, tick, NULL);
    opal_watch_set(timer, 0, TICK);
}

void ompi_credit_note_starved(ompi_channel *channel, ompi_message *unexpected)
{
    if (unexpected)
        opal_list_append(&channel->starved, &ompi_rts_of(unexpected)->in_starved);
    int64_t pool = limit_bytes ? OPAL_MIN(POOL, limit_bytes / OMPI_CREDIT_UNIT) : POOL;
    int64_t room = OPAL_MIN(pool - all_granted, MOST_FROM_POOL - doubling(channel));
    if (!window_bytes && room > 0 && opal_peer_introduced(channel->peer))
        grant(channel, OPAL_MIN(doubling(channel), room));
    if (!opal_list_empty(&channel->starved))
        await_stall(channel);
}

bool ompi_credit_will_grow(void)
{
    return count_starving() && room_to_grow() > 0;
}

int64_t ompi_credit_limit_reached(void)
{
    return count_starving() && room_to_grow() <= 0 ? all_granted * OMPI_CREDIT_UNIT : 0;
}

/* Keeps lifelines, and says what the end of one means. */
#include "opal/peer/heartbeat.h"

#include <inttypes.h>
#include <stdlib.h>

#include "opal/oob/connection.h"
#include "opal/oob/network.h"
#include "opal/progress/event.h"
#include "opal/util/map.h"
#include "opal/util/message.h"
#include "opal/util/process.h"

enum {
    MOST_LIFELINES = 64,
    /* When a rank dies, its launcher should be the first to say so, since it knows why. */
    LAUNCHERS_HEAD_START = 1000000000, /* ns */
};

typedef struct lifeline {
    opal_peer *peer;
    opal_courier *tether;
    opal_watch *doom;
} lifeline;

static opal_map lifelines; /* by the address of their peer */

static void report_death(void *context, int events)
{
    const lifeline *line = context;
    opal_fatal("has lost rank %" PRIu64 ", which ended without finalising MPI.",
               line->peer->name.rank);
}

static void report_silence(opal_peer *peer, bool ours, const char *detail)
{
    char *text =
        opal_format("has heard nothing from the host of rank %" PRIu64 "%s for %" PRId64
                    " seconds (%s).\nThat host or the link to it is down. To wait longer, "
                    "raise \"--mca network_timeout\".",
                    peer->name.rank, ours ? "" : " of another job", opal_network_timeout, detail);
    if (ours)
        opal_fatal("%s", text);
    opal_warn("%s", text);
    free(text);
    opal_peer_fail(peer);
}

/* A firewall may block a door and not the transport, so one that never answered proves nothing. */
static void on_end(void *context, opal_courier_end end, const char *detail)
{
    lifeline *line = context;
    opal_peer *peer = line->peer;
    bool ours = peer->name.job == opal_process.job;
    if (end == OPAL_COURIER_SILENT) {
        report_silence(peer, ours, detail);
    } else if (end == OPAL_COURIER_BROKEN && !ours) {
        opal_peer_fail(peer);
    } else if (end == OPAL_COURIER_BROKEN) {
        line->doom = opal_watch_new(-1, report_death, line);
        opal_watch_set(line->doom, 0, LAUNCHERS_HEAD_START);
    } else {
        opal_verbose(OPAL_TRANSPORT, 10, "stops watching rank %" PRIu64 " (%s).", peer->name.rank,
                     detail);
        opal_lifeline_untie(peer);
    }
}

void opal_lifeline_tie(opal_peer *peer)
{
    if (opal_peer_on_host(peer) || opal_map_get(&lifelines, (uintptr_t)peer) ||
        lifelines.count == MOST_LIFELINES)
        return;
    lifeline *line = opal_alloc(1, sizeof *line);
    line->peer = peer;
    line->tether =
        opal_courier_tether(&opal_peer_card(peer)->door, OPAL_DOOR_TRANSPORTS, on_end, line);
    opal_map_put(&lifelines, (uintptr_t)peer, line);
}

void opal_lifeline_untie(opal_peer *peer)
{
    lifeline *line = opal_map_get(&lifelines, (uintptr_t)peer);
    if (!line)
        return;
    opal_map_remove(&lifelines, (uintptr_t)peer);
    opal_courier_free(line->tether);
    opal_watch_free(line->doom);
    free(line);
}

/* Starting a host's worth of ranks ahead spreads the lifelines over the next host's ranks. */
void opal_lifeline_tie_ring(opal_peer *const *members, int count, int own)
{
    for (int64_t i = 0; opal_process.spans_hosts && i < count; i++) {
        opal_peer *member = members[((int64_t)own + opal_process.local_size + i) % count];
        if (!opal_peer_on_host(member)) {
            opal_lifeline_tie(member);
            return;
        }
    }
}

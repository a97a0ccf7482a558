/* Keeps the heartbeat connections, and acts on how each one ends. */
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
    MOST_HEARTBEATS = 64,
    /* When a rank dies, its launcher should be the first to say so, since it knows why. */
    LAUNCHERS_HEAD_START = 1000000000, /* ns */
};

typedef struct heartbeat {
    opal_peer *peer;
    opal_connection *connection;
    opal_watch *failure_timer;
} heartbeat;

static opal_map heartbeats; /* by the address of their peer */

static void report_death(void *context, int events)
{
    const heartbeat *watch = context;
    opal_fatal("has lost rank %" PRIu64 ", which ended without finalising MPI.",
               watch->peer->name.rank);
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

/* A firewall may block the listener but not the transport, so a connection that was never answered
 * proves nothing. */
static void on_end(void *context, opal_connection_end end, const char *detail)
{
    heartbeat *watch = context;
    opal_peer *peer = watch->peer;
    bool ours = peer->name.job == opal_process.job;
    if (end == OPAL_CONNECTION_SILENT) {
        report_silence(peer, ours, detail);
    } else if (end == OPAL_CONNECTION_BROKEN && !ours) {
        opal_peer_fail(peer);
    } else if (end == OPAL_CONNECTION_BROKEN) {
        watch->failure_timer = opal_watch_new(-1, report_death, watch);
        opal_watch_set(watch->failure_timer, 0, LAUNCHERS_HEAD_START);
    } else {
        opal_verbose(OPAL_TRANSPORT, 10, "stops watching rank %" PRIu64 " (%s).", peer->name.rank,
                     detail);
        opal_heartbeat_stop(peer);
    }
}

void opal_heartbeat_start(opal_peer *peer)
{
    if (opal_peer_on_host(peer) || opal_map_get(&heartbeats, (uintptr_t)peer) ||
        heartbeats.count == MOST_HEARTBEATS)
        return;
    heartbeat *watch = opal_alloc(1, sizeof *watch);
    watch->peer = peer;
    watch->connection = opal_connection_heartbeat(&opal_peer_endpoint(peer)->listener,
                                                  OPAL_SERVICE_TRANSPORTS, on_end, watch);
    opal_map_put(&heartbeats, (uintptr_t)peer, watch);
}

void opal_heartbeat_stop(opal_peer *peer)
{
    heartbeat *watch = opal_map_get(&heartbeats, (uintptr_t)peer);
    if (!watch)
        return;
    opal_map_remove(&heartbeats, (uintptr_t)peer);
    opal_connection_free(watch->connection);
    opal_watch_free(watch->failure_timer);
    free(watch);
}

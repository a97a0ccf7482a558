/* Out-of-band messages to peers: through the Unix socket on this host, and through a TCP connection
 * to others. */
#include "opal/peer/oob.h"

#include <inttypes.h>
#include <stdlib.h>

#include "opal/framework/pm.h"
#include "opal/oob/connection.h"
#include "opal/util/message.h"

typedef struct whereabouts {
    opal_address oob;
    opal_listener_address listener;
} whereabouts;

typedef struct posting {
    opal_list link;
    opal_peer *peer;
    opal_connection *connection;
} posting;

static opal_list postings = OPAL_LIST_INIT(postings);

void opal_peer_publish_whereabouts(void)
{
    whereabouts ours = {*opal_oob_self()};
    if (opal_process.spans_hosts)
        ours.listener = opal_service_open_heartbeat(OPAL_SERVICE_UNTIL_EXIT);
    opal_pm_put("contact", &ours, sizeof ours);
    opal_pm_commit();
}

static void lose(opal_peer *peer, const char *detail)
{
    if (!peer->failed)
        opal_warn("cannot reach rank %" PRIu64 " on another host (%s).\n"
                  "If it is running, check the link and the firewall.",
                  peer->name.rank, detail);
    opal_peer_fail(peer);
}

static bool find(opal_peer *peer, whereabouts *to)
{
    if (peer->failed)
        return false;
    if (opal_peer_introduced(peer))
        *to = (whereabouts){.oob = opal_peer_endpoint(peer)->oob,
                            .listener = opal_peer_endpoint(peer)->listener};
    else if (peer->name.job != opal_process.job ||
             opal_pm_await((int)peer->name.rank, "contact", to, sizeof *to) != sizeof *to)
        opal_peer_fail(peer);
    return !peer->failed;
}

void opal_peer_await_start(opal_peer *peer)
{
    if (peer->name.job == opal_process.job)
        find(peer, &(whereabouts){0});
}

bool opal_peer_write(opal_peer *peer, uint64_t key, const void *data, size_t bytes)
{
    whereabouts to = {0};
    if (!find(peer, &to))
        return false;
    if (to.oob.host == opal_oob_self()->host)
        return opal_oob_send(&to.oob, key, data, bytes, -1) == 0;
    opal_connection *connection = opal_connection_send(&to.listener, key, data, bytes, NULL, NULL);
    if (opal_connection_wait(connection) != OPAL_CONNECTION_DONE)
        lose(peer, opal_connection_detail(connection));
    opal_connection_free(connection);
    return !peer->failed;
}

static void drop(posting *message)
{
    opal_list_remove(&message->link);
    opal_connection_free(message->connection);
    free(message);
}

static void on_end(void *context, opal_connection_end end, const char *detail)
{
    posting *message = context;
    if (end != OPAL_CONNECTION_DONE)
        lose(message->peer, detail);
    drop(message);
}

int opal_peer_post(opal_peer *peer, uint64_t key, const void *data, size_t bytes)
{
    const opal_endpoint *endpoint = opal_peer_endpoint(peer);
    if (opal_peer_on_host(peer))
        return opal_oob_send(&endpoint->oob, key, data, bytes, -1);
    posting *message = opal_alloc(1, sizeof *message);
    message->peer = peer;
    message->connection =
        opal_connection_send(&endpoint->listener, key, data, bytes, on_end, message);
    opal_list_append(&postings, &message->link);
    return 0;
}

void opal_peer_recall_messages(const opal_peer *peer)
{
    OPAL_LIST_EACH (message, &postings, posting, link)
        if (message->peer == peer)
            drop(message);
}

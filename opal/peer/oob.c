/* Out-of-band messages to peers: through the Unix socket on this host, and through a TCP connection
 * to others. */

#include <inttypes.h>
#include <stdlib.h>

#include "opal/oob/connection.h"
#include "opal/peer/table.h"
#include "opal/util/message.h"

typedef struct posting {
    opal_list link;
    opal_peer *peer;
    opal_connection *connection;
} posting;

static opal_list postings = OPAL_LIST_INIT(postings);

static void lose(opal_peer *peer, const char *detail)
{
    if (!peer->failed)
        opal_warn("cannot reach rank %" PRIu64 " on another host (%s).\n"
                  "If it is running, check the link and the firewall.",
                  peer->name.rank, detail);
    opal_peer_fail(peer);
}

bool opal_peer_write(opal_peer *peer, uint64_t key, const void *data, size_t bytes)
{
    if (!opal_peer_await_start(peer))
        return false;
    const opal_endpoint *to = opal_peer_endpoint(peer);
    if (opal_peer_on_host(peer))
        return opal_oob_send(&to->oob, key, data, bytes, -1) == 0;
    opal_connection *connection = opal_connection_send(&to->listener, key, data, bytes, NULL, NULL);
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

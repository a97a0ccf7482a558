/* Out-of-band messages to peers, including ranks that have not been introduced. */
#include <inttypes.h>

#include "opal/peer/table.h"
#include "opal/util/message.h"

bool opal_peer_write(opal_peer *peer, uint64_t key, const void *data, size_t bytes)
{
    if (!opal_peer_await_start(peer))
        return false;
    opal_contact to = opal_contact_of(opal_peer_endpoint(peer));
    opal_connection *connection;
    if (opal_oob_post(&to, key, data, bytes, &connection) != 0)
        return false;
    if (opal_connection_wait(connection) != OPAL_CONNECTION_DONE) {
        if (!peer->failed)
            opal_warn("cannot reach rank %" PRIu64 " on another host (%s).\n"
                      "If it is running, check the link and the firewall.",
                      peer->name.rank, opal_connection_detail(connection));
        opal_peer_fail(peer);
    }
    opal_connection_free(connection);
    return !peer->failed;
}

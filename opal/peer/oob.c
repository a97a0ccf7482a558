/* Out-of-band messages to peers, including ranks that have not been introduced. */
#include "opal/peer/table.h"

bool opal_peer_write(opal_peer *peer, uint64_t key, const void *data, size_t bytes)
{
    if (!opal_peer_await_start(peer))
        return false;
    opal_contact to = opal_contact_of(opal_peer_endpoint(peer));
    opal_connection *connection;
    if (opal_oob_post(&to, key, data, bytes, &connection) != 0)
        return false;
    opal_waiter waiter = {0};
    while (opal_connection_state(connection) == OPAL_CONNECTION_UNDER_WAY && !peer->failed)
        opal_wait(&waiter);
    opal_connection_end end = opal_connection_state(connection);
    if (end != OPAL_CONNECTION_DONE && !peer->failed) {
        bool ended = end == OPAL_CONNECTION_BROKEN ||
                     (end == OPAL_CONNECTION_REFUSED && opal_peer_in_job(peer));
        opal_peer_lose(peer, ended,
                       " on another host (%s).\nIf it is running, check the link and the firewall.",
                       opal_connection_detail(connection));
        while (!peer->failed) /* it is vital, and the job is about to end */
            opal_wait(&waiter);
    }
    opal_connection_free(connection);
    return !peer->failed;
}

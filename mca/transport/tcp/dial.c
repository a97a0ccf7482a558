/* Connects to a peer, and holds the frames for it until the handshake has proved who listens. */
#include <stdlib.h>
#include <unistd.h>

#include "mca/transport/tcp/tcp.h"
#include "opal/util/message.h"

static opal_list dials = OPAL_LIST_INIT(dials);

static void destroy(tcp_dial *dial)
{
    if (dial->link)
        dial->link->dial = NULL;
    if (dial->rival >= 0)
        close(dial->rival);
    opal_list_remove(&dial->in_all);
    opal_connection_free(dial->handshake);
    tcp_output_clear(&dial->output);
    free(dial);
}

void tcp_dial_succeed(tcp_dial *dial, tcp_connection *connection)
{
    connection->output = dial->output;
    dial->output = (tcp_output){0};
    destroy(dial);
    if (connection->link) {
        connection->link->writer = connection;
        connection->link->said_goodbye = false;
        tcp_connection_flush(connection);
    } else {
        tcp_connection_leave(connection);
    }
}

static void on_end(void *context, opal_connection_end end, const char *detail)
{
    tcp_dial *dial = context;
    tcp_link *link = dial->link;
    if (end != OPAL_CONNECTION_DONE) {
        if (link) {
            tcp_dial_detach(dial, true);
            tcp_link_unreachable(link, detail);
        }
        destroy(dial);
        return;
    }
    opal_verbose(OPAL_TRANSPORT, 20, "is connected to %s.", detail);
    tcp_connection *connection =
        tcp_connection_new(link, opal_connection_take_socket(dial->handshake), dial->on_host);
    connection->ours = true;
    tcp_dial_succeed(dial, connection);
}

void tcp_dial_start(tcp_link *link)
{
    /* The clock keeps the numbers growing when the plugin is loaded again. */
    static uint64_t serial;
    uint64_t now = opal_now();
    serial = OPAL_MAX(serial + 1, now);

    opal_dial request = {.to = link->address.listener,
                         .scope = link->on_host ? OPAL_SCOPE_LOOPBACK : OPAL_SCOPE_NETWORK,
                         .request.service = link->address.instance,
                         .request.arguments = {[TCP_REQUEST_JOB] = opal_self->name.job,
                                               [TCP_REQUEST_RANK] = opal_self->name.rank,
                                               [TCP_REQUEST_INSTANCE] = tcp_self.instance,
                                               [TCP_REQUEST_SERIAL] = serial},
                         .timeout = opal_handshake_timeout};
    tcp_dial *dial = link->dial = opal_alloc(1, sizeof *dial);
    *dial = (tcp_dial){.link = link,
                       .rival = -1,
                       .on_host = link->on_host,
                       .deadline = INT64_MAX,
                       .handshake = opal_connection_open(&request, on_end, dial)};
    /* A peer that has said goodbye may have closed its transports for good. Its listener then stays
     * open until it exits, with nobody to refuse us. */
    if (link->said_goodbye)
        dial->deadline = (int64_t)now + opal_network_timeout * TCP_SECOND;
    opal_list_append(&dials, &dial->in_all);
}

void tcp_dial_detach(tcp_dial *dial, bool deliver)
{
    dial->link->dial = NULL;
    dial->link = NULL;
    if (!deliver)
        destroy(dial);
}

bool tcp_dials_idle(void)
{
    OPAL_LIST_EACH (dial, &dials, tcp_dial, in_all)
        if (opal_now() < dial->deadline)
            return false;
    return true;
}

void tcp_dials_close(void)
{
    OPAL_LIST_EACH (dial, &dials, tcp_dial, in_all)
        destroy(dial);
}

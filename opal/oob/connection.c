/* Runs a dialer in a rank's progress, and then sends a message or waits for the service's end. */
#include "opal/oob/connection.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/oob/local.h"
#include "opal/oob/network.h"
#include "opal/progress/event.h"
#include "opal/progress/wait.h"

struct opal_connection {
    opal_dialer *dialer; /* the event loop writes these two, perhaps without the lock */
    opal_dial_result result;
    opal_connection_end state;
    opal_connection_fn *ended;
    void *context;
    opal_watch *watch; /* first for the dialer's end, and then for the socket */
    bool awaits_goodbye;
    char *message;
    size_t sent, bytes;
};

static void close_socket(opal_connection *connection)
{
    opal_watch_free(connection->watch);
    opal_close_if_open(connection->result.fd);
    connection->watch = NULL;
    connection->result.fd = -1;
}

static void end(opal_connection *connection, opal_connection_end state)
{
    connection->state = state;
    if (connection->ended)
        connection->ended(connection->context, state, connection->result.detail);
}

/* Sends what the socket takes, and looks for the goodbye. Returns 0 once that has come, EAGAIN, or
 * another errno value. */
static int exchange(opal_connection *connection)
{
    int fd = connection->result.fd;
    size_t left = connection->bytes - connection->sent;
    ssize_t sent = left ? send(fd, connection->message + connection->sent, left, MSG_NOSIGNAL) : 0;
    if (sent < 0)
        return errno;
    connection->sent += sent;
    ssize_t got = recv(fd, &(char){0}, 1, 0);
    return got > 0 ? 0 : got == 0 ? ECONNRESET : errno;
}

static void on_socket(void *context, int events)
{
    opal_connection *connection = context;
    int error = exchange(connection);
    if (error == EAGAIN) {
        bool more = connection->sent < connection->bytes;
        opal_watch_set(connection->watch, OPAL_READABLE | (more ? OPAL_WRITABLE : 0), 0);
        return;
    }
    close_socket(connection);
    char *detail = connection->result.detail;
    size_t length = strlen(detail);
    snprintf(detail + length, sizeof connection->result.detail - length, ": %s",
             error ? strerror(error) : "it has closed");
    if (error == ECONNRESET || error == EPIPE)
        end(connection, OPAL_CONNECTION_BROKEN);
    else
        end(connection, error ? OPAL_CONNECTION_SILENT : OPAL_CONNECTION_DONE);
}

static void after_dialer(void *context, int events)
{
    opal_connection *connection = context;
    if (connection->result.end != OPAL_CONNECTION_DONE || !connection->awaits_goodbye) {
        end(connection, connection->result.end);
        return;
    }
    opal_socket_limit_unacknowledged(connection->result.fd, opal_network_timeout);
    opal_watch_free(connection->watch);
    connection->watch = opal_watch_new(connection->result.fd, on_socket, connection);
    on_socket(connection, OPAL_WRITABLE);
}

static void on_dialer_end(void *context, const opal_dial_result *result)
{
    opal_connection *connection = context;
    connection->dialer = NULL;
    connection->result = *result;
    opal_watch_trigger(connection->watch);
}

opal_connection *opal_connection_open(const opal_dial *dial, opal_connection_fn *ended,
                                      void *context)
{
    opal_connection *connection = opal_alloc(1, sizeof *connection);
    *connection = (opal_connection){.result.fd = -1,
                                    .ended = ended,
                                    .context = context,
                                    .watch = opal_watch_new(-1, after_dialer, connection)};
    connection->dialer = opal_dialer_start(opal_event_base(), dial, on_dialer_end, connection);
    return connection;
}

opal_connection *opal_connection_send(const opal_listener_address *to, uint64_t key,
                                      const void *data, size_t bytes, opal_connection_fn *ended,
                                      void *context)
{
    opal_connection *connection =
        opal_connection_heartbeat(to, OPAL_SERVICE_MESSAGE, ended, context);
    opal_oob_header head = {.key = key, .bytes = bytes, .from = *opal_oob_self()};
    connection->bytes = sizeof head + bytes;
    connection->message = memcpy(opal_alloc(1, connection->bytes), &head, sizeof head);
    memcpy(connection->message + sizeof head, data, bytes);
    return connection;
}

static void free_when_ended(void *context, opal_connection_end end, const char *detail)
{
    opal_connection_free(context);
}

int opal_oob_post(const opal_contact *to, uint64_t key, const void *data, size_t bytes,
                  opal_connection **connection)
{
    if (to->oob.host == opal_oob_self()->host) {
        if (connection)
            *connection = NULL;
        return opal_oob_send(&to->oob, key, data, bytes, -1);
    }
    opal_connection *remote = opal_connection_send(&to->listener, key, data, bytes, NULL, NULL);
    if (connection) {
        *connection = remote;
    } else {
        remote->ended = free_when_ended;
        remote->context = remote;
    }
    return 0;
}

opal_connection *opal_connection_heartbeat(const opal_listener_address *to, uint64_t service,
                                           opal_connection_fn *ended, void *context)
{
    opal_dial dial = {.to = *to, .scope = OPAL_SCOPE_NETWORK, .request.service = service};
    opal_connection *connection = opal_connection_open(&dial, ended, context);
    connection->awaits_goodbye = true;
    return connection;
}

int opal_connection_take_socket(opal_connection *connection)
{
    int fd = connection->result.fd;
    connection->result.fd = -1;
    return fd;
}

opal_connection_end opal_connection_state(const opal_connection *connection)
{
    return connection ? connection->state : OPAL_CONNECTION_DONE;
}

const char *opal_connection_detail(const opal_connection *connection)
{
    return connection->result.detail;
}

opal_connection_end opal_connection_wait(const opal_connection *connection)
{
    opal_waiter waiter = {0};
    while (opal_connection_state(connection) == OPAL_CONNECTION_UNDER_WAY)
        opal_wait(&waiter);
    return opal_connection_state(connection);
}

void opal_connection_free(opal_connection *connection)
{
    if (!connection)
        return;
    opal_event_base();
    opal_dialer_cancel(connection->dialer);
    close_socket(connection);
    free(connection->message);
    free(connection);
}

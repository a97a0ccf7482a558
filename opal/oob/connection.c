/* Sends out-of-band messages, and runs dialers in a rank's progress. */
#include "opal/oob/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/oob/local.h"
#include "opal/oob/network.h"
#include "opal/progress/event.h"
#include "opal/progress/thread.h"
#include "opal/progress/wait.h"

/* No event tells when a Unix listener has room, or the kernel takes descriptors again. */
enum { RETRY_AFTER = 1000000 /* ns */ };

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
    uint64_t local_id; /* of a receiver on this host, for which the watch is a timer */
    int passed_fd;     /* travels with the first byte, unless it is -1 */
};

static int unsent_count; /* messages to this host */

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

/* Sends what the socket takes. Returns 0 once all is sent, EAGAIN, or another errno value. */
static int transmit(opal_connection *connection)
{
    opal_descriptor_message control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)),
                                                  .cmsg_level = SOL_SOCKET,
                                                  .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &connection->passed_fd, sizeof(int));
    while (connection->sent < connection->bytes) {
        struct iovec rest = {connection->message + connection->sent,
                             connection->bytes - connection->sent};
        struct msghdr call = {.msg_iov = &rest, .msg_iovlen = 1, .msg_control = &control};
        call.msg_controllen = connection->passed_fd >= 0 && !connection->sent ? sizeof control : 0;
        ssize_t sent = sendmsg(connection->result.fd, &call, MSG_NOSIGNAL);
        if (sent < 0) /* the kernel limits the descriptors that one user has in flight */
            return errno == ETOOMANYREFS || errno == ENOBUFS ? EAGAIN : errno;
        connection->sent += sent;
    }
    return 0;
}

static void set_message(opal_connection *connection, uint64_t key, const void *data, size_t bytes)
{
    opal_oob_header head = {.key = key, .bytes = bytes, .from = *opal_oob_self()};
    connection->bytes = sizeof head + bytes;
    connection->message = memcpy(opal_alloc(1, connection->bytes), &head, sizeof head);
    if (bytes)
        memcpy(connection->message + sizeof head, data, bytes);
}

/* This host */

static int send_locally(opal_connection *connection)
{
    if (connection->result.fd < 0) {
        int fd = opal_unix_connect(SOCK_STREAM, opal_label_of(connection->local_id).text);
        if (fd == -EMFILE || fd == -ENFILE)
            opal_oob_out_of_descriptors();
        if (fd < 0)
            return -fd;
        connection->result.fd = fd;
        if (!opal_unix_is_same_user(fd, &(pid_t){0}))
            return EACCES;
    }
    return transmit(connection);
}

static void retry(void *context, int events)
{
    opal_connection *connection = context;
    if (send_locally(connection) == EAGAIN)
        return;
    unsent_count--;
    opal_outstanding_work--;
    opal_close_if_open(connection->passed_fd);
    opal_connection_free(connection);
    opal_wake_threads();
}

int opal_oob_send(const opal_address *to, uint64_t key, const void *data, size_t bytes, int fd)
{
    if (to->host != opal_oob_self()->host)
        return EHOSTUNREACH;
    if (bytes > OPAL_OOB_MAX_BYTES)
        return EMSGSIZE;
    opal_connection *connection = opal_alloc(1, sizeof *connection);
    *connection = (opal_connection){.result.fd = -1, .local_id = to->id, .passed_fd = fd};
    set_message(connection, key, data, bytes);
    int error = send_locally(connection);
    if (error != EAGAIN) {
        opal_connection_free(connection);
        return error;
    }
    if (fd >= 0 && (connection->passed_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        opal_oob_out_of_descriptors();
    unsent_count++;
    opal_outstanding_work++;
    connection->watch = opal_watch_new(-1, retry, connection);
    opal_watch_set(connection->watch, 0, RETRY_AFTER);
    return 0;
}

bool opal_oob_idle(void)
{
    return unsent_count == 0;
}

/* Other hosts */

/* Returns 0 once the goodbye has come, EAGAIN, or another errno value. */
static int exchange(opal_connection *connection)
{
    int error = transmit(connection);
    if (error)
        return error;
    ssize_t got = recv(connection->result.fd, &(char){0}, 1, 0);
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
                                    .passed_fd = -1,
                                    .ended = ended,
                                    .context = context,
                                    .watch = opal_watch_new(-1, after_dialer, connection)};
    connection->dialer = opal_dialer_start(opal_event_base(), dial, on_dialer_end, connection);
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
    opal_connection *remote =
        opal_connection_heartbeat(&to->listener, OPAL_SERVICE_MESSAGE, NULL, NULL);
    set_message(remote, key, data, bytes);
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

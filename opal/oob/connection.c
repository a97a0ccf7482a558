/* Sends a handshake to all of a listener's addresses, and keeps the first connection that is
 * welcomed. */
#include "opal/oob/connection.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/oob/network.h"
#include "opal/progress/event.h"
#include "opal/progress/wait.h"

enum { MOST_TRIES = 3, MS_PER_SECOND = 1000 };

typedef struct attempt {
    opal_connection *connection;
    opal_handshake handshake;
    int fd, tries;
    opal_watch *watch; /* NULL while it is not under way */
    bool connected;    /* it was connected at some time */
    bool welcomed;
    size_t sent, received;
    uint64_t word;
} attempt;

struct opal_connection {
    opal_listener listener;
    opal_connection_fn *ended;
    void *context;
    opal_watch *herald; /* a timer, which reports the end */
    opal_connection_end state, worst;
    char detail[128];
    char *message;
    size_t bytes; /* to send after the welcome */
    int attempt_count;
    attempt attempts[];
};

static void stop(attempt *current)
{
    if (!current->watch)
        return;
    opal_watch_free(current->watch);
    current->watch = NULL;
    close(current->fd);
}

static void stop_all_but(opal_connection *connection, const attempt *spared)
{
    for (int i = 0; i < connection->attempt_count; i++)
        if (&connection->attempts[i] != spared)
            stop(&connection->attempts[i]);
}

static void announce(void *context, int events)
{
    opal_connection *connection = context;
    opal_watch_set(connection->herald, 0, 0);
    connection->state = connection->worst;
    opal_wake_threads();
    if (connection->ended)
        connection->ended(connection->context, connection->state, connection->detail);
}

static bool is_under_way(const opal_connection *connection)
{
    for (int i = 0; i < connection->attempt_count; i++)
        if (connection->attempts[i].watch)
            return true;
    return false;
}

static void give_up(attempt *current, opal_connection_end end, const char *trouble)
{
    opal_connection *connection = current->connection;
    stop(current);
    if (end < connection->worst)
        return;
    connection->worst = end;
    const struct in6_addr *ip = &current->handshake.dialled;
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(ip);
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(ipv4 ? AF_INET : AF_INET6, ip->s6_addr + (ipv4 ? OPAL_IPV4_AT : 0), text,
              sizeof text);
    snprintf(connection->detail, sizeof connection->detail, "%s port %d: %s", text,
             connection->listener.port, trouble);
}

/* Whether the socket was ever connected. It may have connected and closed while we were
 * computing. */
static bool has_round_trip(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_rtt > 0;
}

static void begin(attempt *current);

static void fail(attempt *current, int error)
{
    bool hung_up = error == ECONNRESET || error == EPIPE;
    current->connected |= hung_up || (error != ECONNREFUSED && has_round_trip(current->fd));
    if (hung_up && !current->welcomed && current->tries < MOST_TRIES) {
        stop(current);
        begin(current);
    } else if (hung_up || error == ECONNREFUSED) {
        give_up(current, current->connected ? OPAL_CONNECTION_BROKEN : OPAL_CONNECTION_REFUSED,
                strerror(error));
    } else {
        give_up(current, current->connected ? OPAL_CONNECTION_SILENT : OPAL_CONNECTION_UNREACHABLE,
                strerror(error));
    }
}

/* Sends what the socket takes. Returns 0 or an errno value. */
static int speak(attempt *current)
{
    const opal_connection *connection = current->connection;
    const char *text = current->welcomed ? connection->message : (const char *)&current->handshake;
    size_t bytes = current->welcomed ? connection->bytes : sizeof current->handshake;
    if (current->sent < bytes) {
        ssize_t sent = send(current->fd, text + current->sent, bytes - current->sent, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return errno;
        current->sent += OPAL_MAX(sent, 0);
    }
    opal_watch_set(current->watch, OPAL_READABLE | (current->sent < bytes ? OPAL_WRITABLE : 0), 0);
    return 0;
}

static void obey(attempt *current)
{
    opal_connection *connection = current->connection;
    current->received = 0;
    if (current->word == OPAL_LISTENER_BYE) {
        bool undelivered =
            connection->bytes && !(current->welcomed && current->sent == connection->bytes);
        give_up(current, undelivered ? OPAL_CONNECTION_REFUSED : OPAL_CONNECTION_DONE,
                "it has closed");
        stop_all_but(connection, NULL);
    } else if (!current->welcomed &&
               current->word ==
                   opal_handshake_welcome(&current->handshake, &connection->listener)) {
        current->connected = current->welcomed = true;
        current->sent = 0;
        stop_all_but(connection, current);
    } else {
        give_up(current, OPAL_CONNECTION_REFUSED, "something else listens there");
    }
}

/* Returns 0 or an errno value. */
static int hear(attempt *current)
{
    while (current->watch) {
        ssize_t got = recv(current->fd, (char *)&current->word + current->received,
                           sizeof current->word - current->received, 0);
        if (got <= 0)
            return got == 0 ? ECONNRESET : errno == EAGAIN ? 0 : errno;
        current->received += got;
        if (current->received == sizeof current->word)
            obey(current);
    }
    return 0;
}

static void on_event(void *context, int events)
{
    attempt *current = context;
    int error = hear(current);
    if (!error && current->watch)
        error = speak(current);
    if (error)
        fail(current, error);
    if (!is_under_way(current->connection))
        announce(current->connection, events);
}

static void begin(attempt *current)
{
    struct sockaddr_storage where;
    socklen_t length =
        opal_ip_to_sockaddr(current->handshake.dialled, current->connection->listener.port, &where);
    current->tries++;
    current->sent = current->received = 0;
    current->fd = socket(where.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (current->fd < 0) {
        give_up(current, OPAL_CONNECTION_UNREACHABLE, strerror(errno));
        return;
    }
    current->watch = opal_watch_new(current->fd, on_event, current);
    int limit = (int)opal_network_timeout * MS_PER_SECOND;
    opal_socket_keep_alive(current->fd);
    setsockopt(current->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, sizeof limit);
    setsockopt(current->fd, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    bool started = connect(current->fd, (struct sockaddr *)&where, length) == 0 ||
                   errno == EINPROGRESS || errno == EINTR;
    int error = started ? speak(current) : errno;
    if (error)
        fail(current, error);
}

static opal_connection *start(const opal_listener *to, opal_handshake handshake,
                              opal_connection_fn *ended, void *context)
{
    int count = 0;
    while (opal_listener_ip(to, count, &handshake.dialled))
        count++;
    opal_connection *connection = opal_alloc(1, sizeof *connection + count * sizeof(attempt));
    *connection = (opal_connection){.listener = *to,
                                    .ended = ended,
                                    .context = context,
                                    .herald = opal_watch_new(-1, announce, connection),
                                    .worst = OPAL_CONNECTION_UNREACHABLE,
                                    .detail = "it listens on no network",
                                    .attempt_count = count};
    handshake.nonce = opal_random();
    handshake.from = *opal_oob_self();
    for (int i = 0; i < count; i++) {
        opal_listener_ip(to, i, &handshake.dialled);
        handshake.signature = opal_handshake_signature(&handshake, to);
        connection->attempts[i] = (attempt){.connection = connection, .handshake = handshake};
        begin(&connection->attempts[i]);
    }
    if (!is_under_way(connection))
        opal_watch_set(connection->herald, 0, 1);
    return connection;
}

opal_connection *opal_connection_send(const opal_listener *to, uint64_t key, const void *data,
                                      size_t bytes, opal_connection_fn *ended, void *context)
{
    opal_connection *connection =
        start(to, (opal_handshake){.key = key, .bytes = bytes}, ended, context);
    connection->bytes = bytes + 1;
    connection->message = memcpy(opal_alloc(1, connection->bytes), data, bytes);
    return connection;
}

opal_connection *opal_connection_heartbeat(const opal_listener *to, uint64_t subject,
                                           opal_connection_fn *ended, void *context)
{
    return start(to, (opal_handshake){.key = subject, .bytes = OPAL_LISTENER_HEARTBEAT}, ended,
                 context);
}

opal_connection_end opal_connection_state(const opal_connection *connection)
{
    return connection->state;
}

const char *opal_connection_detail(const opal_connection *connection)
{
    return connection->detail;
}

opal_connection_end opal_connection_wait(const opal_connection *connection)
{
    opal_waiter waiter = {0};
    while (connection->state == OPAL_CONNECTION_UNDER_WAY)
        opal_wait(&waiter);
    return connection->state;
}

void opal_connection_free(opal_connection *connection)
{
    if (!connection)
        return;
    stop_all_but(connection, NULL);
    opal_watch_free(connection->herald);
    free(connection->message);
    free(connection);
}

/* Knocks at all of a door's addresses, and goes on with the first that welcomes us. */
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
    opal_courier *courier;
    opal_knock knock;
    int fd, tries;
    opal_watch *watch; /* NULL while it is not under way */
    bool connected;    /* ever */
    bool welcomed;
    size_t sent, received;
    uint64_t word;
} attempt;

struct opal_courier {
    opal_door door;
    opal_courier_fn *ended;
    void *context;
    opal_watch *herald; /* a timer, which reports the end */
    opal_courier_end state, worst;
    char detail[128];
    char *letter;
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

static void stop_all_but(opal_courier *courier, const attempt *spared)
{
    for (int i = 0; i < courier->attempt_count; i++)
        if (&courier->attempts[i] != spared)
            stop(&courier->attempts[i]);
}

static void announce(void *context, int events)
{
    opal_courier *courier = context;
    opal_watch_set(courier->herald, 0, 0);
    courier->state = courier->worst;
    opal_wake_threads();
    if (courier->ended)
        courier->ended(courier->context, courier->state, courier->detail);
}

static bool is_under_way(const opal_courier *courier)
{
    for (int i = 0; i < courier->attempt_count; i++)
        if (courier->attempts[i].watch)
            return true;
    return false;
}

static void give_up(attempt *current, opal_courier_end end, const char *trouble)
{
    opal_courier *courier = current->courier;
    stop(current);
    if (end < courier->worst)
        return;
    courier->worst = end;
    const struct in6_addr *ip = &current->knock.dialled;
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(ip);
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(ipv4 ? AF_INET : AF_INET6, ip->s6_addr + (ipv4 ? OPAL_IPV4_AT : 0), text,
              sizeof text);
    snprintf(courier->detail, sizeof courier->detail, "%s port %d: %s", text, courier->door.port,
             trouble);
}

/* The connection may have come and gone while we were computing. */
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
        give_up(current, current->connected ? OPAL_COURIER_BROKEN : OPAL_COURIER_REFUSED,
                strerror(error));
    } else {
        give_up(current, current->connected ? OPAL_COURIER_SILENT : OPAL_COURIER_UNREACHABLE,
                strerror(error));
    }
}

/* Sends what the socket takes. Returns 0 or an errno value. */
static int speak(attempt *current)
{
    const opal_courier *courier = current->courier;
    const char *text = current->welcomed ? courier->letter : (const char *)&current->knock;
    size_t bytes = current->welcomed ? courier->bytes : sizeof current->knock;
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
    opal_courier *courier = current->courier;
    current->received = 0;
    if (current->word == OPAL_DOOR_BYE) {
        bool undelivered =
            courier->bytes && !(current->welcomed && current->sent == courier->bytes);
        give_up(current, undelivered ? OPAL_COURIER_REFUSED : OPAL_COURIER_DONE, "it has closed");
        stop_all_but(courier, NULL);
    } else if (!current->welcomed &&
               current->word == opal_knock_welcome(&current->knock, &courier->door)) {
        current->connected = current->welcomed = true;
        current->sent = 0;
        stop_all_but(courier, current);
    } else {
        give_up(current, OPAL_COURIER_REFUSED, "something else listens there");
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
    if (!is_under_way(current->courier))
        announce(current->courier, events);
}

static void begin(attempt *current)
{
    struct sockaddr_storage where;
    socklen_t length =
        opal_ip_to_sockaddr(current->knock.dialled, current->courier->door.port, &where);
    current->tries++;
    current->sent = current->received = 0;
    current->fd = socket(where.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (current->fd < 0) {
        give_up(current, OPAL_COURIER_UNREACHABLE, strerror(errno));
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

static opal_courier *start(const opal_door *to, opal_knock knock, opal_courier_fn *ended,
                           void *context)
{
    int count = 0;
    while (opal_door_ip(to, count, &knock.dialled))
        count++;
    opal_courier *courier = opal_alloc(1, sizeof *courier + count * sizeof(attempt));
    *courier = (opal_courier){.door = *to,
                              .ended = ended,
                              .context = context,
                              .herald = opal_watch_new(-1, announce, courier),
                              .worst = OPAL_COURIER_UNREACHABLE,
                              .detail = "it listens on no network",
                              .attempt_count = count};
    knock.nonce = opal_random();
    knock.from = *opal_contact_self();
    for (int i = 0; i < count; i++) {
        opal_door_ip(to, i, &knock.dialled);
        knock.signature = opal_knock_signature(&knock, to);
        courier->attempts[i] = (attempt){.courier = courier, .knock = knock};
        begin(&courier->attempts[i]);
    }
    if (!is_under_way(courier))
        opal_watch_set(courier->herald, 0, 1);
    return courier;
}

opal_courier *opal_courier_send(const opal_door *to, uint64_t key, const void *data, size_t bytes,
                                opal_courier_fn *ended, void *context)
{
    opal_courier *courier = start(to, (opal_knock){.key = key, .bytes = bytes}, ended, context);
    courier->bytes = bytes + 1;
    courier->letter = memcpy(opal_alloc(1, courier->bytes), data, bytes);
    return courier;
}

opal_courier *opal_courier_tether(const opal_door *to, uint64_t subject, opal_courier_fn *ended,
                                  void *context)
{
    return start(to, (opal_knock){.key = subject, .bytes = OPAL_DOOR_TETHER}, ended, context);
}

opal_courier_end opal_courier_state(const opal_courier *courier)
{
    return courier->state;
}

const char *opal_courier_detail(const opal_courier *courier)
{
    return courier->detail;
}

opal_courier_end opal_courier_wait(const opal_courier *courier)
{
    opal_waiter waiter = {0};
    while (courier->state == OPAL_COURIER_UNDER_WAY)
        opal_wait(&waiter);
    return courier->state;
}

void opal_courier_free(opal_courier *courier)
{
    if (!courier)
        return;
    stop_all_but(courier, NULL);
    opal_watch_free(courier->herald);
    free(courier->letter);
    free(courier);
}

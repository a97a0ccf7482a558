/* Tries a listener's addresses, each a moment after the last, until one proves to be it. */
#include "opal/oob/dialer.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/oob/network.h"

enum {
    STAGGER = 100000, /* us; the shortest that RFC 8305 recommends */
    /* For an address that hangs up. A listener does if the request is late, and when thousands dial
     * it at once, a moment is late. */
    MAX_TRIES = 16,
};

typedef struct attempt {
    opal_dialer *dialer;
    opal_request request;
    struct bufferevent *stream; /* NULL while it is not under way */
    int tries;
    bool sent, was_connected;
    const char *trouble; /* the latest */
} attempt;

struct opal_dialer {
    opal_dial dial;
    opal_dialer_fn *ended;
    void *context;
    struct event *stagger;
    opal_connection_end worst;
    int attempt_count;
    attempt attempts[sizeof(opal_listener_address) / sizeof(in_addr_t)];
};

static void stop(attempt *current)
{
    if (current->stream)
        close(opal_stream_release(current->stream));
    current->stream = NULL;
}

void opal_dialer_cancel(opal_dialer *dialer)
{
    if (!dialer)
        return;
    for (int i = 0; i < dialer->attempt_count; i++)
        stop(&dialer->attempts[i]);
    event_free(dialer->stagger);
    free(dialer);
}

static void finish(opal_dialer *dialer, opal_dial_result result)
{
    size_t length = 0;
    for (int i = 0; i < dialer->attempt_count && length < sizeof result.detail; i++) {
        const attempt *each = &dialer->attempts[i];
        if (each->trouble)
            length += snprintf(result.detail + length, sizeof result.detail - length, "%s%s: %s",
                               length ? "; " : "",
                               opal_ip_describe(each->request.dialled, dialer->dial.to.port).text,
                               each->trouble);
    }
    opal_dialer_fn *ended = dialer->ended;
    void *context = dialer->context;
    opal_dialer_cancel(dialer);
    ended(context, &result);
}

/* Ends an attempt for good, or until its next try, and has the event loop begin another. */
static void give_up(attempt *current, opal_connection_end end, const char *trouble, bool retry)
{
    stop(current);
    current->trouble = trouble;
    /* With tcp_port_range, a process of this host may well have the same port. */
    if (opal_ip_proximity(current->request.dialled) == OPAL_ALSO_OURS)
        end = OPAL_MIN(end, OPAL_CONNECTION_REFUSED);
    if (!retry || current->tries == MAX_TRIES) {
        current->tries = MAX_TRIES;
        current->dialer->worst = OPAL_MAX(current->dialer->worst, end);
    }
    event_active(current->dialer->stagger, EV_TIMEOUT, 0);
}

/* It may have connected and fallen silent while we were computing. */
static bool has_round_trip(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_rtt > 0;
}

static void fail(attempt *current, int error)
{
    bool hung_up = error == ECONNRESET || error == EPIPE, refused = error == ECONNREFUSED;
    current->was_connected |=
        hung_up || (!refused && has_round_trip(bufferevent_getfd(current->stream)));
    if (hung_up)
        give_up(current, OPAL_CONNECTION_BROKEN, "something else listens there, and hung up", true);
    else if (current->was_connected)
        give_up(current, refused ? OPAL_CONNECTION_BROKEN : OPAL_CONNECTION_SILENT, strerror(error),
                false);
    else
        give_up(current, refused ? OPAL_CONNECTION_REFUSED : OPAL_CONNECTION_UNREACHABLE,
                error == ETIMEDOUT ? "no answer within the time-out" : strerror(error), false);
}

/* A new socket takes the whole request, or nothing while it is connecting. A bufferevent's own
 * write could raise SIGPIPE. Returns 0 or an errno value. */
static int send_request(attempt *current)
{
    int fd = bufferevent_getfd(current->stream);
    if (!current->sent && send(fd, &current->request, sizeof current->request, MSG_NOSIGNAL) < 0)
        return errno == EAGAIN ? 0 : errno;
    current->sent = true;
    opal_socket_limit_unacknowledged(fd, opal_network_timeout);
    return 0;
}

static void on_answer(struct bufferevent *stream, void *context)
{
    attempt *current = context;
    opal_dialer *dialer = current->dialer;
    const opal_listener_address *to = &dialer->dial.to;
    uint64_t answer;
    bufferevent_read(stream, &answer, sizeof answer);
    if (answer == opal_answer(&current->request, to->secret)) {
        opal_dial_result result = {.end = OPAL_CONNECTION_DONE, .fd = opal_stream_release(stream)};
        strcpy(result.detail, opal_ip_describe(current->request.dialled, to->port).text);
        opal_socket_limit_unacknowledged(result.fd, 0);
        current->stream = NULL;
        for (int i = 0; i < dialer->attempt_count; i++)
            dialer->attempts[i].trouble = NULL;
        finish(dialer, result);
    } else if (answer == opal_answer(NULL, to->secret)) {
        current->trouble = "it has closed";
        finish(dialer, (opal_dial_result){.end = OPAL_CONNECTION_REFUSED, .fd = -1});
    } else {
        give_up(current, OPAL_CONNECTION_REFUSED, "something else listens there", false);
    }
}

static void on_event(struct bufferevent *stream, short what, void *context)
{
    if (!(what & BEV_EVENT_CONNECTED)) {
        fail(context, what & BEV_EVENT_EOF ? ECONNRESET : errno);
        return;
    }
    send_request(context); /* if that fails, a refusal may still wait to be read */
    bufferevent_enable(stream, EV_READ);
}

/* The kernel times the connecting: libevent would report a time-out that passed while we were
 * computing, even if the socket had connected. */
static void begin(attempt *current)
{
    const opal_dial *dial = &current->dialer->dial;
    opal_sockaddr where;
    socklen_t length = opal_ip_to_sockaddr(current->request.dialled, dial->to.port, &where);
    current->tries++;
    current->sent = false;
    int fd = opal_socket(where.any.sa_family, SOCK_STREAM);
    if (fd < 0) {
        give_up(current, OPAL_CONNECTION_UNREACHABLE,
                errno == EMFILE ? "too many open files; see \"ulimit -Hn\"" : strerror(errno),
                false);
        return;
    }
    opal_socket_configure(fd, current->request.dialled);
    opal_socket_limit_unacknowledged(fd, dial->timeout ? dial->timeout : opal_network_timeout);
    current->stream =
        opal_stream_new(event_get_base(current->dialer->stagger), fd, sizeof(uint64_t));
    bufferevent_setcb(current->stream, on_answer, NULL, on_event, current);
    bool started = connect(fd, &where.any, length) == 0 || errno == EINPROGRESS || errno == EINTR;
    int error = started ? send_request(current) : errno;
    if (error)
        fail(current, error);
    else if (current->sent) /* libevent's check would see the reset after a refusal first */
        bufferevent_enable(current->stream, EV_READ);
    else
        bufferevent_socket_connect(current->stream, NULL, 0);
}

/* Begins the attempt that has been tried least. Returns false if none is left or under way. */
static bool advance(opal_dialer *dialer)
{
    attempt *next = NULL;
    bool under_way = false;
    for (int i = 0; i < dialer->attempt_count; i++) {
        attempt *each = &dialer->attempts[i];
        if (each->stream)
            under_way = true;
        else if (each->tries < (next ? next->tries : MAX_TRIES))
            next = each;
    }
    if (next) {
        evtimer_add(dialer->stagger, &(struct timeval){.tv_usec = STAGGER});
        begin(next);
    }
    return next || under_way;
}

static void on_stagger(evutil_socket_t fd, short what, void *context)
{
    opal_dialer *dialer = context;
    if (!advance(dialer))
        finish(dialer, (opal_dial_result){
                           .end = dialer->worst, .fd = -1, .detail = "it listens on no network"});
}

opal_dialer *opal_dialer_start(struct event_base *base, const opal_dial *dial,
                               opal_dialer_fn *ended, void *context)
{
    opal_dialer *dialer = opal_alloc(1, sizeof *dialer);
    *dialer = (opal_dialer){.dial = *dial,
                            .ended = ended,
                            .context = context,
                            .stagger = evtimer_new(base, on_stagger, dialer),
                            .worst = OPAL_CONNECTION_UNREACHABLE};
    opal_request request = dial->request;
    request.nonce = opal_random();
    for (opal_proximity wanted = 0; wanted < OPAL_PROXIMITIES; wanted++) {
        for (int i = 0; opal_listener_ip(&dial->to, i, &request.dialled); i++) {
            if (!(opal_ip_scope(request.dialled) & dial->scope) ||
                opal_ip_proximity(request.dialled) != wanted)
                continue;
            request.signature = opal_request_signature(&request, dial->to.secret);
            dialer->attempts[dialer->attempt_count++] =
                (attempt){.dialer = dialer, .request = request};
        }
    }
    if (!advance(dialer))
        event_active(dialer->stagger, EV_TIMEOUT, 0);
    return dialer;
}

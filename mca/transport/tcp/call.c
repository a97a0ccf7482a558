/* Connects to a peer: tries its endpoints, each a moment after the last, until one welcomes us.
 *
 * Nothing but the hello is sent before the welcome has proved who listens. A peer that is stopped
 * answers late, and cannot be told from another program that stays silent. So an attempt that has
 * connected has no timeout. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/transport/tcp/tcp.h"
#include "opal/util/message.h"

enum {
    STAGGER = 250 * TCP_MILLISECOND,
    MOST_TRIES = 3, /* for an endpoint that hangs up, as a peer does if our hello is late */
};

typedef struct attempt {
    tcp_call *call;
    tcp_greeting hello;
    int tries;
    const char *trouble; /* the latest */
    int fd;
    opal_watch *watch; /* NULL while it is not under way */
    size_t sent;       /* of the hello */
    size_t received;
    tcp_greeting answer;
} attempt;

struct tcp_call {
    tcp_link *link; /* or NULL */
    opal_list in_all;
    tcp_secret secret;
    uint64_t instance;
    tcp_output output;
    opal_watch *stagger;
    uint32_t attempt_count;
    attempt attempts[];
};

static opal_list calls = OPAL_LIST_INIT(calls);

static void stop(attempt *current)
{
    if (!current->watch)
        return;
    opal_watch_free(current->watch);
    current->watch = NULL;
    close(current->fd);
}

static void destroy(tcp_call *call)
{
    for (uint32_t i = 0; i < call->attempt_count; i++)
        stop(&call->attempts[i]);
    if (call->link)
        call->link->call = NULL;
    opal_list_remove(&call->in_all);
    opal_watch_free(call->stagger);
    tcp_output_clear(&call->output);
    free(call);
}

/* Sends what the socket takes. Returns 0 or an errno value. */
static int speak(attempt *current)
{
    size_t left = sizeof current->hello - current->sent;
    ssize_t taken =
        left ? send(current->fd, (char *)&current->hello + current->sent, left, MSG_NOSIGNAL) : 0;
    if (taken < 0 && !tcp_must_wait(taken))
        return errno;
    current->sent += OPAL_MAX(taken, 0);
    bool more = current->sent < sizeof current->hello;
    opal_watch_set(current->watch, OPAL_READABLE | (more ? OPAL_WRITABLE : 0),
                   current->sent ? 0 : tcp_timeout * TCP_SECOND);
    return 0;
}

static void rule_out(attempt *current, const char *trouble)
{
    stop(current);
    current->trouble = trouble;
    current->tries = MOST_TRIES;
}

static void note_error(attempt *current, int error)
{
    stop(current);
    if (error == ECONNRESET || error == EPIPE)
        current->trouble = "something else listens there, and hung up";
    else
        rule_out(current, strerror(error));
}

static void on_event(void *context, int events);

static void begin(attempt *current)
{
    current->tries++;
    current->sent = current->received = 0;
    current->fd = tcp_socket(&current->hello.dialled);
    if (current->fd < 0) {
        rule_out(current, strerror(errno));
        return;
    }
    current->watch = opal_watch_new(current->fd, on_event, current);
    struct sockaddr_storage where;
    socklen_t length = tcp_to_sockaddr(&current->hello.dialled, &where);
    bool started = connect(current->fd, (struct sockaddr *)&where, length) == 0 ||
                   errno == EINPROGRESS || errno == EINTR;
    int error = started ? speak(current) : errno;
    if (error)
        note_error(current, error);
}

static void give_up(tcp_call *call)
{
    tcp_link *link = call->link;
    char reason[sizeof link->trouble] = "";
    size_t length = 0;
    for (uint32_t i = 0; i < call->attempt_count && length < sizeof reason; i++)
        length += snprintf(reason + length, sizeof reason - length, "%s%s: %s", i ? "; " : "",
                           tcp_describe(&call->attempts[i].hello.dialled).text,
                           call->attempts[i].trouble);
    destroy(call);
    if (link)
        tcp_link_lose(link, reason);
}

/* The attempt to begin next, or NULL. */
static attempt *least_tried(tcp_call *call)
{
    attempt *best = NULL;
    for (attempt *current = call->attempts; current < call->attempts + call->attempt_count;
         current++)
        if (!current->watch && current->tries < (best ? best->tries : MOST_TRIES))
            best = current;
    return best;
}

/* Begins one more attempt. If none is left and none is under way, fails the call and frees it. */
static void move_on(tcp_call *call)
{
    for (attempt *next; (next = least_tried(call));) {
        begin(next);
        if (next->watch)
            break;
    }
    opal_watch_set(call->stagger, 0, least_tried(call) ? STAGGER : 0);
    for (uint32_t i = 0; i < call->attempt_count; i++)
        if (call->attempts[i].watch)
            return;
    give_up(call);
}

static void on_stagger(void *call, int events)
{
    move_on(call);
}

static void succeed(attempt *current)
{
    tcp_call *call = current->call;
    tcp_link *link = call->link;
    opal_watch_free(current->watch);
    current->watch = NULL;
    tcp_connection *connection =
        tcp_connection_new(link, current->fd, tcp_is_loopback(&current->hello.dialled));
    connection->ours = true;
    connection->call = current->hello.call;
    connection->instance = call->instance;
    connection->crossed = current->answer.crossed;
    connection->output = call->output;
    call->output = (tcp_output){0};
    opal_verbose(OPAL_TRANSPORT, 20, "is connected to %s.",
                 tcp_describe(&current->hello.dialled).text);
    destroy(call);
    tcp_connection_flush(connection);
    if (link)
        tcp_link_welcomed(link, connection);
    else
        tcp_connection_leave(connection);
}

/* Reads the answer and no further. Returns 0 or an errno value. */
static int hear(attempt *current)
{
    ssize_t got = recv(current->fd, (char *)&current->answer + current->received,
                       sizeof current->answer - current->received, 0);
    if (got > 0)
        current->received += got;
    else if (!tcp_must_wait(got))
        return got ? errno : ECONNRESET;
    return 0;
}

static void on_event(void *context, int events)
{
    attempt *current = context;
    tcp_call *call = current->call;
    int error = hear(current);
    if (current->received == sizeof current->answer) {
        if (current->sent == sizeof current->hello &&
            tcp_is_welcome(&current->answer, &current->hello, &call->secret)) {
            succeed(current);
            return;
        }
        rule_out(current, "something else listens there");
    } else if (error || (error = speak(current))) {
        note_error(current, error);
    } else if (events == OPAL_TIMEOUT && current->sent == 0) {
        rule_out(current, "no answer within transport_tcp_timeout");
    }
    if (!current->watch)
        move_on(call);
}

void tcp_call_start(tcp_link *link)
{
    static uint64_t last_number;
    const tcp_address *address = &link->address;
    tcp_call *call = opal_alloc(1, sizeof *call + address->endpoint_count * sizeof(attempt));
    call->link = link;
    call->secret = address->secret;
    call->instance = address->instance;
    call->stagger = opal_watch_new(-1, on_stagger, call);
    call->attempt_count = address->endpoint_count;

    /* The clock keeps the numbers growing when the plugin is loaded again. */
    uint64_t now = opal_now();
    last_number = OPAL_MAX(last_number + 1, now);
    for (uint32_t i = 0; i < call->attempt_count; i++) {
        call->attempts[i] = (attempt){.call = call,
                                      .hello = {.dialled = address->endpoints[i],
                                                .caller = opal_self->name,
                                                .listener = link->peer->name,
                                                .instance = tcp_self.instance,
                                                .call = last_number}};
        tcp_greeting_sign(&call->attempts[i].hello, TCP_HELLO, &call->secret);
    }
    opal_list_append(&calls, &call->in_all);
    link->call = call;
    move_on(call);
}

tcp_output *tcp_call_output(tcp_call *call)
{
    return &call->output;
}

void tcp_call_detach(tcp_call *call, bool deliver)
{
    call->link->call = NULL;
    call->link = NULL;
    if (!deliver)
        destroy(call);
}

bool tcp_calls_idle(void)
{
    return opal_list_empty(&calls);
}

void tcp_calls_close(void)
{
    OPAL_LIST_EACH (call, &calls, tcp_call, in_all)
        destroy(call);
}

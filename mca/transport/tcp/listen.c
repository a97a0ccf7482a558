/* Accepts connections from anybody, and passes on those whose hello is signed with our secret. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/transport/tcp/tcp.h"
#include "opal/oob/network.h"
#include "opal/util/message.h"

enum { ACCEPTS_PER_TURN = 64, BACKLOG = 65535 };

typedef struct listener {
    int fd;
    tcp_endpoint endpoint;
    opal_watch *watch;
} listener;

/* A connection that is not yet authenticated. */
typedef struct stranger {
    opal_list in_all; /* oldest first */
    int fd;
    const tcp_endpoint *at;
    opal_watch *watch;
    int64_t deadline;
    size_t received;
    tcp_greeting hello;
} stranger;

static listener listeners[TCP_MOST_ENDPOINTS];
static int listener_count;
static opal_list strangers = OPAL_LIST_INIT(strangers);
static int stranger_count;

/* Returns the socket. */
static int release(stranger *caller)
{
    int fd = caller->fd;
    opal_list_remove(&caller->in_all);
    stranger_count--;
    opal_watch_free(caller->watch);
    free(caller);
    return fd;
}

static void hear(void *context, int events)
{
    stranger *caller = context;
    ssize_t got = recv(caller->fd, (char *)&caller->hello + caller->received,
                       sizeof caller->hello - caller->received, 0);
    bool alive = got > 0 || tcp_must_wait(got);
    caller->received += OPAL_MAX(got, 0);
    int64_t time_left = caller->deadline - opal_now();
    if (caller->received < sizeof caller->hello && alive && time_left > 0) {
        opal_watch_set(caller->watch, OPAL_READABLE, time_left);
    } else if (caller->received == sizeof caller->hello &&
               tcp_is_hello(&caller->hello, opal_self->name, caller->at, &tcp_self.secret)) {
        stranger proved = *caller;
        tcp_link_hello(&proved.hello, release(caller), tcp_is_loopback(proved.at));
    } else {
        opal_verbose(OPAL_TRANSPORT, 20, "drops a TCP connection that did not prove itself.");
        close(release(caller));
    }
}

/* Reads once more from the oldest unauthenticated connection, and drops it unless that completes a
 * valid hello. */
static void evict(void)
{
    stranger *oldest = OPAL_CONTAINER(strangers.next, stranger, in_all);
    oldest->deadline = 0;
    hear(oldest, OPAL_TIMEOUT);
}

void tcp_screen(int fd, const tcp_endpoint *at)
{
    stranger *caller = opal_alloc(1, sizeof *caller);
    caller->fd = fd;
    caller->at = at;
    caller->deadline = opal_now() + tcp_timeout * TCP_SECOND;
    caller->watch = opal_watch_new(fd, hear, caller);
    opal_list_append(&strangers, &caller->in_all);
    stranger_count++;
    hear(caller, OPAL_READABLE);
}

static void accept_callers(void *context, int events)
{
    const listener *at = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(at->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        bool exhausted = fd < 0 && (errno == EMFILE || errno == ENFILE);
        /* With no descriptor to spare, accept4 fails whether or not anybody is calling. */
        if (exhausted && i == 0 && stranger_count == 0)
            opal_fatal("cannot accept a TCP connection: %s.\n"
                       "Each peer takes a descriptor. Raise the limit with \"ulimit -n\".",
                       strerror(errno));
        if ((exhausted && stranger_count > 0) ||
            (fd >= 0 && stranger_count >= opal_most_strangers()))
            evict();
        if (fd < 0)
            return;
        tcp_screen(fd, &at->endpoint);
    }
}

/* Returns a listening socket and stores its port, or returns -1 and stores the reason. */
static int listen_at(tcp_endpoint *endpoint, opal_verdict *verdict)
{
    struct sockaddr_storage storage;
    struct sockaddr *where = (struct sockaddr *)&storage;
    socklen_t length = tcp_to_sockaddr(endpoint, &storage);
    tcp_endpoint bound;
    int fd = tcp_socket(endpoint);
    if (fd >= 0 && bind(fd, where, length) == 0 && listen(fd, BACKLOG) == 0 &&
        getsockname(fd, where, &length) == 0 && tcp_from_sockaddr(where, &bound)) {
        endpoint->port = bound.port;
        return fd;
    }
    const char *reason = strerror(errno);
    *verdict = opal_unavailable("cannot listen at %s: %s", tcp_describe(endpoint).text, reason);
    if (fd >= 0)
        close(fd);
    return -1;
}

opal_verdict tcp_listen_probe(const tcp_address *address)
{
    opal_verdict verdict = opal_available();
    for (uint32_t i = 0; i < address->endpoint_count; i++) {
        tcp_endpoint endpoint = address->endpoints[i];
        int fd = listen_at(&endpoint, &verdict);
        if (fd >= 0) {
            close(fd);
            return opal_available();
        }
    }
    return verdict;
}

opal_verdict tcp_listen(tcp_address *address)
{
    opal_verdict verdict = opal_available();
    bool has_loopback = false; /* one is enough */
    for (uint32_t i = listener_count; i < address->endpoint_count; i++) {
        tcp_endpoint endpoint = address->endpoints[i];
        bool on_host = tcp_is_loopback(&endpoint);
        int fd = on_host && has_loopback ? -1 : listen_at(&endpoint, &verdict);
        if (fd < 0)
            continue;
        has_loopback |= on_host;
        address->endpoints[listener_count] = endpoint;
        listener *added = &listeners[listener_count++];
        *added = (listener){
            .fd = fd, .endpoint = endpoint, .watch = opal_watch_new(fd, accept_callers, added)};
        opal_watch_set(added->watch, OPAL_READABLE, 0);
        opal_verbose(OPAL_TRANSPORT, 10, "listens at %s.", tcp_describe(&endpoint).text);
    }
    address->endpoint_count = listener_count;
    return listener_count ? opal_available() : verdict;
}

void tcp_listen_close(void)
{
    OPAL_LIST_EACH (caller, &strangers, stranger, in_all)
        close(release(caller));
    while (listener_count > 0) {
        const listener *last = &listeners[--listener_count];
        opal_watch_free(last->watch);
        shutdown(last->fd, SHUT_RDWR); /* a forked child may hold it too */
        close(last->fd);
    }
}

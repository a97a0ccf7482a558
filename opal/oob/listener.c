/* Accepts connections from anybody, and passes on those whose request is signed with our secret. */
#include "opal/oob/listener.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "opal/oob/local.h"
#include "opal/oob/network.h"
#include "opal/util/resources.h"

enum { IPV4_BYTES = 4, IPV6_BYTES = 16, BACKLOG = 65535, PORT_ATTEMPTS = 8, MAX_PENDING = 128 };

struct opal_listener {
    struct event_base *base;
    opal_incoming_fn *accepted;
    void *context;
    int scope;
    opal_listener_address address;
    struct evconnlistener **sockets;
    int socket_count;
    opal_list pending; /* oldest first */
    int pending_count;
};

/* A connection that is not yet authenticated. */
typedef struct pending {
    opal_list link;
    opal_listener *listener;
    struct bufferevent *stream;
    struct event *deadline; /* a bufferevent's own time-out would start again with each byte */
} pending;

static const char *port_range;

static const opal_param params[] = {
    {"tcp_port_range", OPAL_PARAM_TEXT, &port_range, "", .level = 2,
     .help =
         "The TCP ports to listen on, as FIRST-LAST. Each rank of a host takes one, and so does "
         "mpirun. If it is empty, the kernel chooses"},
    {0}};
OPAL_CORE_PARAMS(params)

/* Addresses */

static size_t ip_offset(const opal_listener_address *address, int index)
{
    int ipv4 = OPAL_MIN(index, address->ipv4_count);
    return (size_t)ipv4 * IPV4_BYTES + (size_t)(index - ipv4) * IPV6_BYTES;
}

bool opal_listener_ip(const opal_listener_address *address, int index, struct in6_addr *ip)
{
    if (index >= address->ipv4_count + address->ipv6_count ||
        ip_offset(address, index + 1) > sizeof address->ips)
        return false;
    if (index < address->ipv4_count)
        *ip = opal_ip_mapped(address->ips + ip_offset(address, index));
    else
        memcpy(ip, address->ips + ip_offset(address, index), sizeof *ip);
    return true;
}

/* Leaves it out if there is no room. */
static void add_ip(opal_listener_address *address, struct in6_addr ip)
{
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&ip);
    size_t bytes = ipv4 ? IPV4_BYTES : IPV6_BYTES;
    size_t end = ip_offset(address, address->ipv4_count + address->ipv6_count);
    size_t at = ipv4 ? ip_offset(address, address->ipv4_count) : end;
    if (end + bytes > sizeof address->ips)
        return;
    memmove(address->ips + at + bytes, address->ips + at, end - at);
    memcpy(address->ips + at, ip.s6_addr + IPV6_BYTES - bytes, bytes);
    address->ipv4_count += ipv4;
    address->ipv6_count += !ipv4;
}

/* The handshake */

uint64_t opal_request_signature(const opal_request *request, const uint64_t secret[2])
{
    return opal_sign(secret, request, offsetof(opal_request, signature));
}

uint64_t opal_answer(const opal_request *request, const uint64_t secret[2])
{
    return request ? opal_sign(secret, &request->signature, sizeof request->signature)
                   : opal_sign(secret, NULL, 0);
}

/* A new socket has room for an answer. If it is broken, a read will report that. */
static void answer(int fd, const opal_request *request, const uint64_t secret[2])
{
    send(fd, &(uint64_t){opal_answer(request, secret)}, sizeof(uint64_t), MSG_NOSIGNAL);
}

void opal_incoming_welcome(const opal_incoming *incoming)
{
    answer(incoming->fd, &incoming->request, incoming->secret);
}

static void refuse(int fd, const uint64_t secret[2])
{
    answer(fd, NULL, secret);
    close(fd);
}

void opal_incoming_refuse(const opal_incoming *incoming)
{
    refuse(incoming->fd, incoming->secret);
}

static bool is_genuine(const opal_incoming *incoming)
{
    struct sockaddr_in6 here = {0};
    getsockname(incoming->fd, (struct sockaddr *)&here, &(socklen_t){sizeof here});
    struct in6_addr ip = opal_ip_of((struct sockaddr *)&here);
    const opal_request *request = &incoming->request;
    return request->signature == opal_request_signature(request, incoming->secret) &&
           IN6_ARE_ADDR_EQUAL(&ip, &request->dialled);
}

/* Returns the socket. */
static int release(pending *connection)
{
    int fd = opal_stream_release(connection->stream);
    opal_list_remove(&connection->link);
    connection->listener->pending_count--;
    event_free(connection->deadline);
    free(connection);
    return fd;
}

/* Hands the connection over or drops it. The event loop may not yet have seen a request that is in
 * the socket, so this reads once more. A genuine dialer that is dropped connects again. */
static void decide(pending *connection)
{
    const opal_listener *listener = connection->listener;
    opal_incoming incoming = {.secret = {listener->address.secret[0], listener->address.secret[1]}};
    char *request = (char *)&incoming.request;
    size_t got = bufferevent_read(connection->stream, request, sizeof(opal_request));
    ssize_t missing = (ssize_t)(sizeof(opal_request) - got);
    incoming.fd = release(connection);
    bool whole = !missing || recv(incoming.fd, request + got, missing, 0) == missing;
    if (whole && is_genuine(&incoming)) {
        opal_socket_configure(incoming.fd, incoming.request.dialled);
        listener->accepted(listener->context, &incoming);
    } else {
        close(incoming.fd);
    }
}

static void on_request(struct bufferevent *stream, void *connection)
{
    decide(connection);
}

static void on_hang_up(struct bufferevent *stream, short what, void *connection)
{
    close(release(connection));
}

static void on_deadline(evutil_socket_t fd, short what, void *connection)
{
    decide(connection);
}

static void evict_oldest(opal_listener *listener)
{
    decide(OPAL_CONTAINER(listener->pending.next, pending, link));
}

/* Unauthenticated connections leave nearly all descriptors to the program and its peers. */
static int pending_limit(void)
{
    struct rlimit limit = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)OPAL_MIN(limit.rlim_cur / 8 + 1, MAX_PENDING);
}

static void on_accept(struct evconnlistener *socket, evutil_socket_t fd, struct sockaddr *from,
                      int length, void *context)
{
    opal_listener *listener = context;
    opal_descriptors_make_room(fd);
    if (listener->pending_count >= pending_limit())
        evict_oldest(listener);
    pending *connection = opal_alloc(1, sizeof *connection);
    *connection = (pending){.listener = listener,
                            .stream = opal_stream_new(listener->base, fd, sizeof(opal_request)),
                            .deadline = evtimer_new(listener->base, on_deadline, connection)};
    opal_list_append(&listener->pending, &connection->link);
    listener->pending_count++;
    bufferevent_setcb(connection->stream, on_request, NULL, on_hang_up, connection);
    bufferevent_enable(connection->stream, EV_READ);
    evtimer_add(connection->deadline, &(struct timeval){.tv_sec = opal_handshake_timeout});
}

/* With no descriptor to spare, accept() fails whether or not anybody is connecting. */
static void on_accept_error(struct evconnlistener *socket, void *context)
{
    opal_listener *listener = context;
    struct pollfd queue = {.fd = evconnlistener_get_fd(socket), .events = POLLIN};
    if ((errno != EMFILE && errno != ENFILE) || opal_descriptors_make_room(-1) ||
        poll(&queue, 1, 0) <= 0)
        return;
    if (listener->pending_count == 0)
        opal_oob_out_of_descriptors();
    evict_oldest(listener);
}

/* Listening sockets */

/* Takes any port if that is 0, and stores it. Returns 0 or an errno value. */
static int listen_at(opal_listener *listener, struct in6_addr ip, uint16_t *port)
{
    opal_sockaddr where;
    socklen_t length = opal_ip_to_sockaddr(ip, *port, &where);
    int fd = opal_socket(where.any.sa_family, SOCK_STREAM);
    if (fd < 0)
        return errno;
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){false}, sizeof(int));
    setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){true}, sizeof(int)); /* may be tentative */
    /* Otherwise the connections of a job that has ended would hold its ports for a minute. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){*port_range != '\0'}, sizeof(int));
    struct evconnlistener *socket = NULL;
    if (bind(fd, &where.any, length) == 0 && getsockname(fd, &where.any, &length) == 0)
        socket = evconnlistener_new(listener->base, on_accept, listener,
                                    LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, BACKLOG, fd);
    if (!socket) {
        int error = errno;
        close(fd);
        return error;
    }
    evconnlistener_set_error_cb(socket, on_accept_error);
    listener->sockets = opal_resize(listener->sockets, listener->socket_count + 1, sizeof(void *));
    listener->sockets[listener->socket_count++] = socket;
    *port = ntohs(where.v6.sin6_port);
    return 0;
}

static void keep_sockets(opal_listener *listener, int count)
{
    while (listener->socket_count > count)
        evconnlistener_free(listener->sockets[--listener->socket_count]);
}

/* At all of the address's IPs in this scope, or at none. Returns 0 or an errno value. */
static int listen_at_each(opal_listener *listener, opal_listener_address *address, int scope)
{
    int before = listener->socket_count, error = 0;
    struct in6_addr ip;
    for (int i = 0; !error && opal_listener_ip(address, i, &ip); i++)
        if (opal_ip_scope(ip) & scope)
            error = listen_at(listener, ip, &address->port);
    if (error)
        keep_sockets(listener, before);
    return error;
}

/* Reads FIRST-LAST, or one port. */
static bool parse_range(int *first, int *last)
{
    int end = 0;
    int fields = sscanf(port_range, "%6d %n- %6d %n", first, &end, last, &end);
    if (fields == 1)
        *last = *first;
    return fields > 0 && !port_range[end] && *first > 0 && *first <= *last && *last <= UINT16_MAX;
}

/* The search in a range starts anywhere, so that the ranks of a host seldom try the same port, and
 * goes round twice, as two that do may both fail. With no range, the port that the kernel gives the
 * first IP may be in use at another. */
static opal_verdict listen_at_new_port(opal_listener *listener, opal_listener_address *address,
                                       bool wildcard)
{
    int first = 0, last = 0;
    if (*port_range && !parse_range(&first, &last))
        return opal_unavailable(
            "cannot listen on a TCP port: tcp_port_range is \"%.80s\", which is "
            "not a range of ports such as 50000-50999",
            port_range);
    struct in6_addr any = address->ipv6_count ? in6addr_any : opal_ip_mapped(&(in_addr_t){0});
    int count = last - first + 1, start = (int)(opal_random() % count), error = EADDRINUSE;
    for (int i = 0;
         i < OPAL_MAX(2 * count, PORT_ATTEMPTS) && (error == EADDRINUSE || error == EACCES); i++) {
        address->port = first + (start + i) % count;
        error = wildcard ? listen_at(listener, any, &address->port)
                         : listen_at_each(listener, address, ~0);
    }
    if (error == EADDRINUSE && first)
        return opal_unavailable(
            "cannot listen on a TCP port: all of tcp_port_range, %d-%d, is in use "
            "on this host.\nEach rank takes one port, and so does mpirun. Widen "
            "the range",
            first, last);
    if (error)
        return opal_unavailable("cannot listen on a TCP port%s: %s",
                                first ? " of tcp_port_range" : "", strerror(error));
    return opal_available();
}

opal_verdict opal_listener_listen(opal_listener *listener, int scope)
{
    if (!(scope & ~listener->scope))
        return opal_available();
    opal_interfaces interfaces;
    opal_verdict verdict = opal_interfaces_read(&interfaces);
    if (!verdict.ok)
        return verdict;
    bool wildcard = scope & OPAL_SCOPE_NETWORK && interfaces.count > 0 && !interfaces.narrowed;
    scope |= listener->scope | (wildcard ? OPAL_SCOPE_LOOPBACK : 0);

    opal_listener_address address = listener->address;
    address.ipv4_count = address.ipv6_count = 0;
    if (scope & OPAL_SCOPE_LOOPBACK)
        add_ip(&address, interfaces.loopback);
    for (int i = 0; scope & OPAL_SCOPE_NETWORK && i < interfaces.count; i++)
        add_ip(&address, interfaces.subnets[i].ip);

    if (!address.port || listen_at_each(listener, &address, scope & ~listener->scope) != 0)
        verdict = listen_at_new_port(listener, &address, wildcard);
    if (verdict.ok) {
        listener->address = address;
        listener->scope = scope;
    }
    return verdict;
}

opal_listener *opal_listener_new(struct event_base *base, opal_incoming_fn *accepted, void *context)
{
    opal_listener *listener = opal_alloc(1, sizeof *listener);
    *listener = (opal_listener){.base = base,
                                .accepted = accepted,
                                .context = context,
                                .address.secret = {opal_random(), opal_random()}};
    opal_list_init(&listener->pending);
    return listener;
}

opal_listener_address opal_listener_get_address(const opal_listener *listener)
{
    return listener->address;
}

void opal_listener_close_in_child(const opal_listener *listener)
{
    for (int i = 0; i < listener->socket_count; i++)
        close(evconnlistener_get_fd(listener->sockets[i]));
}

/* Those in the kernel's queue are refused too, so that none takes an orderly end for a death. */
void opal_listener_free(opal_listener *listener)
{
    if (!listener)
        return;
    OPAL_LIST_EACH (connection, &listener->pending, pending, link)
        refuse(release(connection), listener->address.secret);
    for (int i = 0; i < listener->socket_count; i++) {
        int queue = evconnlistener_get_fd(listener->sockets[i]);
        for (int fd; (fd = accept4(queue, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
            refuse(fd, listener->address.secret);
    }
    keep_sockets(listener, 0);
    free(listener->sockets);
    free(listener);
}

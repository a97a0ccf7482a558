/* Accepts out-of-band messages and heartbeat connections from other hosts. */
#include "opal/oob/listener.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "opal/oob/network.h"
#include "opal/param/setting.h"
#include "opal/progress/event.h"
#include "opal/util/map.h"
#include "opal/util/message.h"
#include "opal/util/process.h"

enum { ACCEPTS_PER_TURN = 64, BACKLOG = 65535, SECOND = 1000000000 };
enum { IPV4_BYTES = 4, IPV6_BYTES = 16, PORT_ATTEMPTS = 8 };

typedef struct incoming {
    opal_list link; /* in `strangers` until its handshake is checked, and then in `guests` */
    int fd;
    opal_watch *watch;
    int64_t deadline; /* for the handshake; 0 once that is accepted */
    size_t received;
    opal_handshake handshake;
    opal_oob_message *message;
} incoming;

typedef struct listening_socket {
    int fd;
    opal_watch *watch;
} listening_socket;

static opal_listener self;
static listening_socket sockets[sizeof self.ips / IPV4_BYTES];
static int socket_count;
static opal_map subjects; /* the values mean nothing */
static opal_list strangers = OPAL_LIST_INIT(strangers), guests = OPAL_LIST_INIT(guests);
static int stranger_count;

/* Addresses and signatures */

static size_t ip_offset(const opal_listener *listener, int index)
{
    int ipv4 = OPAL_MIN(index, listener->ipv4_count);
    return (size_t)ipv4 * IPV4_BYTES + (size_t)(index - ipv4) * IPV6_BYTES;
}

bool opal_listener_ip(const opal_listener *listener, int index, struct in6_addr *ip)
{
    if (index >= listener->ipv4_count + listener->ipv6_count ||
        ip_offset(listener, index + 1) > sizeof listener->ips)
        return false;
    if (index < listener->ipv4_count)
        *ip = opal_ip_mapped(listener->ips + ip_offset(listener, index));
    else
        memcpy(ip, listener->ips + ip_offset(listener, index), sizeof *ip);
    return true;
}

uint64_t opal_handshake_signature(const opal_handshake *handshake, const opal_listener *listener)
{
    return opal_sign(listener->secret, handshake, offsetof(opal_handshake, signature));
}

uint64_t opal_handshake_welcome(const opal_handshake *handshake, const opal_listener *listener)
{
    return opal_sign(listener->secret, &handshake->signature, sizeof handshake->signature);
}

/* A rank keeps to the interfaces that it was given for TCP. mpirun's host may have none of them. */
static const char *interface_list(const char *name)
{
    const opal_setting *setting = opal_process.rank >= 0 ? opal_setting_find(name) : NULL;
    return setting ? setting->value : "";
}

/* Returns whether the user's lists left any out. */
static bool add_ips(opal_listener *listener, const struct ifaddrs *interfaces, int family)
{
    const char *include = interface_list("transport_tcp_if_include");
    const char *exclude = interface_list("transport_tcp_if_exclude");
    bool narrowed = false;
    size_t bytes = family == AF_INET ? IPV4_BYTES : IPV6_BYTES;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        size_t end = ip_offset(listener, listener->ipv4_count + listener->ipv6_count);
        if (!at->ifa_addr || at->ifa_addr->sa_family != family ||
            end + bytes > sizeof listener->ips ||
            (at->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP)
            continue;
        struct in6_addr ip = opal_ip_of(at->ifa_addr);
        if (IN6_IS_ADDR_LINKLOCAL(&ip))
            continue;
        if (opal_interfaces_cover(exclude, at) ||
            (*include && !opal_interfaces_cover(include, at))) {
            narrowed = true;
            continue;
        }
        memcpy(listener->ips + end, ip.s6_addr + IPV6_BYTES - bytes, bytes);
        ++*(family == AF_INET ? &listener->ipv4_count : &listener->ipv6_count);
    }
    return narrowed;
}

/* Incoming connections */

static bool is_stranger(const incoming *caller)
{
    return caller->deadline != 0;
}

/* The send buffer always has room for one word. If the socket is broken, a read will report it. */
static void say(int fd, uint64_t word)
{
    send(fd, &word, sizeof word, MSG_NOSIGNAL);
}

static void dismiss(incoming *caller)
{
    stranger_count -= is_stranger(caller);
    opal_list_remove(&caller->link);
    opal_watch_free(caller->watch);
    close(caller->fd);
    free(caller->message);
    free(caller);
}

static void see_off(incoming *caller)
{
    say(caller->fd, OPAL_LISTENER_BYE);
    dismiss(caller);
}

/* Reads up to `end`, where `into` is for the byte at `start`. Returns 0 or an errno value. */
static int hear(incoming *caller, void *into, size_t start, size_t end)
{
    while (caller->received < end) {
        ssize_t got =
            recv(caller->fd, (char *)into + (caller->received - start), end - caller->received, 0);
        if (got <= 0)
            return got ? errno : ECONNRESET;
        caller->received += got;
    }
    return 0;
}

static bool is_genuine(const incoming *caller)
{
    struct sockaddr_in6 here = {0};
    if (getsockname(caller->fd, (struct sockaddr *)&here, &(socklen_t){sizeof here}) != 0)
        return false;
    struct in6_addr ip = opal_ip_of((struct sockaddr *)&here);
    return caller->handshake.signature == opal_handshake_signature(&caller->handshake, &self) &&
           IN6_ARE_ADDR_EQUAL(&ip, &caller->handshake.dialled);
}

static void hear_message(incoming *caller)
{
    const opal_handshake *handshake = &caller->handshake;
    int error = hear(caller, caller->message->data, sizeof *handshake,
                     sizeof *handshake + handshake->bytes + 1);
    if (!error) {
        opal_oob_message *message = caller->message;
        *message = (opal_oob_message){
            .key = handshake->key, .from = handshake->from, .fd = -1, .bytes = handshake->bytes};
        caller->message = NULL;
        see_off(caller);
        opal_oob_post(message);
    } else if (error != EAGAIN) {
        dismiss(caller);
    }
}

static void admit(incoming *caller)
{
    const opal_handshake *handshake = &caller->handshake;
    caller->deadline = 0;
    stranger_count--;
    opal_list_remove(&caller->link);
    opal_list_append(&guests, &caller->link);
    opal_watch_set(caller->watch, OPAL_READABLE, 0);
    say(caller->fd, opal_handshake_welcome(handshake, &self));
    if (handshake->bytes == OPAL_LISTENER_HEARTBEAT) {
        if (!opal_map_get(&subjects, handshake->key))
            see_off(caller);
    } else if (handshake->bytes > OPAL_OOB_MAX_BYTES ||
               !(caller->message = malloc(sizeof *caller->message + handshake->bytes + 1))) {
        dismiss(caller);
    }
}

static void hear_handshake(incoming *caller)
{
    int error = hear(caller, &caller->handshake, 0, sizeof caller->handshake);
    int64_t time_left = caller->deadline - opal_now();
    if (error == EAGAIN && time_left > 0)
        opal_watch_set(caller->watch, OPAL_READABLE, time_left);
    else if (!error && is_genuine(caller))
        admit(caller);
    else
        dismiss(caller);
}

static void on_incoming(void *context, int events)
{
    incoming *caller = context;
    char end;
    if (is_stranger(caller))
        hear_handshake(caller);
    else if (caller->message)
        hear_message(caller);
    else if (recv(caller->fd, &end, 1, 0) >= 0 || errno != EAGAIN)
        dismiss(caller);
}

/* Caps unauthenticated connections at about an eighth of the descriptor limit. */
int opal_most_strangers(void)
{
    struct rlimit limit = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)OPAL_MIN(limit.rlim_cur / 8 + 1, 128);
}

/* Reads once more from the oldest unauthenticated connection, and drops it unless that completes a
 * valid handshake. A genuine peer that is dropped connects again. */
static void evict(void)
{
    incoming *oldest = OPAL_CONTAINER(strangers.next, incoming, link);
    oldest->deadline = 1;
    hear_handshake(oldest);
}

static void accept_incoming(void *context, int events)
{
    const listening_socket *entrance = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(entrance->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        bool exhausted = fd < 0 && (errno == EMFILE || errno == ENFILE);
        if (exhausted && i == 0 && stranger_count == 0)
            opal_oob_out_of_descriptors();
        if (exhausted ? stranger_count > 0 : stranger_count >= opal_most_strangers())
            evict();
        if (fd < 0)
            return;
        incoming *caller = opal_alloc(1, sizeof *caller);
        caller->fd = fd;
        caller->deadline = opal_now() + opal_network_timeout * SECOND;
        caller->watch = opal_watch_new(fd, on_incoming, caller);
        opal_list_append(&strangers, &caller->link);
        stranger_count++;
        hear_handshake(caller);
    }
}

/* Opening and closing */

/* Takes any port if that is 0, and stores it. */
static bool listen_at(struct in6_addr ip, uint16_t *port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in6 v6; /* the ports of both families lie at one offset */
        struct sockaddr_storage storage;
    } address;
    socklen_t length = opal_ip_to_sockaddr(ip, *port, &address.storage);
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return false;
    if (address.any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){false}, sizeof(int));
    setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){true}, sizeof(int)); /* may be tentative */
    opal_socket_keep_alive(fd);
    if (bind(fd, &address.any, length) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, &address.any, &length) != 0) {
        close(fd);
        return false;
    }
    sockets[socket_count++].fd = fd;
    *port = ntohs(address.v6.sin6_port);
    return true;
}

/* Also runs in a forked child, which must not make its parent seem alive. */
static void close_listeners(void)
{
    while (socket_count > 0)
        close(sockets[--socket_count].fd);
}

static bool listen_everywhere(opal_listener *listener)
{
    return (listener->ipv6_count && listen_at(in6addr_any, &listener->port)) ||
           (listener->ipv4_count &&
            listen_at(opal_ip_mapped(&(in_addr_t){INADDR_ANY}), &listener->port));
}

/* Retries, since the port that the first address gets may be in use at another. */
static bool listen_at_each(opal_listener *listener)
{
    for (int attempt = 0; attempt < PORT_ATTEMPTS && !socket_count; attempt++) {
        struct in6_addr ip;
        listener->port = 0;
        while (opal_listener_ip(listener, socket_count, &ip) && listen_at(ip, &listener->port))
            continue;
        if (socket_count < listener->ipv4_count + listener->ipv6_count)
            close_listeners();
    }
    return socket_count > 0;
}

static void start_listening(void)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return;
    opal_listener listener = {.secret = {opal_random(), opal_random()}};
    bool narrowed = add_ips(&listener, interfaces, AF_INET);
    narrowed |= add_ips(&listener, interfaces, AF_INET6);
    freeifaddrs(interfaces);
    if (!(narrowed ? listen_at_each(&listener) : listen_everywhere(&listener)))
        return;
    static bool watching_forks;
    watching_forks = watching_forks || pthread_atfork(NULL, NULL, close_listeners) == 0;
    self = listener;
    for (listening_socket *each = sockets; each < sockets + socket_count; each++) {
        each->watch = opal_watch_new(each->fd, accept_incoming, each);
        opal_watch_set(each->watch, OPAL_READABLE, 0);
    }
}

static void see_off_queue(void)
{
    for (int i = 0; i < socket_count; i++) {
        for (int fd; (fd = accept4(sockets[i].fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
            say(fd, OPAL_LISTENER_BYE);
            close(fd);
        }
    }
}

static void stop_listening(void)
{
    see_off_queue();
    OPAL_LIST_EACH (caller, &strangers, incoming, link)
        see_off(caller);
    OPAL_LIST_EACH (caller, &guests, incoming, link)
        see_off(caller);
    for (int i = 0; i < socket_count; i++)
        opal_watch_free(sockets[i].watch);
    close_listeners();
    self = (opal_listener){0};
}

/* Says goodbye on heartbeat connections that arrived after our last progress, so that they do not
 * take an orderly exit for a death. */
__attribute__((destructor)) static void leave(void)
{
    if (!socket_count || opal_map_get(&subjects, OPAL_LISTENER_TRANSPORTS))
        return;
    see_off_queue();
    OPAL_LIST_EACH (caller, &strangers, incoming, link)
        say(caller->fd, OPAL_LISTENER_BYE);
}

opal_listener opal_listener_open(uint64_t subject)
{
    if (!socket_count)
        start_listening();
    opal_map_put(&subjects, subject, &subjects);
    return self;
}

void opal_listener_close(uint64_t subject)
{
    if (!opal_map_get(&subjects, subject))
        return;
    opal_map_remove(&subjects, subject);
    OPAL_LIST_EACH (caller, &guests, incoming, link)
        if (!caller->message && caller->handshake.key == subject)
            see_off(caller);
    if (subjects.count == 0 && socket_count)
        stop_listening();
}

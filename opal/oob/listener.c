/* Takes letters and holds tethers from other hosts. */
#include "opal/oob/listener.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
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

typedef struct visitor {
    opal_list link; /* among the strangers until its knock is checked, and then the guests */
    int fd;
    opal_watch *watch;
    int64_t deadline; /* for the knock */
    size_t received;
    opal_knock knock;
    opal_letter *letter;
} visitor;

typedef struct listener {
    int fd;
    opal_watch *watch;
} listener;

static opal_door self;
static listener listeners[sizeof self.ips / IPV4_BYTES];
static int listener_count;
static opal_map subjects; /* the values mean nothing */
static opal_list strangers = OPAL_LIST_INIT(strangers), guests = OPAL_LIST_INIT(guests);
static int stranger_count;

/* Addresses and signatures */

static size_t ip_offset(const opal_door *door, int index)
{
    int ipv4 = OPAL_MIN(index, door->ipv4_count);
    return (size_t)ipv4 * IPV4_BYTES + (size_t)(index - ipv4) * IPV6_BYTES;
}

bool opal_door_ip(const opal_door *door, int index, struct in6_addr *ip)
{
    if (index >= door->ipv4_count + door->ipv6_count ||
        ip_offset(door, index + 1) > sizeof door->ips)
        return false;
    if (index < door->ipv4_count)
        *ip = opal_ip_mapped(door->ips + ip_offset(door, index));
    else
        memcpy(ip, door->ips + ip_offset(door, index), sizeof *ip);
    return true;
}

uint64_t opal_knock_signature(const opal_knock *knock, const opal_door *door)
{
    return opal_sign(door->secret, knock, offsetof(opal_knock, signature));
}

uint64_t opal_knock_welcome(const opal_knock *knock, const opal_door *door)
{
    return opal_sign(door->secret, &knock->signature, sizeof knock->signature);
}

/* A rank keeps to the interfaces that it was given for TCP. mpirun's host may have none of them. */
static const char *interface_list(const char *name)
{
    const opal_setting *setting = opal_process.rank >= 0 ? opal_setting_find(name) : NULL;
    return setting ? setting->value : "";
}

/* Returns whether the user's lists left any out. */
static bool add_ips(opal_door *door, const struct ifaddrs *interfaces, int family)
{
    const char *include = interface_list("transport_tcp_if_include");
    const char *exclude = interface_list("transport_tcp_if_exclude");
    bool narrowed = false;
    size_t bytes = family == AF_INET ? IPV4_BYTES : IPV6_BYTES;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        size_t end = ip_offset(door, door->ipv4_count + door->ipv6_count);
        if (!at->ifa_addr || at->ifa_addr->sa_family != family || end + bytes > sizeof door->ips ||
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
        memcpy(door->ips + end, ip.s6_addr + IPV6_BYTES - bytes, bytes);
        ++*(family == AF_INET ? &door->ipv4_count : &door->ipv6_count);
    }
    return narrowed;
}

/* Visitors */

static bool is_stranger(const visitor *caller)
{
    return caller->deadline != 0;
}

/* A socket has room for a word, and if it is broken, reading will tell. */
static void say(int fd, uint64_t word)
{
    send(fd, &word, sizeof word, MSG_NOSIGNAL);
}

static void dismiss(visitor *caller)
{
    stranger_count -= is_stranger(caller);
    opal_list_remove(&caller->link);
    opal_watch_free(caller->watch);
    close(caller->fd);
    free(caller->letter);
    free(caller);
}

static void see_off(visitor *caller)
{
    say(caller->fd, OPAL_DOOR_BYE);
    dismiss(caller);
}

/* Reads up to `end`, where `into` is for the byte at `start`. Returns 0 or an errno value. */
static int hear(visitor *caller, void *into, size_t start, size_t end)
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

static bool is_genuine(const visitor *caller)
{
    struct sockaddr_in6 here = {0};
    if (getsockname(caller->fd, (struct sockaddr *)&here, &(socklen_t){sizeof here}) != 0)
        return false;
    struct in6_addr ip = opal_ip_of((struct sockaddr *)&here);
    return caller->knock.signature == opal_knock_signature(&caller->knock, &self) &&
           IN6_ARE_ADDR_EQUAL(&ip, &caller->knock.dialled);
}

static void hear_letter(visitor *caller)
{
    const opal_knock *knock = &caller->knock;
    int error = hear(caller, caller->letter->data, sizeof *knock, sizeof *knock + knock->bytes + 1);
    if (!error) {
        opal_letter *letter = caller->letter;
        *letter =
            (opal_letter){.key = knock->key, .from = knock->from, .fd = -1, .bytes = knock->bytes};
        caller->letter = NULL;
        see_off(caller);
        opal_contact_post(letter);
    } else if (error != EAGAIN) {
        dismiss(caller);
    }
}

static void admit(visitor *caller)
{
    const opal_knock *knock = &caller->knock;
    caller->deadline = 0;
    stranger_count--;
    opal_list_remove(&caller->link);
    opal_list_append(&guests, &caller->link);
    opal_watch_set(caller->watch, OPAL_READABLE, 0);
    say(caller->fd, opal_knock_welcome(knock, &self));
    if (knock->bytes == OPAL_DOOR_TETHER) {
        if (!opal_map_get(&subjects, knock->key))
            see_off(caller);
    } else if (knock->bytes > OPAL_LONGEST_LETTER ||
               !(caller->letter = malloc(sizeof *caller->letter + knock->bytes + 1))) {
        dismiss(caller);
    }
}

static void hear_knock(visitor *caller)
{
    int error = hear(caller, &caller->knock, 0, sizeof caller->knock);
    int64_t time_left = caller->deadline - opal_now();
    if (error == EAGAIN && time_left > 0)
        opal_watch_set(caller->watch, OPAL_READABLE, time_left);
    else if (!error && is_genuine(caller))
        admit(caller);
    else
        dismiss(caller);
}

static void on_visitor(void *context, int events)
{
    visitor *caller = context;
    char end;
    if (is_stranger(caller))
        hear_knock(caller);
    else if (caller->letter)
        hear_letter(caller);
    else if (recv(caller->fd, &end, 1, 0) >= 0 || errno != EAGAIN)
        dismiss(caller);
}

/* Gives the oldest stranger its last chance. A courier that is turned away knocks again. */
static void evict(void)
{
    visitor *oldest = OPAL_CONTAINER(strangers.next, visitor, link);
    oldest->deadline = 1;
    hear_knock(oldest);
}

static void accept_visitors(void *context, int events)
{
    const listener *entrance = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(entrance->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        bool exhausted = fd < 0 && (errno == EMFILE || errno == ENFILE);
        if (exhausted && i == 0 && stranger_count == 0)
            opal_contact_out_of_descriptors();
        if (exhausted ? stranger_count > 0 : stranger_count >= opal_most_strangers())
            evict();
        if (fd < 0)
            return;
        visitor *caller = opal_alloc(1, sizeof *caller);
        caller->fd = fd;
        caller->deadline = opal_now() + opal_network_timeout * SECOND;
        caller->watch = opal_watch_new(fd, on_visitor, caller);
        opal_list_append(&strangers, &caller->link);
        stranger_count++;
        hear_knock(caller);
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
    setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){true}, sizeof(int)); /* it may be tentative */
    opal_socket_keep_alive(fd);
    if (bind(fd, &address.any, length) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, &address.any, &length) != 0) {
        close(fd);
        return false;
    }
    listeners[listener_count++].fd = fd;
    *port = ntohs(address.v6.sin6_port);
    return true;
}

/* Also in a forked child, which must not make its parent seem alive. */
static void close_listeners(void)
{
    while (listener_count > 0)
        close(listeners[--listener_count].fd);
}

static bool listen_everywhere(opal_door *door)
{
    return (door->ipv6_count && listen_at(in6addr_any, &door->port)) ||
           (door->ipv4_count && listen_at(opal_ip_mapped(&(in_addr_t){INADDR_ANY}), &door->port));
}

/* The port that the first address gets may be taken at another. */
static bool listen_at_each(opal_door *door)
{
    for (int attempt = 0; attempt < PORT_ATTEMPTS && !listener_count; attempt++) {
        struct in6_addr ip;
        door->port = 0;
        while (opal_door_ip(door, listener_count, &ip) && listen_at(ip, &door->port))
            continue;
        if (listener_count < door->ipv4_count + door->ipv6_count)
            close_listeners();
    }
    return listener_count > 0;
}

static void start_listening(void)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return;
    opal_door door = {.secret = {opal_random(), opal_random()}};
    bool narrowed = add_ips(&door, interfaces, AF_INET);
    narrowed |= add_ips(&door, interfaces, AF_INET6);
    freeifaddrs(interfaces);
    if (!(narrowed ? listen_at_each(&door) : listen_everywhere(&door)))
        return;
    static bool watching_forks;
    watching_forks = watching_forks || pthread_atfork(NULL, NULL, close_listeners) == 0;
    self = door;
    for (listener *each = listeners; each < listeners + listener_count; each++) {
        each->watch = opal_watch_new(each->fd, accept_visitors, each);
        opal_watch_set(each->watch, OPAL_READABLE, 0);
    }
}

static void see_off_queue(void)
{
    for (int i = 0; i < listener_count; i++) {
        for (int fd; (fd = accept4(listeners[i].fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
            say(fd, OPAL_DOOR_BYE);
            close(fd);
        }
    }
}

static void stop_listening(void)
{
    see_off_queue();
    OPAL_LIST_EACH (caller, &strangers, visitor, link)
        see_off(caller);
    OPAL_LIST_EACH (caller, &guests, visitor, link)
        see_off(caller);
    for (int i = 0; i < listener_count; i++)
        opal_watch_free(listeners[i].watch);
    close_listeners();
    self = (opal_door){0};
}

/* Tethers that came after our last progress must not take an orderly exit for a death. */
__attribute__((destructor)) static void leave(void)
{
    if (!listener_count || opal_map_get(&subjects, OPAL_DOOR_TRANSPORTS))
        return;
    see_off_queue();
    OPAL_LIST_EACH (caller, &strangers, visitor, link)
        say(caller->fd, OPAL_DOOR_BYE);
}

opal_door opal_door_open(uint64_t subject)
{
    if (!listener_count)
        start_listening();
    opal_map_put(&subjects, subject, &subjects);
    return self;
}

void opal_door_close(uint64_t subject)
{
    if (!opal_map_get(&subjects, subject))
        return;
    opal_map_remove(&subjects, subject);
    OPAL_LIST_EACH (caller, &guests, visitor, link)
        if (!caller->letter && caller->knock.key == subject)
            see_off(caller);
    if (subjects.count == 0 && listener_count)
        stop_listening();
}

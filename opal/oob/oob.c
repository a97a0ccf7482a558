/* The contact point, on Unix sockets with abstract names. Each letter has a connection to itself:
 * the kernel then holds it until the receiver looks, and vouches for the sender. */
#include "opal/oob/oob.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "opal/progress/event.h"
#include "opal/progress/thread.h"
#include "opal/progress/wait.h"
#include "opal/util/message.h"

enum { ACCEPTS_PER_TURN = 32, RETRY_AFTER = 1000000 /* ns */ };

typedef struct oob_header {
    uint64_t key, bytes;
    opal_address from;
} oob_header;

typedef struct departure {
    opal_list link;
    opal_address to;
    int socket, fd;
    size_t sent, bytes;
    oob_header head; /* the data follows */
} departure;

typedef struct arrival {
    int socket, fd;
    pid_t pid;
    opal_watch *watch;
    size_t received;
    oob_header head;
    opal_oob_message *oob_message;
} arrival;

typedef union descriptor_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} descriptor_message;

uint64_t opal_oob_arrivals;

static opal_address self;
static int listener = -1, doorbell = -1, presence = -1;
static opal_list mailbox = OPAL_LIST_INIT(mailbox), departures = OPAL_LIST_INIT(departures);
static void (*readers[OPAL_OOB_SUBJECTS])(opal_oob_message *oob_message);

/* Stream and datagram sockets have separate name spaces, so one name serves both. */
static socklen_t socket_name(const opal_address *address, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = sprintf(name->sun_path + 1, "sonde-%016" PRIx64, address->id);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

/* A socket that is bound or connected to an address, or minus an errno value. */
static int open_socket(int type, const opal_address *address, bool bound)
{
    struct sockaddr_un name;
    socklen_t length = socket_name(address, &name);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && (bound ? bind : connect)(fd, (struct sockaddr *)&name, length) == 0)
        return fd;
    int error = errno;
    close_if_open(fd);
    return -error;
}

static bool same_user(int socket, pid_t *pid)
{
    struct ucred other = {0};
    socklen_t length = sizeof other;
    bool known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &length) == 0;
    *pid = other.pid;
    return known && other.uid == geteuid();
}

void opal_oob_out_of_descriptors(void)
{
    opal_fatal("has too many open files to hear from its peers.\n"
               "Close some, or raise the limit with \"ulimit -n\".");
}

/* Receiving */

void opal_oob_message_free(opal_oob_message *oob_message)
{
    if (oob_message)
        close_if_open(oob_message->fd);
    free(oob_message);
}

opal_oob_message *opal_oob_take(uint64_t key)
{
    OPAL_LIST_EACH (oob_message, &mailbox, opal_oob_message, link)
        if (oob_message->key == key) {
            opal_list_remove(&oob_message->link);
            return oob_message;
        }
    return NULL;
}

static void hand_to_reader(uint64_t key)
{
    opal_oob_message *oob_message;
    while (key < OPAL_OOB_SUBJECTS && readers[key] && (oob_message = opal_oob_take(key))) {
        readers[key](oob_message);
        opal_oob_message_free(oob_message);
    }
}

void opal_oob_subscribe(uint64_t key, void (*reader)(opal_oob_message *oob_message))
{
    readers[key] = reader;
    hand_to_reader(key);
}

void opal_oob_post(opal_oob_message *oob_message)
{
    opal_list_append(&mailbox, &oob_message->link);
    opal_oob_arrivals++;
    hand_to_reader(oob_message->key);
}

static ssize_t receive_piece(arrival *in, void *into, size_t bytes)
{
    descriptor_message control;
    struct iovec piece = {into, bytes};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1, .msg_control = &control};
    message.msg_controllen = in->fd < 0 ? CMSG_LEN(sizeof(int)) : 0;
    ssize_t got = recvmsg(in->socket, &message, MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&in->fd, CMSG_DATA(header), sizeof in->fd);
    else if (message.msg_flags & MSG_CTRUNC && in->fd < 0)
        opal_oob_out_of_descriptors();
    in->received += got;
    return got;
}

/* Reads what there is. Returns 0 when the letter is whole, EAGAIN, or another errno value. */
static int receive(arrival *in)
{
    for (;;) {
        ssize_t got;
        if (in->received < sizeof in->head) {
            got =
                receive_piece(in, (char *)&in->head + in->received, sizeof in->head - in->received);
        } else {
            size_t have = in->received - sizeof in->head;
            if (in->head.bytes > OPAL_OOB_MAX_BYTES ||
                (!in->oob_message &&
                 !(in->oob_message = malloc(sizeof *in->oob_message + in->head.bytes))))
                return EMSGSIZE;
            if (have == in->head.bytes)
                return 0;
            got = receive_piece(in, in->oob_message->data + have, in->head.bytes - have);
        }
        if (got <= 0)
            return got == 0 ? ECONNRESET : errno;
    }
}

static void continue_arrival(void *context, int events)
{
    arrival *in = context;
    int error = receive(in);
    if (error == EAGAIN) {
        if (!in->watch) {
            in->watch = opal_watch_new(in->socket, continue_arrival, in);
            opal_watch_set(in->watch, OPAL_READABLE, 0);
        }
        return;
    }
    opal_watch_free(in->watch);
    close(in->socket);
    if (error || !in->oob_message) {
        close_if_open(in->fd);
        free(in->oob_message);
    } else {
        *in->oob_message =
            (opal_oob_message){{0}, in->head.key, in->head.from, in->pid, in->fd, in->head.bytes};
        opal_oob_post(in->oob_message);
    }
    free(in);
}

static void accept_messages(void *context, int events)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (socket < 0 && (errno == EMFILE || errno == ENFILE))
            opal_oob_out_of_descriptors();
        if (socket < 0)
            return;
        pid_t pid;
        if (!same_user(socket, &pid)) {
            close(socket);
            continue;
        }
        arrival *in = opal_alloc(1, sizeof *in);
        *in = (arrival){.socket = socket, .fd = -1, .pid = pid};
        continue_arrival(in, OPAL_READABLE);
    }
}

/* Sending */

static ssize_t send_piece(departure *out)
{
    descriptor_message control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec piece = {(char *)&out->head + out->sent, out->bytes - out->sent};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};
    if (out->fd >= 0 && out->sent == 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
        memcpy(CMSG_DATA(&control.header), &out->fd, sizeof out->fd);
    }
    return sendmsg(out->socket, &message, MSG_NOSIGNAL);
}

/* Sends what fits. Returns 0 when the letter has left, EAGAIN, or another errno value. */
static int transmit(departure *out)
{
    pid_t pid;
    if (out->socket < 0) {
        out->socket = open_socket(SOCK_STREAM, &out->to, false);
        if (out->socket == -EMFILE || out->socket == -ENFILE)
            opal_oob_out_of_descriptors();
        if (out->socket < 0)
            return -out->socket;
        if (!same_user(out->socket, &pid))
            return EACCES;
    }
    while (out->sent < out->bytes) {
        ssize_t sent = send_piece(out);
        if (sent < 0) /* the kernel limits the descriptors that one user has in flight */
            return errno == ETOOMANYREFS || errno == ENOBUFS ? EAGAIN : errno;
        out->sent += sent;
    }
    return 0;
}

static int retry_departures(void);

static int64_t retry_soon(bool sleeping)
{
    return RETRY_AFTER;
}

static const opal_poller retrier = {retry_departures, retry_soon};

static int retry_departures(void)
{
    int events = 0;
    OPAL_LIST_EACH (out, &departures, departure, link) {
        size_t before = out->sent;
        bool over = transmit(out) != EAGAIN;
        events += over || out->sent != before;
        if (over) {
            opal_list_remove(&out->link);
            opal_outstanding_work--;
            close_if_open(out->socket);
            close_if_open(out->fd);
            free(out);
        }
    }
    if (opal_oob_idle())
        opal_poller_remove(&retrier);
    return events;
}

int opal_oob_send(const opal_address *to, uint64_t key, const void *data, size_t bytes, int fd)
{
    if (to->host != self.host)
        return EHOSTUNREACH;
    if (bytes > OPAL_OOB_MAX_BYTES)
        return EMSGSIZE;
    departure *out = opal_alloc(1, sizeof *out + bytes);
    *out = (departure){.to = *to, .socket = -1, .fd = fd, .bytes = sizeof out->head + bytes};
    out->head = (oob_header){key, bytes, self};
    if (bytes)
        memcpy(out + 1, data, bytes);
    int error = transmit(out);
    if (error != EAGAIN) {
        close_if_open(out->socket);
        free(out);
        return error;
    }
    if (fd >= 0 && (out->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        opal_oob_out_of_descriptors();
    opal_list_append(&departures, &out->link);
    opal_outstanding_work++;
    opal_poller_add(&retrier);
    return 0;
}

bool opal_oob_idle(void)
{
    return opal_list_empty(&departures);
}

/* The doorbell. A ring is the time at which it was sent. */

static void silence_doorbell(void *context, int events)
{
    int64_t rung_at;
    if (recv(doorbell, &rung_at, sizeof rung_at, 0) == sizeof rung_at)
        opal_note_waking(rung_at);
}

void opal_oob_wake(const opal_address *address)
{
    struct sockaddr_un name;
    socklen_t length = socket_name(address, &name);
    int64_t now = opal_now();
    if (sendto(doorbell, &now, sizeof now, 0, (struct sockaddr *)&name, length) >= 0 ||
        errno != EAGAIN)
        return;
    /* Unread rings count against the socket that sent them. */
    int spare = open_socket(SOCK_DGRAM, address, false);
    if (spare >= 0)
        send(spare, &now, sizeof now, 0);
    close_if_open(spare);
}

bool opal_oob_alive(const opal_address *address)
{
    int probe = open_socket(SOCK_DGRAM, address, false);
    close_if_open(probe);
    return probe != -ECONNREFUSED;
}

/* Presence is a socket that only holds a name, so others can look for it without our help. */

static opal_address presence_address(const opal_address *address, uint32_t generation)
{
    return (opal_address){.host = address->host, .id = opal_mix(address->id, generation)};
}

int opal_oob_show_presence(uint32_t generation)
{
    opal_address address = presence_address(&self, generation);
    presence = open_socket(SOCK_DGRAM, &address, true);
    return presence < 0 ? -presence : 0;
}

void opal_oob_withdraw_presence(void)
{
    close_if_open(presence);
    presence = -1;
}

bool opal_oob_is_present(const opal_address *address, uint32_t generation)
{
    opal_address name = presence_address(address, generation);
    return opal_oob_alive(&name);
}

/* Opening */

/* Abstract names belong to a network namespace of one boot of one kernel. */
static uint64_t host_identity(void)
{
    char text[256] = "";
    gethostname(text, sizeof text - 1);
    uint64_t identity = opal_hash(0, text, strlen(text));
    int boot = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t length = boot < 0 ? -1 : read(boot, text, sizeof text);
    close_if_open(boot);
    if (length > 0)
        identity = opal_hash(identity, text, length);
    struct stat network;
    return stat("/proc/self/ns/net", &network) == 0 ? opal_mix(identity, network.st_ino) : identity;
}

/* A forked child must not make its parent seem alive. */
static void leave_to_parent(void)
{
    close_if_open(listener);
    close_if_open(doorbell);
    listener = doorbell = -1;
    opal_oob_withdraw_presence();
}

int opal_oob_open(void)
{
    static opal_watch *oob_messages, *rings;
    if (oob_messages)
        return 0;
    self = (opal_address){host_identity(), opal_random()};
    listener = open_socket(SOCK_STREAM, &self, true);
    doorbell = open_socket(SOCK_DGRAM, &self, true);
    int error = listener < 0 ? -listener : doorbell < 0 ? -doorbell : 0;
    if (!error && listen(listener, SOMAXCONN) != 0)
        error = errno;
    if (error) {
        close_if_open(listener);
        close_if_open(doorbell);
        return error;
    }
    pthread_atfork(NULL, NULL, leave_to_parent);
    opal_watch_set(oob_messages = opal_watch_new(listener, accept_messages, NULL), OPAL_READABLE,
                   0);
    opal_watch_set(rings = opal_watch_new(doorbell, silence_doorbell, NULL), OPAL_READABLE, 0);
    return 0;
}

const opal_address *opal_oob_self(void)
{
    return &self;
}

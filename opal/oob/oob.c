/* The mailbox, and out-of-band messages within a host. Each has a connection of its own: the kernel
 * then holds it until the receiver makes progress, and supplies the sender's credentials. */
#include "opal/oob/oob.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/oob/local.h"
#include "opal/progress/event.h"
#include "opal/progress/thread.h"
#include "opal/progress/wait.h"
#include "opal/util/message.h"
#include "opal/util/resources.h"

enum { ACCEPTS_PER_TURN = 32, RETRY_AFTER = 1000000 /* ns */ };

typedef struct departure {
    opal_list link;
    opal_address to;
    int socket, fd;
    size_t sent, bytes;
    opal_oob_header head; /* the data follows */
} departure;

typedef struct arrival {
    int socket, fd;
    pid_t pid;
    bool remote;
    opal_watch *watch;
    size_t received;
    opal_oob_header head;
    opal_oob_message *message;
} arrival;

typedef union descriptor_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} descriptor_message;

uint64_t opal_oob_arrivals;

static opal_address self;
static int listener = -1;
static opal_list mailbox = OPAL_LIST_INIT(mailbox), departures = OPAL_LIST_INIT(departures);
static void (*readers[OPAL_OOB_SUBJECTS])(opal_oob_message *message);

opal_label opal_label_of(uint64_t id)
{
    opal_label label;
    snprintf(label.text, sizeof label.text, "%016" PRIx64, id);
    return label;
}

void opal_oob_out_of_descriptors(void)
{
    opal_fatal("has too many open files to hear from its peers.\n"
               "Close some, or raise the hard limit, which \"ulimit -Hn\" shows.");
}

/* Receiving */

void opal_oob_message_free(opal_oob_message *message)
{
    if (message)
        opal_close_if_open(message->fd);
    free(message);
}

opal_oob_message *opal_oob_take(uint64_t key)
{
    OPAL_LIST_EACH (message, &mailbox, opal_oob_message, link)
        if (message->key == key) {
            opal_list_remove(&message->link);
            return message;
        }
    return NULL;
}

static void hand_to_reader(uint64_t key)
{
    opal_oob_message *message;
    while (key < OPAL_OOB_SUBJECTS && readers[key] && (message = opal_oob_take(key))) {
        readers[key](message);
        opal_oob_message_free(message);
    }
}

void opal_oob_subscribe(uint64_t key, void (*reader)(opal_oob_message *message))
{
    readers[key] = reader;
    hand_to_reader(key);
}

static ssize_t receive_piece(arrival *in, void *into, size_t bytes)
{
    descriptor_message control;
    struct iovec piece = {into, bytes};
    struct msghdr call = {.msg_iov = &piece, .msg_iovlen = 1, .msg_control = &control};
    call.msg_controllen = in->fd < 0 ? CMSG_LEN(sizeof(int)) : 0;
    ssize_t got = recvmsg(in->socket, &call, MSG_CMSG_CLOEXEC);
    if (got <= 0)
        return got;
    struct cmsghdr *header = CMSG_FIRSTHDR(&call);
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&in->fd, CMSG_DATA(header), sizeof in->fd);
    else if (call.msg_flags & MSG_CTRUNC && in->fd < 0)
        opal_oob_out_of_descriptors();
    in->received += got;
    return got;
}

/* Reads what there is. Returns 0 when the message is whole, EAGAIN, or another errno value. */
static int receive(arrival *in)
{
    for (;;) {
        ssize_t got;
        if (in->received < sizeof in->head) {
            got =
                receive_piece(in, (char *)&in->head + in->received, sizeof in->head - in->received);
        } else {
            size_t have = in->received - sizeof in->head;
            if (in->head.bytes > OPAL_OOB_MAX_BYTES)
                return EMSGSIZE;
            if (!in->message)
                in->message = malloc(sizeof *in->message + in->head.bytes);
            if (!in->message)
                return EMSGSIZE;
            if (have == in->head.bytes)
                return 0;
            got = receive_piece(in, in->message->data + have, in->head.bytes - have);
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
    if (!error && in->remote)
        send(in->socket, "", 1, MSG_NOSIGNAL);
    opal_watch_free(in->watch);
    close(in->socket);
    if (error || !in->message) {
        opal_close_if_open(in->fd);
        free(in->message);
    } else {
        *in->message = (opal_oob_message){.key = in->head.key,
                                          .from = in->head.from,
                                          .pid = in->pid,
                                          .fd = in->fd,
                                          .bytes = in->head.bytes};
        opal_list_append(&mailbox, &in->message->link);
        opal_oob_arrivals++;
        hand_to_reader(in->head.key);
    }
    free(in);
}

void opal_oob_receive(int socket, pid_t pid, bool remote)
{
    arrival *in = opal_alloc(1, sizeof *in);
    *in = (arrival){.socket = socket, .fd = -1, .pid = pid, .remote = remote};
    continue_arrival(in, OPAL_READABLE);
}

static void accept_messages(void *context, int events)
{
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (opal_descriptors_make_room(socket) && socket < 0)
            continue;
        if (socket < 0 && (errno == EMFILE || errno == ENFILE))
            opal_oob_out_of_descriptors();
        if (socket < 0)
            return;
        pid_t pid;
        if (opal_unix_is_same_user(socket, &pid))
            opal_oob_receive(socket, pid, false);
        else
            close(socket);
    }
}

/* Sending */

static ssize_t send_piece(departure *out)
{
    descriptor_message control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)),
                                             .cmsg_level = SOL_SOCKET,
                                             .cmsg_type = SCM_RIGHTS}};
    struct iovec piece = {(char *)&out->head + out->sent, out->bytes - out->sent};
    struct msghdr call = {.msg_iov = &piece, .msg_iovlen = 1};
    if (out->fd >= 0 && out->sent == 0) {
        call.msg_control = &control;
        call.msg_controllen = sizeof control;
        memcpy(CMSG_DATA(&control.header), &out->fd, sizeof out->fd);
    }
    return sendmsg(out->socket, &call, MSG_NOSIGNAL);
}

/* Sends what fits. Returns 0 when the message has been sent, EAGAIN, or another errno value. */
static int transmit(departure *out)
{
    pid_t pid;
    if (out->socket < 0) {
        out->socket = opal_unix_connect(SOCK_STREAM, opal_label_of(out->to.id).text);
        if (out->socket == -EMFILE || out->socket == -ENFILE)
            opal_oob_out_of_descriptors();
        if (out->socket < 0)
            return -out->socket;
        if (!opal_unix_is_same_user(out->socket, &pid))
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
            opal_close_if_open(out->socket);
            opal_close_if_open(out->fd);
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
    out->head = (opal_oob_header){.key = key, .bytes = bytes, .from = self};
    if (bytes)
        memcpy(out + 1, data, bytes);
    int error = transmit(out);
    if (error != EAGAIN) {
        opal_close_if_open(out->socket);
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

/* Opening */

int opal_oob_open(void)
{
    static opal_watch *watch;
    if (watch)
        return 0;
    self = (opal_address){.host = opal_host_identity(), .id = opal_random()};
    int fd = opal_unix_bind(SOCK_STREAM, opal_label_of(self.id).text);
    if (fd < 0)
        return -fd;
    int error = listen(fd, SOMAXCONN) == 0 ? opal_wakeup_open(&self) : errno;
    if (error) {
        opal_unix_unbind(fd);
        return error;
    }
    listener = fd;
    watch = opal_watch_new(listener, accept_messages, NULL);
    opal_watch_set(watch, OPAL_READABLE, 0);
    return 0;
}

const opal_address *opal_oob_self(void)
{
    return &self;
}

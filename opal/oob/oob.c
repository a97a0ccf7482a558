/* Receives out-of-band messages into the mailbox. Each has a connection of its own: the kernel then
 * holds it until we make progress, and within a host supplies the sender's credentials. */
#include "opal/oob/oob.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/oob/local.h"
#include "opal/progress/event.h"
#include "opal/util/message.h"
#include "opal/util/resources.h"

enum { ACCEPTS_PER_TURN = 32 };

typedef struct arrival {
    int socket, fd;
    pid_t pid;
    bool remote;
    opal_watch *watch;
    size_t received;
    opal_oob_header head;
    opal_oob_message *message;
} arrival;

uint64_t opal_oob_arrivals;

static opal_address self;
static int listener = -1;
static opal_list mailbox = OPAL_LIST_INIT(mailbox);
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
    opal_descriptor_message control;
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

/* Joins the tree, and routes messages. Every daemon first asks mpirun which parent to attach to.
 * mpirun writes the path into each message for a single daemon, so we know only our children. */
#include "ompi/tools/mpirun/tree/node.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "ompi/tools/mpirun/loop.h"
#include "opal/oob/network.h"

enum { FIRST_RETRY_MS = 10, LONGEST_RETRY_MS = 640, MOST_PARENTS_TRIED = 4 };

static const node_callbacks *callbacks;
static opal_listener_address mpirun_address;
static int self = NO_DAEMON, own_ticket;

static struct {
    int daemon; /* the latest that mpirun has named, or NO_DAEMON */
    tree_link *link;
    bool attached;
    int failures; /* since we last heard from mpirun through a parent */
    long retry_ms;
} parent = {.daemon = NO_DAEMON, .retry_ms = FIRST_RETRY_MS};

static opal_list children = OPAL_LIST_INIT(children);
static message_log mpirun_log;
static uint64_t last_sent;

static void ask_for_parent(void);

int node_number(void)
{
    return self;
}

bool node_is_local(void)
{
    return self == LOCAL_DAEMON;
}

bool node_has_children(void)
{
    return !opal_list_empty(&children);
}

void node_tell_parent(message *out)
{
    out->daemon = self;
    if (parent.attached)
        link_send(parent.link, out, NULL, 0);
    message_release(out);
}

void node_send(message *out)
{
    out->sequence = ++last_sent;
    message_log_keep(&mpirun_log, out);
    node_tell_parent(out);
}

void node_say(const char *format, ...)
{
    char text[PIPE_BUF];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    message *notice = message_new(MESSAGE_NOTICE);
    pack_text(notice, text);
    node_send(notice);
}

static tree_link *find_child(int daemon)
{
    OPAL_LIST_EACH (child, &children, tree_link, siblings) {
        if (child->daemon == daemon)
            return child;
    }
    return NULL;
}

void node_tell_child(int daemon, message *out)
{
    tree_link *child = find_child(daemon);
    if (child)
        link_send(child, out, NULL, 0);
    message_release(out);
}

static void handle(message *in)
{
    if (!callbacks->handlers[in->type])
        message_refuse(in);
    callbacks->handlers[in->type](in);
}

/* Children */

static void on_child_message(tree_link *child, message *in)
{
    if (child->daemon == NO_DAEMON) {
        if (in->type != MESSAGE_ATTACH)
            message_refuse(in);
        int daemon = unpack_int(in, LOCAL_DAEMON + 1, INT_MAX);
        link_close(find_child(daemon));
        child->daemon = daemon;
        opal_list_append(&children, &child->siblings);
        node_send(MESSAGE(MESSAGE_ADOPTED, daemon));
    } else if (in->type < MESSAGE_ACKNOWLEDGE) {
        in->daemon = child->daemon;
        handle(in);
    } else if (parent.attached) {
        link_send(parent.link, in, NULL, 0);
    }
}

static void on_child_end(tree_link *child, bool silent)
{
    if (child->daemon != NO_DAEMON)
        node_send(MESSAGE(MESSAGE_LOST, child->daemon, silent));
    link_close(child);
}

static void on_incoming(void *unused, const opal_incoming *incoming)
{
    static const link_callbacks from_child = {on_child_message, on_child_end};
    opal_incoming_welcome(incoming);
    if (incoming->request.service == SERVICE_LINK) {
        link_open(incoming->fd, &from_child);
        return;
    }
    close(incoming->fd);
    if (parent.attached && incoming->request.arguments[0] == (uint64_t)parent.daemon)
        ask_for_parent();
}

opal_verdict node_listen(opal_listener_address *address)
{
    static opal_listener *listener;
    listener = opal_listener_new(loop_base(), on_incoming, NULL);
    return link_listen(listener, address);
}

/* Messages from above */

static void resend(void)
{
    for (size_t i = 0; i < mpirun_log.count; i++)
        link_send(parent.link, mpirun_log.sent[i], NULL, 0);
    callbacks->rerouted();
}

static void receive(message *in)
{
    parent.failures = 0;
    if (in->type == MESSAGE_ACKNOWLEDGE) {
        message_log_trim(&mpirun_log, (uint64_t)unpack_number(in));
        return;
    }
    if (in->sequence <= mpirun_log.received)
        return;
    message *acknowledgement = message_log_receive(&mpirun_log, in);
    if (acknowledgement)
        node_tell_parent(acknowledgement);
    if (in->type == MESSAGE_RESEND)
        resend();
    else
        handle(in);
}

/* A new child may have missed messages. mpirun sends it those by path as soon as it hears of the
 * adoption, so a broadcast that is passed on only after that never overtakes them. */
static void route(message *in)
{
    if (in->hops > 0) {
        tree_link *child = find_child(in->path[0]);
        if (child) {
            child->attached = true;
            link_send(child, in, in->path + 1, in->hops - 1);
        }
        return;
    }
    OPAL_LIST_EACH (child, &children, tree_link, siblings) {
        if (in->hops == BROADCAST && child->attached) {
            link_send(child, in, NULL, BROADCAST);
            link_flush(child); /* starting ranks takes a while */
        }
    }
    receive(in);
}

/* Finding a parent */

static void drop_parent_link(void)
{
    link_close(parent.link);
    parent.link = NULL;
    parent.attached = false;
}

static void dial(const opal_listener_address *address, opal_dialer_fn *ended)
{
    drop_parent_link();
    link_dial(address, (opal_request){.service = SERVICE_LINK}, ended, NULL);
}

static void on_parent_dialled(void *unused, const opal_dial_result *result);

static void on_retry(int fd, short kinds, void *unused)
{
    ask_for_parent();
}

static void take_assignment(message *in)
{
    opal_listener_address address;
    self = unpack_int(in, LOCAL_DAEMON + 1, INT_MAX);
    int assigned = unpack_int(in, NO_DAEMON, INT_MAX);
    unpack_exactly(in, &address, sizeof address);
    if (assigned == NO_DAEMON) {
        drop_parent_link();
        struct timeval delay = {.tv_usec = parent.retry_ms * 1000};
        event_base_once(loop_base(), -1, EV_TIMEOUT, on_retry, NULL, &delay);
        parent.retry_ms = OPAL_MIN(2 * parent.retry_ms, LONGEST_RETRY_MS);
        return;
    }
    parent.daemon = assigned;
    if (assigned == ROOT)
        parent.attached = true;
    else
        dial(&address, on_parent_dialled);
}

static void on_parent_message(tree_link *link, message *in)
{
    if (parent.attached != (in->type != MESSAGE_ASSIGN))
        message_refuse(in);
    if (in->type == MESSAGE_ASSIGN)
        take_assignment(in);
    else if (in->type < MESSAGE_ACKNOWLEDGE)
        handle(in);
    else
        route(in);
}

static void on_parent_end(tree_link *link, bool silent)
{
    if (!parent.attached || parent.daemon == ROOT)
        callbacks->abandoned("mpirun has closed the connection");
    ask_for_parent();
}

static const link_callbacks from_parent = {on_parent_message, on_parent_end};

static void on_parent_dialled(void *unused, const opal_dial_result *result)
{
    if (result->end == OPAL_CONNECTION_DONE) {
        parent.link = link_open(result->fd, &from_parent);
        parent.attached = true;
        link_post(parent.link, MESSAGE(MESSAGE_ATTACH, self));
    } else if (++parent.failures < MOST_PARENTS_TRIED) {
        ask_for_parent();
    } else {
        callbacks->abandoned(opal_format("it cannot reach the other daemons (%s). Check the "
                                         "firewall, and transport_tcp_if_include",
                                         result->detail));
    }
}

static void on_mpirun_dialled(void *unused, const opal_dial_result *result)
{
    if (result->end != OPAL_CONNECTION_DONE)
        callbacks->abandoned(opal_format("it cannot reach mpirun (%s). Check the firewall, and "
                                         "transport_tcp_if_include",
                                         result->detail));
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    message *hello = message_new(MESSAGE_HELLO);
    pack_text(hello, link_version());
    pack_number(hello, self);
    pack_number(hello, own_ticket);
    pack_text(hello, host);
    pack_number(hello, parent.daemon);
    parent.link = link_open(result->fd, &from_parent);
    link_post(parent.link, hello);
}

static void ask_for_parent(void)
{
    dial(&mpirun_address, on_mpirun_dialled);
}

void node_join(const tree_contact *contact, int ticket, const node_callbacks *given)
{
    callbacks = given;
    own_ticket = ticket;
    mpirun_address = contact->address;
    opal_network_timeout = contact->network_timeout;
    ask_for_parent();
}

void node_open_local(int fd, const node_callbacks *given)
{
    callbacks = given;
    self = LOCAL_DAEMON;
    parent.daemon = ROOT;
    parent.link = link_open(fd, &from_parent);
    parent.attached = true;
}

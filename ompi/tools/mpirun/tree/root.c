/* Keeps the shape of the tree, and delivers mpirun's messages through it. */
#include "ompi/tools/mpirun/tree/root.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/tools/mpirun/loop.h"
#include "opal/framework/launch.h"
#include "opal/oob/network.h"

typedef struct daemon_record {
    int number;
    daemon_state state;
    int parent, children;
    bool attached;   /* its parent has reported the connection */
    tree_link *link; /* if that is mpirun */
    opal_listener_address address;
    message_log log;
    struct event *deadline; /* runs while it is not attached */
    opal_dialer *probe;
} daemon_record;

static const root_callbacks *callbacks;
static daemon_record **records;
static int record_count;
static opal_list children = OPAL_LIST_INIT(children);
static int remote_children;
static uint64_t last_sent;
static bool closing;

static void on_deadline(int fd, short kinds, void *record);

static daemon_record *record_of(int daemon)
{
    if (daemon >= record_count)
        records = opal_resize(records, (size_t)daemon + 1, sizeof *records);
    for (; record_count <= daemon; record_count++) {
        daemon_record *record = records[record_count] = opal_alloc(1, sizeof *record);
        record->number = record_count;
        record->parent = NO_DAEMON;
        record->deadline = loop_event(-1, 0, on_deadline, record);
    }
    return records[daemon];
}

int root_daemon_count(void)
{
    return record_count;
}

daemon_state root_state(int daemon)
{
    return daemon < record_count ? records[daemon]->state : DAEMON_ABSENT;
}

static bool is_present(int daemon)
{
    return root_state(daemon) == DAEMON_JOINED || root_state(daemon) == DAEMON_READY;
}

int root_parent(int daemon)
{
    return daemon < record_count && records[daemon]->attached ? records[daemon]->parent : NO_DAEMON;
}

bool root_has_children(void)
{
    return !opal_list_empty(&children);
}

/* The number of links between it and mpirun, or 0 if one is missing. */
static int depth_of(int daemon)
{
    int depth = 0;
    for (; daemon >= 0; daemon = root_parent(daemon))
        depth++;
    return daemon == ROOT ? depth : 0;
}

static bool descends_from(int daemon, int ancestor)
{
    while (daemon >= 0 && daemon != ancestor)
        daemon = root_parent(daemon);
    return daemon == ancestor;
}

/* Sending */

static void transmit(int daemon, const message *out)
{
    int depth = depth_of(daemon);
    if (depth == 0)
        return;
    int32_t *path = opal_alloc(depth, sizeof *path);
    for (int i = depth - 1; i >= 0; i--, daemon = root_parent(daemon))
        path[i] = daemon;
    if (records[path[0]]->link)
        link_send(records[path[0]]->link, out, path + 1, depth - 1);
    free(path);
}

void root_send_to_some(const int *daemons, int count, message *out)
{
    if (count > opal_launch_params.fanout) {
        root_broadcast(out);
        return;
    }
    out->sequence = ++last_sent;
    for (int i = 0; i < count; i++) {
        if (is_present(daemons[i])) {
            message_log_keep(&records[daemons[i]]->log, out);
            transmit(daemons[i], out);
        }
    }
    message_release(out);
}

void root_send(int daemon, message *out)
{
    root_send_to_some(&daemon, 1, out);
}

void root_broadcast(message *out)
{
    out->sequence = ++last_sent;
    for (int daemon = 0; daemon < record_count; daemon++)
        if (is_present(daemon))
            message_log_keep(&records[daemon]->log, out);
    OPAL_LIST_EACH (child, &children, tree_link, siblings)
        link_send(child, out, NULL, BROADCAST);
    message_release(out);
}

void root_tell_child(int daemon, message *out)
{
    if (records[daemon]->link)
        link_send(records[daemon]->link, out, NULL, 0);
    message_release(out);
}

void root_flush(void)
{
    OPAL_LIST_EACH (child, &children, tree_link, siblings)
        link_flush(child);
}

void root_close(int status)
{
    root_broadcast(MESSAGE(MESSAGE_EXIT, status));
    closing = true;
}

/* Losing daemons */

static void count_child(int parent, int change)
{
    if (parent == ROOT)
        remote_children += change;
    else if (parent != NO_DAEMON)
        records[parent]->children += change;
}

static void detach(daemon_record *record)
{
    if (record->number != LOCAL_DAEMON)
        count_child(record->parent, -1);
    record->parent = NO_DAEMON;
    record->attached = false;
    link_close(record->link);
    record->link = NULL;
    opal_dialer_cancel(record->probe);
    record->probe = NULL;
    loop_after(record->deadline, opal_network_timeout * 1000);
}

static void lose(daemon_record *record, bool silent)
{
    if (closing)
        return;
    root_drop(record->number);
    callbacks->lost(record->number, silent);
}

static void on_deadline(int fd, short kinds, void *record)
{
    lose(record, true);
}

static void on_probed(void *context, const opal_dial_result *result)
{
    daemon_record *record = context;
    record->probe = NULL;
    if (result->end == OPAL_CONNECTION_DONE)
        close(result->fd);
    else
        lose(record,
             result->end == OPAL_CONNECTION_UNREACHABLE || result->end == OPAL_CONNECTION_SILENT);
}

/* An orphan may be dead too, or may not yet know that its parent is. Calling it settles both. */
static void orphan(daemon_record *record)
{
    opal_request request = {.service = SERVICE_ORPHANED, .arguments = {record->parent}};
    detach(record);
    if (record->state == DAEMON_READY)
        record->probe = link_dial(&record->address, request, on_probed, record);
}

void root_drop(int daemon)
{
    daemon_record *record = record_of(daemon);
    record->state = DAEMON_LOST;
    detach(record);
    event_del(record->deadline);
    message_log_trim(&record->log, UINT64_MAX);
    for (int other = 0; other < record_count; other++)
        if (records[other]->parent == daemon)
            orphan(records[other]);
}

/* Placing daemons */

/* The nearest to mpirun that has room. An orphan's own subtree is out of reach, and so left out. */
static int choose_parent(int avoided)
{
    if (remote_children < opal_launch_params.fanout)
        return ROOT;
    int best = NO_DAEMON, best_depth = INT_MAX;
    for (int daemon = LOCAL_DAEMON + 1; daemon < record_count; daemon++) {
        const daemon_record *record = records[daemon];
        bool has_room =
            record->state == DAEMON_READY && record->children < opal_launch_params.fanout;
        int depth = has_room && daemon != avoided ? depth_of(daemon) : 0;
        if (depth > 0 && depth < best_depth) {
            best = daemon;
            best_depth = depth;
        }
    }
    return best;
}

static void replay(const daemon_record *record)
{
    for (size_t i = 0; i < record->log.count; i++)
        transmit(record->number, record->log.sent[i]);
}

/* Any message between mpirun and an old subtree may have been lost, so both ends send again. */
static void attach(daemon_record *record)
{
    record->attached = true;
    event_del(record->deadline);
    bool has_spoken = record->log.received > 0;
    for (int daemon = 0; daemon < record_count; daemon++) {
        if (daemon == record->number || (has_spoken && descends_from(daemon, record->number))) {
            replay(records[daemon]);
            root_send(daemon, message_new(MESSAGE_RESEND));
        }
    }
    if (has_spoken)
        callbacks->rerouted();
}

static void adopt(daemon_record *record, tree_link *link)
{
    record->link = link;
    link->daemon = record->number;
    opal_list_append(&children, &link->siblings);
    attach(record);
}

static void admit(daemon_record *record)
{
    record->state = DAEMON_JOINED;
    callbacks->joined(record->number);
}

static void on_hello(tree_link *link, message *in)
{
    const char *version = unpack_text(in);
    int daemon = unpack_int(in, NO_DAEMON, record_count - 1);
    int ticket = unpack_int(in, NO_TICKET, INT_MAX);
    const char *host = unpack_text(in);
    int last_parent = unpack_int(in, NO_DAEMON, INT_MAX);
    if (daemon == NO_DAEMON && !closing) {
        daemon = callbacks->identify(ticket, host, version);
        if (daemon != NO_DAEMON && root_state(daemon) == DAEMON_ABSENT)
            admit(record_of(daemon));
    }
    if (daemon <= LOCAL_DAEMON || !is_present(daemon) || closing) {
        link_close(link);
        return;
    }
    daemon_record *record = records[daemon];
    detach(record);
    record->parent = choose_parent(last_parent);
    count_child(record->parent, 1);
    message *answer = MESSAGE(MESSAGE_ASSIGN, daemon, record->parent);
    const daemon_record *parent = record->parent >= 0 ? records[record->parent] : NULL;
    pack_bytes(answer, parent ? &parent->address : &(opal_listener_address){0},
               sizeof(opal_listener_address));
    link_post(link, answer);
    if (record->parent == ROOT)
        adopt(record, link);
    else
        link_close(link);
}

void root_note_ready(int daemon, const opal_listener_address *address)
{
    records[daemon]->state = DAEMON_READY;
    records[daemon]->address = *address;
}

/* Receiving */

/* The child that a daemon reports on, or NULL if that has moved on since. */
static daemon_record *reported_child(message *in)
{
    daemon_record *child = records[unpack_int(in, LOCAL_DAEMON + 1, record_count - 1)];
    return child->parent == in->daemon ? child : NULL;
}

static void handle(message *in)
{
    if (in->type == MESSAGE_ADOPTED) {
        daemon_record *child = reported_child(in);
        if (child)
            attach(child);
    } else if (in->type == MESSAGE_LOST) {
        daemon_record *child = reported_child(in);
        if (child)
            lose(child, unpack_number(in));
    } else if (callbacks->handlers[in->type]) {
        callbacks->handlers[in->type](in);
    } else {
        message_refuse(in);
    }
}

static void receive(daemon_record *record, message *in)
{
    if (in->type == MESSAGE_ACKNOWLEDGE) {
        message_log_trim(&record->log, (uint64_t)unpack_number(in));
        return;
    }
    /* It is a repeat, or it follows a gap and will come again. */
    if (in->sequence != record->log.received + 1)
        return;
    message *acknowledgement = message_log_receive(&record->log, in);
    if (acknowledgement) {
        transmit(record->number, acknowledgement);
        message_release(acknowledgement);
    }
    handle(in);
}

static void on_message(tree_link *link, message *in)
{
    if ((link->daemon == NO_DAEMON) != (in->type == MESSAGE_HELLO))
        message_refuse(in);
    if (in->type == MESSAGE_HELLO) {
        on_hello(link, in);
    } else if (in->type < MESSAGE_ACKNOWLEDGE) {
        in->daemon = link->daemon;
        handle(in);
    } else if (in->daemon >= 0 && is_present(in->daemon)) {
        receive(records[in->daemon], in);
    }
}

static void on_end(tree_link *link, bool silent)
{
    int daemon = link->daemon;
    link_close(link);
    if (daemon != NO_DAEMON) {
        records[daemon]->link = NULL;
        lose(records[daemon], silent);
    }
}

static const link_callbacks from_child = {on_message, on_end};

/* A dialer may connect twice, and keeps one connection. Only that one says hello. */
static void on_incoming(void *unused, const opal_incoming *incoming)
{
    opal_incoming_welcome(incoming);
    link_open(incoming->fd, &from_child);
}

opal_verdict root_listen(tree_contact *contact)
{
    static opal_listener *listener;
    if (!listener)
        listener = opal_listener_new(loop_base(), on_incoming, NULL);
    *contact = (tree_contact){.network_timeout = opal_network_timeout};
    return link_listen(listener, &contact->address);
}

void root_open(int fd, const root_callbacks *given)
{
    callbacks = given;
    daemon_record *local = record_of(LOCAL_DAEMON);
    admit(local);
    local->state = DAEMON_READY;
    local->parent = ROOT;
    adopt(local, link_open(fd, &from_child));
}

/* Out-of-band messages between the two ends of a link, which do not depend on the fabric. */
#include <stdlib.h>
#include <string.h>

#include "mca/common/fabric/link.h"
#include "opal/oob/connection.h"

typedef enum message_kind { PING, HERE, CLOSED, FOR_DRIVER, INVITATION } message_kind;

typedef struct oob_header {
    uint64_t to, from, kind;
    fabric_home home; /* the sender's */
} oob_header;

/* A message on its way to another host. */
typedef struct remote_send {
    opal_list item;
    uint64_t to;
    opal_connection *connection;
} remote_send;

static opal_list remote_sends = OPAL_LIST_INIT(remote_sends);

fabric_home fabric_home_of(const opal_endpoint *endpoint)
{
    return (fabric_home){.oob = endpoint->oob, .listener = endpoint->listener};
}

static bool is_on_host(const fabric_home *home)
{
    return home->oob.host == opal_oob_self()->host;
}

static void drop(remote_send *sending)
{
    opal_list_remove(&sending->item);
    opal_connection_free(sending->connection);
    free(sending);
}

static void note_end(void *context, opal_connection_end end, const char *detail)
{
    remote_send *sending = context;
    fabric_link *link = fabric_link_find(sending->to);
    if (link) {
        link->remote_sends--;
        link->absent = end != OPAL_CONNECTION_DONE;
    }
    drop(sending);
}

static void send_message(const fabric_home *home, oob_header head, const void *data, size_t bytes)
{
    oob_header *whole = opal_alloc(1, sizeof head + bytes);
    *whole = head;
    if (head.kind != CLOSED) /* CLOSED needs no reply, and may precede our endpoint address */
        whole->home = fabric_home_of(opal_self->endpoint);
    memcpy(whole + 1, data, bytes);
    if (is_on_host(home)) {
        opal_oob_send(&home->oob, fabric.subject, whole, sizeof head + bytes, -1);
    } else {
        remote_send *sending = opal_alloc(1, sizeof *sending);
        fabric_link *link = fabric_link_find(head.to);
        sending->to = link ? head.to : 0;
        if (link)
            link->remote_sends++;
        opal_list_append(&remote_sends, &sending->item);
        sending->connection = opal_connection_send(&home->listener, fabric.subject, whole,
                                                   sizeof head + bytes, note_end, sending);
    }
    free(whole);
}

static oob_header header_for(const fabric_link *link, message_kind kind)
{
    return (oob_header){.to = link->instance, .from = fabric_instance, .kind = kind};
}

void fabric_oob_send(fabric_link *link, const void *data, size_t bytes)
{
    send_message(&link->home, header_for(link, FOR_DRIVER), data, bytes);
}

void fabric_invite(fabric_link *link, const fabric_hello *hello, size_t bytes)
{
    send_message(&link->home, header_for(link, INVITATION), hello, bytes);
}

void fabric_ping(fabric_link *link)
{
    link->pinged = true;
    if (link->remote_sends == 0)
        send_message(&link->home, header_for(link, PING), "", 0);
}

bool fabric_is_absent(const fabric_link *link)
{
    return is_on_host(&link->home) ? !opal_oob_alive(&link->home.oob) : link->absent;
}

static void answer(const oob_header *head, message_kind kind)
{
    oob_header reply = {.to = head->from, .from = head->to, .kind = kind};
    send_message(&head->home, reply, "", 0);
}

static void read_message(opal_oob_message *message)
{
    const oob_header *head = (const oob_header *)message->data;
    if (message->bytes < sizeof *head)
        return;
    fabric_link *link = fabric_link_find(head->from);
    if (head->to != fabric_instance) {
        if (head->kind == PING || head->kind == FOR_DRIVER || head->kind == INVITATION)
            answer(head, CLOSED);
    } else if (head->kind == PING) {
        answer(head, HERE);
    } else if (head->kind == HERE && link) {
        link->answers += link->pinged;
        link->pinged = false;
    } else if (head->kind == CLOSED && link) {
        fabric_link_end(link, FABRIC_GONE);
    } else if (head->kind == INVITATION) {
        fabric_take_invitation(fabric_link_to(head->from), (const fabric_hello *)(head + 1),
                               message->bytes - sizeof *head);
    } else if (head->kind == FOR_DRIVER && fabric.take_oob) {
        link = fabric_link_to(head->from);
        link->home = head->home;
        if (link->state == FABRIC_ALIVE)
            fabric.take_oob(link, head + 1, message->bytes - sizeof *head);
    }
}

void fabric_oob_start(void)
{
    opal_oob_subscribe(fabric.subject, read_message);
}

void fabric_oob_stop(void)
{
    opal_oob_subscribe(fabric.subject, NULL);
    OPAL_LIST_EACH (sending, &remote_sends, remote_send, item)
        drop(sending);
}

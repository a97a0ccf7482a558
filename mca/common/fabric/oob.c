/* Letters between the two ends of a link, which go by the contact point and not by the fabric. */
#include <stdlib.h>
#include <string.h>

#include "mca/common/fabric/link.h"
#include "opal/oob/connection.h"

typedef enum message_kind { PING, HERE, CLOSED, FOR_DRIVER, INVITATION } message_kind;

typedef struct oob_header {
    uint64_t to, from, kind;
    fabric_home home; /* the sender's */
} oob_header;

/* A letter on its way to another host. */
typedef struct posting {
    opal_list item;
    uint64_t to;
    opal_connection *connection;
} posting;

static opal_list postings = OPAL_LIST_INIT(postings);

fabric_home fabric_home_of(const opal_endpoint *endpoint)
{
    return (fabric_home){endpoint->oob, endpoint->listener};
}

static bool is_on_host(const fabric_home *home)
{
    return home->oob.host == opal_oob_self()->host;
}

static void drop(posting *oob_message)
{
    opal_list_remove(&oob_message->item);
    opal_connection_free(oob_message->connection);
    free(oob_message);
}

static void note_end(void *context, opal_connection_end end, const char *detail)
{
    posting *oob_message = context;
    fabric_link *link = fabric_link_find(oob_message->to);
    if (link) {
        link->oob_messages--;
        link->absent = end != OPAL_CONNECTION_DONE;
    }
    drop(oob_message);
}

static void send_message(const fabric_home *home, oob_header head, const void *data, size_t bytes)
{
    oob_header *whole = opal_alloc(1, sizeof head + bytes);
    *whole = head;
    if (head.kind != CLOSED) /* which needs no answer, and may be sent before we have a card */
        whole->home = fabric_home_of(opal_self->endpoint);
    memcpy(whole + 1, data, bytes);
    if (is_on_host(home)) {
        opal_oob_send(&home->oob, fabric.subject, whole, sizeof head + bytes, -1);
    } else {
        posting *oob_message = opal_alloc(1, sizeof *oob_message);
        fabric_link *link = fabric_link_find(head.to);
        oob_message->to = link ? head.to : 0;
        if (link)
            link->oob_messages++;
        opal_list_append(&postings, &oob_message->item);
        oob_message->connection = opal_connection_send(&home->listener, fabric.subject, whole,
                                                       sizeof head + bytes, note_end, oob_message);
    }
    free(whole);
}

void fabric_write_message(fabric_link *link, const void *data, size_t bytes)
{
    send_message(&link->home, (oob_header){link->instance, fabric_instance, FOR_DRIVER}, data,
                 bytes);
}

void fabric_invite(fabric_link *link, const fabric_hello *hello, size_t bytes)
{
    send_message(&link->home, (oob_header){link->instance, fabric_instance, INVITATION}, hello,
                 bytes);
}

void fabric_ping(fabric_link *link)
{
    link->pinged = true;
    if (link->oob_messages == 0)
        send_message(&link->home, (oob_header){link->instance, fabric_instance, PING}, "", 0);
}

bool fabric_is_absent(const fabric_link *link)
{
    return is_on_host(&link->home) ? !opal_oob_alive(&link->home.oob) : link->absent;
}

static void answer(const oob_header *head, message_kind kind)
{
    send_message(&head->home, (oob_header){head->from, head->to, kind}, "", 0);
}

static void read_message(opal_oob_message *oob_message)
{
    const oob_header *head = (const oob_header *)oob_message->data;
    if (oob_message->bytes < sizeof *head)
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
                               oob_message->bytes - sizeof *head);
    } else if (head->kind == FOR_DRIVER && fabric.oob_message) {
        link = fabric_link_to(head->from);
        link->home = head->home;
        if (link->state == FABRIC_ALIVE)
            fabric.oob_message(link, head + 1, oob_message->bytes - sizeof *head);
    }
}

void fabric_messages_start(void)
{
    opal_oob_subscribe(fabric.subject, read_message);
}

void fabric_messages_stop(void)
{
    opal_oob_subscribe(fabric.subject, NULL);
    OPAL_LIST_EACH (oob_message, &postings, posting, item)
        drop(oob_message);
}

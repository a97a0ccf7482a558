/* Letters between the two ends of a link, which go by the contact point and not by the fabric. */
#include <stdlib.h>
#include <string.h>

#include "mca/common/fabric/link.h"
#include "opal/oob/connection.h"

typedef enum letter_kind { KNOCK, HERE, CLOSED, FOR_DRIVER, INVITATION } letter_kind;

typedef struct letterhead {
    uint64_t to, from, kind;
    fabric_home home; /* the sender's */
} letterhead;

/* A letter on its way to another host. */
typedef struct posting {
    opal_list item;
    uint64_t to;
    opal_courier *courier;
} posting;

static opal_list postings = OPAL_LIST_INIT(postings);

fabric_home fabric_home_of(const opal_card *card)
{
    return (fabric_home){card->contact, card->door};
}

static bool is_on_host(const fabric_home *home)
{
    return home->contact.host == opal_contact_self()->host;
}

static void drop(posting *letter)
{
    opal_list_remove(&letter->item);
    opal_courier_free(letter->courier);
    free(letter);
}

static void note_end(void *context, opal_courier_end end, const char *detail)
{
    posting *letter = context;
    fabric_link *link = fabric_link_find(letter->to);
    if (link) {
        link->letters--;
        link->absent = end != OPAL_COURIER_DONE;
    }
    drop(letter);
}

static void send_letter(const fabric_home *home, letterhead head, const void *data, size_t bytes)
{
    letterhead *whole = opal_alloc(1, sizeof head + bytes);
    *whole = head;
    if (head.kind != CLOSED) /* which needs no answer, and may be sent before we have a card */
        whole->home = fabric_home_of(opal_self->card);
    memcpy(whole + 1, data, bytes);
    if (is_on_host(home)) {
        opal_contact_send(&home->contact, fabric.subject, whole, sizeof head + bytes, -1);
    } else {
        posting *letter = opal_alloc(1, sizeof *letter);
        fabric_link *link = fabric_link_find(head.to);
        letter->to = link ? head.to : 0;
        if (link)
            link->letters++;
        opal_list_append(&postings, &letter->item);
        letter->courier = opal_courier_send(&home->door, fabric.subject, whole, sizeof head + bytes,
                                            note_end, letter);
    }
    free(whole);
}

void fabric_write_letter(fabric_link *link, const void *data, size_t bytes)
{
    send_letter(&link->home, (letterhead){link->instance, fabric_instance, FOR_DRIVER}, data,
                bytes);
}

void fabric_invite(fabric_link *link, const fabric_hello *hello, size_t bytes)
{
    send_letter(&link->home, (letterhead){link->instance, fabric_instance, INVITATION}, hello,
                bytes);
}

void fabric_knock(fabric_link *link)
{
    link->knocked = true;
    if (link->letters == 0)
        send_letter(&link->home, (letterhead){link->instance, fabric_instance, KNOCK}, "", 0);
}

bool fabric_is_absent(const fabric_link *link)
{
    return is_on_host(&link->home) ? !opal_contact_alive(&link->home.contact) : link->absent;
}

static void answer(const letterhead *head, letter_kind kind)
{
    send_letter(&head->home, (letterhead){head->from, head->to, kind}, "", 0);
}

static void read_letter(opal_letter *letter)
{
    const letterhead *head = (const letterhead *)letter->data;
    if (letter->bytes < sizeof *head)
        return;
    fabric_link *link = fabric_link_find(head->from);
    if (head->to != fabric_instance) {
        if (head->kind == KNOCK || head->kind == FOR_DRIVER || head->kind == INVITATION)
            answer(head, CLOSED);
    } else if (head->kind == KNOCK) {
        answer(head, HERE);
    } else if (head->kind == HERE && link) {
        link->answers += link->knocked;
        link->knocked = false;
    } else if (head->kind == CLOSED && link) {
        fabric_link_end(link, FABRIC_GONE);
    } else if (head->kind == INVITATION) {
        fabric_take_invitation(fabric_link_to(head->from), (const fabric_hello *)(head + 1),
                               letter->bytes - sizeof *head);
    } else if (head->kind == FOR_DRIVER && fabric.letter) {
        link = fabric_link_to(head->from);
        link->home = head->home;
        if (link->state == FABRIC_ALIVE)
            fabric.letter(link, head + 1, letter->bytes - sizeof *head);
    }
}

void fabric_letters_start(void)
{
    opal_contact_subscribe(fabric.subject, read_letter);
}

void fabric_letters_stop(void)
{
    opal_contact_subscribe(fabric.subject, NULL);
    OPAL_LIST_EACH (letter, &postings, posting, item)
        drop(letter);
}

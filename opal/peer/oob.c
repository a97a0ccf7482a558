/* Letters to peers: through the contact point on this host, and by courier to others. */
#include "opal/peer/oob.h"

#include <inttypes.h>
#include <stdlib.h>

#include "opal/framework/pm.h"
#include "opal/oob/connection.h"
#include "opal/util/message.h"

typedef struct whereabouts {
    opal_address contact;
    opal_door door;
} whereabouts;

typedef struct posting {
    opal_list link;
    opal_peer *peer;
    opal_courier *courier;
} posting;

static opal_list postings = OPAL_LIST_INIT(postings);

void opal_peer_publish_whereabouts(void)
{
    whereabouts ours = {*opal_contact_self()};
    if (opal_process.spans_hosts)
        ours.door = opal_door_open(OPAL_DOOR_UNTIL_EXIT);
    opal_pm_put("contact", &ours, sizeof ours);
    opal_pm_commit();
}

static void lose(opal_peer *peer, const char *detail)
{
    if (!peer->failed)
        opal_warn("cannot reach rank %" PRIu64 " on another host (%s).\n"
                  "If it is running, check the link and the firewall.",
                  peer->name.rank, detail);
    opal_peer_fail(peer);
}

static bool find(opal_peer *peer, whereabouts *to)
{
    if (peer->failed)
        return false;
    if (opal_peer_introduced(peer))
        *to = (whereabouts){opal_peer_card(peer)->contact, opal_peer_card(peer)->door};
    else if (peer->name.job != opal_process.job ||
             opal_pm_await((int)peer->name.rank, "contact", to, sizeof *to) != sizeof *to)
        opal_peer_fail(peer);
    return !peer->failed;
}

void opal_peer_await_start(opal_peer *peer)
{
    if (peer->name.job == opal_process.job)
        find(peer, &(whereabouts){0});
}

bool opal_peer_write(opal_peer *peer, uint64_t key, const void *data, size_t bytes)
{
    whereabouts to = {0};
    if (!find(peer, &to))
        return false;
    if (to.contact.host == opal_contact_self()->host)
        return opal_contact_send(&to.contact, key, data, bytes, -1) == 0;
    opal_courier *courier = opal_courier_send(&to.door, key, data, bytes, NULL, NULL);
    if (opal_courier_wait(courier) != OPAL_COURIER_DONE)
        lose(peer, opal_courier_detail(courier));
    opal_courier_free(courier);
    return !peer->failed;
}

static void drop(posting *letter)
{
    opal_list_remove(&letter->link);
    opal_courier_free(letter->courier);
    free(letter);
}

static void on_end(void *context, opal_courier_end end, const char *detail)
{
    posting *letter = context;
    if (end != OPAL_COURIER_DONE)
        lose(letter->peer, detail);
    drop(letter);
}

int opal_peer_post(opal_peer *peer, uint64_t key, const void *data, size_t bytes)
{
    const opal_card *card = opal_peer_card(peer);
    if (opal_peer_on_host(peer))
        return opal_contact_send(&card->contact, key, data, bytes, -1);
    posting *letter = opal_alloc(1, sizeof *letter);
    letter->peer = peer;
    letter->courier = opal_courier_send(&card->door, key, data, bytes, on_end, letter);
    opal_list_append(&postings, &letter->link);
    return 0;
}

void opal_peer_recall_letters(const opal_peer *peer)
{
    OPAL_LIST_EACH (letter, &postings, posting, link)
        if (letter->peer == peer)
            drop(letter);
}

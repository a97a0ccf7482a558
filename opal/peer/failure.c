/* Notices and records the deaths of peers. */
#include <string.h>

#include "opal/framework/pm.h"
#include "opal/peer/table.h"
#include "opal/progress/event.h"

/* No launcher tells us when a process of another job on this host dies, so we poll its socket. One
 * that ends in order sends a farewell first. That may still be unread when we first miss the
 * process, so only the second miss is a failure. */
enum { CHECK_EVERY = 400000000 /* ns */ };

int opal_peer_failures;

static opal_watch *check_timer;
static int watched_count; /* introduced processes of other jobs */

void opal_peer_fail(opal_peer *peer)
{
    if (peer->failed)
        return;
    peer->failed = true;
    opal_peer_failures++;
    if (opal_peers_are_open)
        opal_peer_defer_work(peer);
}

bool opal_peer_has_departed(opal_peer *peer)
{
    if (peer->state == OPAL_PEER_DEPARTED)
        return true;
    const opal_endpoint *endpoint = opal_peer_endpoint(peer);
    uint32_t generation = endpoint->generation;
    if (opal_peer_in_job(peer))
        generation = OPAL_MAX(generation, opal_generation_of((int)peer->name.rank));
    return opal_peer_on_host(peer) && !opal_oob_is_present(&endpoint->oob, generation);
}

void opal_peer_note_death(opal_name name)
{
    opal_peer *peer = opal_peer_get(name);
    opal_peer_fail(peer);
    opal_peer_release(peer);
}

static void read_farewell(opal_oob_message *message)
{
    opal_name name;
    if (message->bytes != sizeof name)
        return;
    memcpy(&name, message->data, sizeof name);
    opal_peer *peer = opal_peer_find(name);
    if (peer && !peer->failed)
        peer->state = OPAL_PEER_DEPARTED;
}

static void check_other_jobs(void *context, int events)
{
    opal_peer *peer;
    for (size_t cursor = 0; (peer = opal_map_next(&opal_peer_table, &cursor));) {
        if (opal_peer_in_job(peer) || !peer->endpoint || peer->state >= OPAL_PEER_DEPARTED ||
            !opal_peer_on_host(peer) || opal_oob_alive(&peer->endpoint->oob))
            continue;
        if (peer->state == OPAL_PEER_MISSED_ONCE)
            opal_peer_fail(peer);
        peer->state = OPAL_PEER_MISSED_ONCE;
    }
}

void opal_peer_watch_other_job(void)
{
    if (watched_count++ == 0) {
        opal_watch_set(check_timer, 0, CHECK_EVERY);
        opal_pm_note_alone(false);
    }
}

void opal_peer_unwatch_other_job(const opal_peer *peer)
{
    OPAL_ASSERT(watched_count > 0);
    if (peer->state == OPAL_PEER_PRESENT)
        opal_oob_send(&peer->endpoint->oob, OPAL_OOB_FAREWELL, &opal_self->name,
                      sizeof opal_self->name, -1);
    if (--watched_count == 0) {
        opal_watch_set(check_timer, 0, 0);
        opal_pm_note_alone(true);
    }
}

void opal_failure_detector_start(void)
{
    check_timer = opal_watch_new(-1, check_other_jobs, NULL);
    opal_oob_subscribe(OPAL_OOB_FAREWELL, read_farewell);
}

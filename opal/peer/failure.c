/* The failure detector. It hears of losses from the launcher, the transports, its own heartbeat
 * connections and its checks of other jobs on this host, and alone decides what follows. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/framework/pm.h"
#include "opal/oob/network.h"
#include "opal/peer/table.h"
#include "opal/progress/event.h"
#include "opal/util/message.h"

/* No launcher tells us when a process of another job on this host dies, so we poll its socket. One
 * that ends in order sends a farewell first. That may still be unread when we first miss the
 * process, so only the second miss is a failure. */
enum { CHECK_EVERY = 400000000 /* ns */ };

enum {
    MAX_HEARTBEATS = 64,
    /* When a rank dies, its launcher should be the first to say so, since it knows why. */
    LAUNCHERS_HEAD_START = 1000000000, /* ns */
};

int opal_peer_failures;

static opal_map heartbeats; /* connections, by the address of their peer */
static opal_map reports;    /* of losses that will end the job, likewise */
static opal_watch *report_timer;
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

void opal_peer_note_death(opal_name name)
{
    opal_peer *peer = opal_peer_get(name);
    opal_peer_fail(peer);
    opal_peer_release(peer);
}

static void end_job(void *context, int events)
{
    opal_fatal("%s", (char *)opal_map_next(&reports, &(size_t){0}));
}

/* A vital peer may be waiting for a send that we have reported as done, so the job must end even if
 * its errors return. */
void opal_peer_lose(opal_peer *peer, bool ended, const char *format, ...)
{
    char how[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(how, sizeof how, format, arguments);
    va_end(arguments);
    char *text = opal_format("cannot reach rank %" PRIu64 "%s%s", peer->name.rank,
                             opal_peer_in_job(peer) ? "" : " of another job", how);
    if (opal_is_vital(peer->name) && !peer->failed) {
        if (!ended)
            opal_fatal("%s", text);
        if (reports.count == 0)
            opal_watch_set(report_timer, 0, LAUNCHERS_HEAD_START);
        free(opal_map_get(&reports, (uintptr_t)peer));
        opal_map_put(&reports, (uintptr_t)peer, text);
        return;
    }
    if (ended || peer->failed)
        opal_verbose(OPAL_TRANSPORT, 1, "%s", text);
    else
        opal_warn("%s", text);
    free(text);
    opal_peer_fail(peer);
}

/* Heartbeat connections */

static void stop_heartbeat(const opal_peer *peer)
{
    opal_connection_free(opal_map_get(&heartbeats, (uintptr_t)peer));
    opal_map_remove(&heartbeats, (uintptr_t)peer);
}

/* A firewall may block the listener but not a fabric, so a connection that was never answered
 * proves nothing. */
static void on_heartbeat_end(void *peer, opal_connection_end end, const char *detail)
{
    if (end == OPAL_CONNECTION_SILENT)
        opal_peer_lose(peer, false,
                       ", as its host has been silent for %" PRId64 " seconds (%s).\n"
                       "That host or the link to it is down. To wait longer, raise "
                       "\"--mca network_timeout\".",
                       opal_network_timeout, detail);
    else if (end == OPAL_CONNECTION_BROKEN)
        opal_peer_lose(peer, true, ", which has ended without finalising MPI.");
    stop_heartbeat(peer);
}

void opal_heartbeat_start(opal_peer *peer)
{
    if (opal_peer_on_host(peer) || opal_map_get(&heartbeats, (uintptr_t)peer) ||
        heartbeats.count == MAX_HEARTBEATS)
        return;
    opal_map_put(&heartbeats, (uintptr_t)peer,
                 opal_connection_heartbeat(&opal_peer_endpoint(peer)->listener,
                                           OPAL_SERVICE_TRANSPORTS, on_heartbeat_end, peer));
}

void opal_failure_detector_forget(const opal_peer *peer)
{
    stop_heartbeat(peer);
    free(opal_map_get(&reports, (uintptr_t)peer));
    opal_map_remove(&reports, (uintptr_t)peer);
    if (reports.count == 0)
        opal_watch_set(report_timer, 0, 0);
}

/* Processes that leave in order */

/* Survivors must not wait for a rank that has closed its transports and lives on. On other hosts
 * they learn of that through the launcher. */
static char *departure_key(uint32_t generation)
{
    return opal_format("closed%" PRIu32, generation);
}

void opal_peers_publish_departure(void)
{
    if (!opal_process.fault_tolerant || opal_process.local_size == opal_process.size)
        return;
    char *key = departure_key(opal_self->endpoint->generation);
    opal_pm_put(key, "", 1);
    free(key);
}

/* Callers ask in a loop, and each question goes all the way to mpirun. */
static bool has_published_departure(const opal_peer *peer, uint32_t generation)
{
    static int64_t last_asked;
    if (!opal_process.fault_tolerant || !opal_peer_in_job(peer) ||
        opal_now() - last_asked < CHECK_EVERY)
        return false;
    char *key = departure_key(generation), value;
    bool found = opal_pm_get((int)peer->name.rank, key, &value, sizeof value) > 0;
    free(key);
    last_asked = found ? 0 : opal_now();
    return found;
}

bool opal_peer_has_departed(opal_peer *peer)
{
    if (peer->state == OPAL_PEER_DEPARTED)
        return true;
    const opal_endpoint *endpoint = opal_peer_endpoint(peer);
    uint32_t generation = endpoint->generation;
    if (opal_peer_in_job(peer))
        generation = OPAL_MAX(generation, opal_generation_of((int)peer->name.rank));
    if (!opal_peer_on_host(peer))
        return has_published_departure(peer, generation);
    return !opal_oob_is_present(&endpoint->oob, generation);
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
    report_timer = opal_watch_new(-1, end_job, NULL);
    check_timer = opal_watch_new(-1, check_other_jobs, NULL);
    opal_oob_subscribe(OPAL_OOB_FAREWELL, read_farewell);
}

/* The table of peers, from introduction to farewell. */
#include "opal/peer/peer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "opal/framework/pm.h"
#include "opal/peer/endpoint.h"
#include "opal/peer/fallback.h"
#include "opal/peer/heartbeat.h"
#include "opal/peer/oob.h"
#include "opal/pmi/client.h"
#include "opal/progress/event.h"
#include "opal/progress/thread.h"
#include "opal/util/map.h"
#include "opal/util/message.h"

/* No launcher tells us when a process of another job dies, so we look. One that ends in order says
 * farewell first; that letter may be unread when we first miss it. */
enum { PRESENT, MISSED_ONCE, DEPARTED, MOURNED /* the layer above has heard of its failure */ };
enum { ROLL_CALL_EVERY = 400000000 /* ns */ };

opal_peer *opal_self;
opal_peer_hooks opal_peer_events;
int opal_peer_failures;

static opal_map peers;
static bool is_open, job_has_met;
static uint32_t generation;
static opal_watch *roll_call_timer;
static int strangers; /* introduced processes of other jobs */
static opal_list deferred_work = OPAL_LIST_INIT(deferred_work);

static uint64_t key_of(opal_name name)
{
    return opal_mix(name.job, name.rank);
}

static bool in_job(const opal_peer *peer)
{
    return peer->name.job == opal_process.job && peer->name.rank < (uint64_t)opal_process.size;
}

static const opal_transport_ops *transport_at(int index)
{
    const opal_component *component = opal_registry_component(OPAL_TRANSPORT, index);
    return component ? component->ops : NULL;
}

opal_peer *opal_peer_get(opal_name name)
{
    opal_peer *peer = opal_map_get(&peers, key_of(name));
    if (!peer) {
        peer = opal_alloc(1, sizeof *peer);
        peer->name = name;
        opal_list_init(&peer->deferred);
        opal_map_put(&peers, key_of(name), peer);
        if (opal_pm_is_dead(name.job, name.rank))
            opal_peer_fail(peer);
    }
    return opal_peer_retain(peer);
}

/* Ending */

static void disconnect(opal_peer *peer)
{
    const opal_transport_ops *transport = peer->transport;
    peer->transport = NULL;
    if (transport)
        transport->disconnect(peer);
    peer->link = NULL;
}

static void drop_endpoint(opal_peer *peer)
{
    opal_heartbeat_stop(peer);
    opal_peer_recall_messages(peer);
    if (peer->endpoint && !in_job(peer)) {
        if (peer->standing == PRESENT)
            opal_oob_send(&peer->endpoint->oob, OPAL_OOB_FAREWELL, &opal_self->name,
                          sizeof opal_self->name, -1);
        if (--strangers == 0) {
            opal_watch_set(roll_call_timer, 0, 0);
            opal_pm_note_alone(true);
        }
    }
    free(peer->endpoint);
    peer->endpoint = NULL;
}

static void cut_links(opal_peer *peer)
{
    if (peer->channel)
        opal_peer_events.forget(peer);
    peer->channel = NULL;
    disconnect(peer);
    for (int i = 0; transport_at(i); i++)
        if (transport_at(i)->forget)
            transport_at(i)->forget(peer);
    drop_endpoint(peer);
}

static void destroy(opal_peer *peer)
{
    peer->references = 1; /* the hooks may retain and release it */
    if (is_open)
        cut_links(peer);
    opal_list_remove(&peer->deferred);
    opal_map_remove(&peers, key_of(peer->name));
    free(peer);
}

static int do_all_deferred_work(void);
static const opal_poller deferred_poller = {do_all_deferred_work, NULL};

/* Failures and frees wait for this point, where no transport is in the middle of anything. */
static int do_all_deferred_work(void)
{
    int count = 0;
    for (; !opal_list_empty(&deferred_work); count++) {
        opal_peer *peer = OPAL_CONTAINER(deferred_work.next, opal_peer, deferred);
        opal_list_remove(&peer->deferred);
        if (peer->failed && peer->standing != MOURNED) {
            peer->standing = MOURNED;
            peer->references++;
            for (int i = 0; transport_at(i); i++)
                if (transport_at(i)->drain)
                    transport_at(i)->drain(peer);
            disconnect(peer);
            opal_peer_events.failed(peer);
            peer->references--;
        }
        if (peer->references == 0 && !in_job(peer))
            destroy(peer);
    }
    opal_poller_remove(&deferred_poller);
    return count;
}

static void defer_work(opal_peer *peer)
{
    opal_list_remove(&peer->deferred);
    opal_list_append(&deferred_work, &peer->deferred);
    opal_poller_add(&deferred_poller);
}

void opal_peer_dismiss(opal_peer *peer)
{
    if (peer->references == 0 && !in_job(peer))
        defer_work(peer);
}

void opal_peer_release(opal_peer *peer)
{
    if (--peer->references > 0 || in_job(peer) || (is_open && !peer->endpoint))
        return;
    if (is_open && opal_progressing)
        defer_work(peer);
    else
        destroy(peer);
}

void opal_peer_fail(opal_peer *peer)
{
    if (peer->failed)
        return;
    peer->failed = true;
    opal_peer_failures++;
    if (is_open)
        defer_work(peer);
}

bool opal_peer_has_departed(opal_peer *peer)
{
    if (peer->standing == DEPARTED)
        return true;
    const opal_endpoint *endpoint = opal_peer_endpoint(peer);
    return opal_peer_on_host(peer) && !opal_oob_is_present(&endpoint->oob, endpoint->generation);
}

void opal_peer_note_death(opal_name name)
{
    opal_peer *peer = opal_peer_get(name);
    opal_peer_fail(peer);
    opal_peer_release(peer);
}

static void read_farewell(opal_oob_message *oob_message)
{
    opal_name name;
    if (oob_message->bytes != sizeof name)
        return;
    memcpy(&name, oob_message->data, sizeof name);
    opal_peer *peer = opal_map_get(&peers, key_of(name));
    if (peer && !peer->failed)
        peer->standing = DEPARTED;
}

static void call_roll(void *context, int events)
{
    opal_peer *peer;
    for (size_t cursor = 0; (peer = opal_map_next(&peers, &cursor));) {
        if (in_job(peer) || !peer->endpoint || peer->standing >= DEPARTED ||
            !opal_peer_on_host(peer) || opal_oob_alive(&peer->endpoint->oob))
            continue;
        if (peer->standing == MISSED_ONCE)
            opal_peer_fail(peer);
        peer->standing = MISSED_ONCE;
    }
}

/* Cards */

/* Takes over the card. */
static void accept_endpoint(opal_peer *peer, opal_endpoint *endpoint)
{
    const opal_endpoint *old = peer->endpoint;
    if (peer == opal_self ||
        (old && (endpoint->generation < old->generation ||
                 (endpoint->generation == old->generation && endpoint->bytes <= old->bytes &&
                  (old->listener.port || !endpoint->listener.port))))) {
        free(endpoint);
    } else {
        if (old && endpoint->generation > old->generation)
            disconnect(peer);
        if (!old && !in_job(peer) && strangers++ == 0) {
            opal_watch_set(roll_call_timer, 0, ROLL_CALL_EVERY);
            opal_pm_note_alone(false);
        }
        free(peer->endpoint);
        peer->endpoint = endpoint;
        if (!in_job(peer))
            opal_heartbeat_start(peer);
    }
    if (!peer->failed)
        peer->standing = PRESENT;
    opal_peer_events.introduced(peer);
}

opal_peer *opal_peer_introduce(const void *bytes, size_t available, size_t *used)
{
    opal_endpoint *endpoint = opal_endpoint_read(bytes, available);
    if (!endpoint)
        return NULL;
    *used = endpoint->bytes;
    opal_peer *peer = opal_peer_get(endpoint->name);
    accept_endpoint(peer, endpoint);
    return peer;
}

static void fetch_endpoint(opal_peer *peer)
{
    char bytes[OPAL_ENDPOINT_MAX];
    ssize_t length = opal_pm_get((int)peer->name.rank, "card", bytes, sizeof bytes);
    opal_endpoint *endpoint = length < 0 ? NULL : opal_endpoint_read(bytes, length);
    if (endpoint)
        accept_endpoint(peer, endpoint);
}

bool opal_peer_introduced(const opal_peer *peer)
{
    return peer->endpoint || (job_has_met && in_job(peer));
}

const opal_endpoint *opal_peer_endpoint(opal_peer *peer)
{
    if (!peer->endpoint && opal_peer_introduced(peer))
        fetch_endpoint(peer);
    if (!peer->endpoint && opal_process.fault_tolerant && in_job(peer)) {
        /* It died before it published one. */
        peer->endpoint = opal_alloc(1, sizeof *peer->endpoint);
        *peer->endpoint = (opal_endpoint){.bytes = sizeof *peer->endpoint, .name = peer->name};
        opal_peer_fail(peer);
    }
    if (!peer->endpoint)
        opal_fatal("cannot learn where rank %" PRIu64 " is.", peer->name.rank);
    return peer->endpoint;
}

void opal_peers_meet_job(void)
{
    opal_pm_put("card", opal_self->endpoint, opal_self->endpoint->bytes);
    opal_pm_fence();
    job_has_met = true;
    opal_peer *peer; /* cards from an earlier session may be stale */
    for (size_t cursor = 0; (peer = opal_map_next(&peers, &cursor));)
        if (peer->endpoint && peer != opal_self && in_job(peer))
            fetch_endpoint(peer);
}

/* Links */

static opal_route route_to(opal_peer *peer)
{
    return opal_endpoint_route(opal_self->endpoint, opal_peer_endpoint(peer));
}

void opal_peer_connect(opal_peer *peer)
{
    if (peer == opal_self) {
        peer->transport = &opal_loopback;
        return;
    }
    opal_route route = route_to(peer);
    if (peer->failed)
        return;
    const char *whose = in_job(peer) ? "" : " of another job";
    if (!route.transport)
        opal_fatal("has no transport in common with rank %" PRIu64 "%s, which is on %s host.\n"
                   "Give both the same \"--mca transport\", and run \"ompi_info --probe\" there.",
                   peer->name.rank, whose, opal_peer_on_host(peer) ? "the same" : "another");
    const opal_transport_ops *ops = route.transport->ops;
    opal_verdict verdict = ops->connect(peer, route.address, route.address_bytes);
    if (!verdict.ok)
        opal_fatal("cannot reach rank %" PRIu64 "%s through transport \"%s\".\n%s", peer->name.rank,
                   whose, route.transport->name, verdict.reason);
    peer->transport = ops;
    opal_verbose(OPAL_TRANSPORT, 10, "reaches rank %" PRIu64 "%s through %s.", peer->name.rank,
                 whose, route.transport->name);
    if (strcmp(route.transport->name, "tcp") == 0 && !opal_peer_on_host(peer))
        opal_fallback_note(peer);
}

bool opal_peer_on_host(opal_peer *peer)
{
    return opal_peer_endpoint(peer)->oob.host == opal_oob_self()->host;
}

bool opal_peer_shares_memory(opal_peer *peer)
{
    if (peer == opal_self || peer->transport)
        return peer == opal_self || peer->transport->shares_memory;
    const opal_component *transport = route_to(peer).transport;
    return transport && ((const opal_transport_ops *)transport->ops)->shares_memory;
}

_Atomic uint64_t *opal_peer_claim_words(opal_peer *peer)
{
    _Atomic uint64_t *words = NULL;
    for (int i = 0; !words && transport_at(i); i++)
        if (transport_at(i)->claim_words)
            words = transport_at(i)->claim_words(peer, false);
    return words;
}

/* Opening and closing */

/* A network always has work outstanding. Its libraries and queues hold data that the program takes
 * for sent, and a peer's connection or cancellation may come at any time and needs an answer. */
static void note_network(bool in_use)
{
    static bool was_in_use;
    opal_outstanding_work += in_use - was_in_use;
    was_in_use = in_use;
}

static void make_endpoint(void)
{
    for (int i = 0; transport_at(i); i++)
        if (!transport_at(i)->shares_memory)
            note_network(true);
    free(opal_self->endpoint);
    opal_self->endpoint = opal_endpoint_make(opal_self->name, generation);
    if (opal_process.spans_hosts) {
        opal_listener_open(OPAL_LISTENER_UNTIL_EXIT);
        opal_self->endpoint->listener = opal_listener_open(OPAL_LISTENER_TRANSPORTS);
    }
}

static bool widening; /* loading lets in other threads, which need the new card too */

void opal_peers_widen(void)
{
    for (opal_waiter waiter = {0}; widening;)
        opal_wait(&waiter);
    if (opal_process.spans_hosts)
        return;
    opal_process.spans_hosts = widening = true;
    for (int i = 0; transport_at(i); i++)
        if (transport_at(i)->widen)
            transport_at(i)->widen();
    opal_registry_widen(OPAL_TRANSPORT);
    make_endpoint();
    widening = false;
    opal_wake_threads();
}

opal_verdict opal_peers_open(const opal_peer_hooks *hooks)
{
    int error = opal_oob_open();
    if (error)
        return opal_unavailable("cannot open a Unix socket: %s.", strerror(error));
    if (!opal_self) {
        opal_self = opal_peer_get((opal_name){opal_process.job, opal_process.rank});
        roll_call_timer = opal_watch_new(-1, call_roll, NULL);
        opal_oob_subscribe(OPAL_OOB_FAREWELL, read_farewell);
        opal_peer_publish_whereabouts();
    }
    opal_peer_events = *hooks;
    opal_verdict verdict = opal_registry_acquire(OPAL_TRANSPORT);
    if (!verdict.ok)
        return verdict;
    if ((error = opal_oob_show_presence(++generation))) {
        opal_registry_release(OPAL_TRANSPORT);
        return opal_unavailable("cannot open a Unix socket: %s.", strerror(error));
    }
    if (opal_process.spans_hosts)
        opal_registry_widen(OPAL_TRANSPORT);
    make_endpoint();
    is_open = true;
    opal_fallback_listen();
    opal_pm_report_deaths(true);
    return verdict;
}

bool opal_peers_idle(void)
{
    for (int i = 0; transport_at(i); i++)
        if (transport_at(i)->idle && !transport_at(i)->idle())
            return false;
    return opal_oob_idle() && opal_fallback_idle() && opal_list_empty(&deferred_work);
}

void opal_peers_close(void)
{
    opal_oob_withdraw_presence();
    opal_pm_report_deaths(false);
    note_network(false);
    size_t count = peers.count, cursor = 0;
    opal_peer **all = opal_alloc(count, sizeof(opal_peer *));
    for (size_t i = 0; i < count; i++)
        all[i] = opal_peer_retain(opal_map_next(&peers, &cursor));
    for (size_t i = 0; i < count; i++)
        cut_links(all[i]);
    opal_listener_close(OPAL_LISTENER_TRANSPORTS);
    is_open = job_has_met = false;
    for (size_t i = 0; i < count; i++) {
        opal_list_remove(&all[i]->deferred);
        opal_peer_release(all[i]);
    }
    free(all);
    opal_registry_release(OPAL_TRANSPORT);
}

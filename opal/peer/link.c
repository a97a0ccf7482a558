/* Exchanges endpoint addresses with peers, and makes and ends the links to them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "opal/framework/pm.h"
#include "opal/oob/service.h"
#include "opal/peer/endpoint.h"
#include "opal/peer/fallback.h"
#include "opal/peer/heartbeat.h"
#include "opal/peer/oob.h"
#include "opal/peer/table.h"
#include "opal/progress/thread.h"
#include "opal/util/message.h"

static bool job_has_published;
static uint32_t generation;

/* The peers' endpoint addresses */

/* Within one generation an endpoint address only grows, by network transports and a listener. */
static bool supersedes(const opal_endpoint *endpoint, const opal_endpoint *old)
{
    if (endpoint->generation != old->generation)
        return endpoint->generation > old->generation;
    return endpoint->bytes > old->bytes || (endpoint->listener.port && !old->listener.port);
}

/* Takes ownership of `endpoint`. */
static void accept_endpoint(opal_peer *peer, opal_endpoint *endpoint)
{
    const opal_endpoint *old = peer->endpoint;
    if (peer == opal_self || (old && !supersedes(endpoint, old))) {
        free(endpoint);
    } else {
        if (old && endpoint->generation > old->generation)
            opal_peer_disconnect(peer);
        if (!old && !opal_peer_in_job(peer))
            opal_peer_watch_other_job();
        free(peer->endpoint);
        peer->endpoint = endpoint;
        if (!opal_peer_in_job(peer))
            opal_heartbeat_start(peer);
    }
    if (!peer->failed)
        peer->standing = OPAL_PEER_PRESENT;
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
    return peer->endpoint || (job_has_published && opal_peer_in_job(peer));
}

const opal_endpoint *opal_peer_endpoint(opal_peer *peer)
{
    if (!peer->endpoint && opal_peer_introduced(peer))
        fetch_endpoint(peer);
    if (!peer->endpoint && opal_process.fault_tolerant && opal_peer_in_job(peer)) {
        /* It died before it published one. */
        peer->endpoint = opal_alloc(1, sizeof *peer->endpoint);
        *peer->endpoint = (opal_endpoint){.bytes = sizeof *peer->endpoint, .name = peer->name};
        opal_peer_fail(peer);
    }
    if (!peer->endpoint)
        opal_fatal("cannot learn where rank %" PRIu64 " is.", peer->name.rank);
    return peer->endpoint;
}

void opal_peers_exchange_endpoints(void)
{
    opal_pm_put("card", opal_self->endpoint, opal_self->endpoint->bytes);
    opal_pm_fence();
    job_has_published = true;
    opal_peer *peer; /* endpoint addresses from an earlier session may be stale */
    for (size_t cursor = 0; (peer = opal_map_next(&opal_peer_table, &cursor));)
        if (peer->endpoint && peer != opal_self && opal_peer_in_job(peer))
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
    const char *whose = opal_peer_in_job(peer) ? "" : " of another job";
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
    for (int i = 0; !words && opal_transport_at(i); i++)
        if (opal_transport_at(i)->claim_words)
            words = opal_transport_at(i)->claim_words(peer, false);
    return words;
}

void opal_peer_disconnect(opal_peer *peer)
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
    if (peer->endpoint && !opal_peer_in_job(peer))
        opal_peer_unwatch_other_job(peer);
    free(peer->endpoint);
    peer->endpoint = NULL;
}

void opal_peer_cut_links(opal_peer *peer)
{
    if (peer->channel)
        opal_peer_events.forget(peer);
    peer->channel = NULL;
    opal_peer_disconnect(peer);
    for (int i = 0; opal_transport_at(i); i++)
        if (opal_transport_at(i)->forget)
            opal_transport_at(i)->forget(peer);
    drop_endpoint(peer);
}

/* Our own endpoint address */

/* An open network transport always counts as outstanding work. Its libraries and queues hold data
 * of sends that have already completed, and a peer's connection or cancellation may arrive at any
 * time and needs an answer. */
static void note_network(bool in_use)
{
    static bool was_in_use;
    opal_outstanding_work += in_use - was_in_use;
    was_in_use = in_use;
}

static void make_endpoint(void)
{
    for (int i = 0; opal_transport_at(i); i++)
        if (!opal_transport_at(i)->shares_memory)
            note_network(true);
    free(opal_self->endpoint);
    opal_self->endpoint = opal_endpoint_make(opal_self->name, generation);
    if (opal_process.spans_hosts) {
        opal_service_open_heartbeat(OPAL_SERVICE_UNTIL_EXIT);
        opal_self->endpoint->listener = opal_service_open_heartbeat(OPAL_SERVICE_TRANSPORTS);
    }
}

static bool widening; /* loading lets in other threads, which must wait for the new address */

void opal_peers_widen(void)
{
    for (opal_waiter waiter = {0}; widening;)
        opal_wait(&waiter);
    if (opal_process.spans_hosts)
        return;
    opal_process.spans_hosts = widening = true;
    for (int i = 0; opal_transport_at(i); i++)
        if (opal_transport_at(i)->widen)
            opal_transport_at(i)->widen();
    opal_registry_widen(OPAL_TRANSPORT);
    make_endpoint();
    widening = false;
    opal_wake_threads();
}

int opal_links_open(void)
{
    int error = opal_oob_show_presence(++generation);
    if (error)
        return error;
    if (opal_process.spans_hosts)
        opal_registry_widen(OPAL_TRANSPORT);
    make_endpoint();
    return 0;
}

void opal_links_close(void)
{
    note_network(false);
    opal_service_close(OPAL_SERVICE_TRANSPORTS);
    job_has_published = false;
}

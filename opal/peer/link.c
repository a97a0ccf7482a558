/* Makes our endpoint address, and makes and ends the links to peers. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "opal/peer/endpoint.h"
#include "opal/peer/fallback.h"
#include "opal/peer/table.h"
#include "opal/progress/thread.h"
#include "opal/util/message.h"

static uint32_t generation;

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
    opal_peer_look_up(peer, NULL);
    if (opal_peer_is_being_looked_up(peer))
        return;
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
    opal_failure_detector_forget(peer);
}

static void drop_endpoint(opal_peer *peer)
{
    if (peer->endpoint && !opal_peer_in_job(peer))
        opal_peer_unwatch_other_job(peer);
    free(peer->endpoint);
    peer->endpoint = NULL;
    peer->endpoint_is_current = peer->unpublished = false;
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
    opal_self->endpoint_is_current = true;
    if (opal_process.spans_hosts) {
        opal_service_open_heartbeat(OPAL_SERVICE_UNTIL_EXIT);
        opal_self->endpoint->listener = opal_service_open_heartbeat(OPAL_SERVICE_TRANSPORTS);
    }
}

/* Loading lets in other threads, which must wait for the new address. */
static bool opening_network;

void opal_peers_open_network(void)
{
    for (opal_waiter waiter = {0}; opening_network;)
        opal_wait(&waiter);
    if (opal_process.spans_hosts)
        return;
    opal_process.spans_hosts = opening_network = true;
    for (int i = 0; opal_transport_at(i); i++)
        if (opal_transport_at(i)->widen)
            opal_transport_at(i)->widen();
    opal_registry_widen(OPAL_TRANSPORT);
    make_endpoint();
    opening_network = false;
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
}

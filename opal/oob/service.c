/* Hands each connection from the listener to its service, and keeps the heartbeat connections. */
#include "opal/oob/service.h"

#include <pthread.h>
#include <stdlib.h>

#include "opal/oob/local.h"
#include "opal/oob/network.h"
#include "opal/progress/event.h"
#include "opal/util/map.h"
#include "opal/util/message.h"

typedef struct client {
    opal_list link;
    opal_incoming incoming;
    opal_watch *watch;
} client;

static opal_listener *listener;
static opal_map services; /* each to a pointer to its opal_incoming_fn */
static opal_list heartbeats = OPAL_LIST_INIT(heartbeats);

/* The event loop leaves new connections here, as it may run without the lock. */
static opal_list arrivals = OPAL_LIST_INIT(arrivals);
static opal_watch *dispatcher;

/* Nothing but its end ever arrives on a heartbeat connection. */
static void end_heartbeat(void *context, int events)
{
    client *current = context;
    send(current->incoming.fd, "", 1, MSG_NOSIGNAL);
    opal_list_remove(&current->link);
    opal_watch_free(current->watch);
    close(current->incoming.fd);
    free(current);
}

static void keep_heartbeat(const opal_incoming *incoming)
{
    client *current = opal_alloc(1, sizeof *current);
    current->incoming = *incoming;
    current->watch = opal_watch_new(incoming->fd, end_heartbeat, current);
    opal_watch_set(current->watch, OPAL_READABLE, 0);
    opal_list_append(&heartbeats, &current->link);
}

static void serve(const opal_incoming *incoming)
{
    opal_incoming_fn **accepted = opal_map_get(&services, incoming->request.service);
    if (incoming->request.service == OPAL_SERVICE_MESSAGE && listener) {
        opal_incoming_welcome(incoming);
        opal_oob_receive(incoming->fd, 0, true);
    } else if (!accepted) {
        opal_incoming_refuse(incoming);
    } else if (*accepted) {
        (*accepted)(NULL, incoming);
    } else {
        opal_incoming_welcome(incoming);
        keep_heartbeat(incoming);
    }
}

static void dispatch(void *context, int events)
{
    OPAL_LIST_EACH (current, &arrivals, client, link) {
        opal_list_remove(&current->link);
        serve(&current->incoming);
        free(current);
    }
}

static void on_incoming(void *context, const opal_incoming *incoming)
{
    client *current = opal_alloc(1, sizeof *current);
    current->incoming = *incoming;
    opal_list_append(&arrivals, &current->link);
    opal_watch_trigger(dispatcher);
}

/* A forked child must not make its parent seem alive. */
static void close_in_child(void)
{
    if (listener)
        opal_listener_close_in_child(listener);
    listener = NULL;
}

/* Refuses the heartbeat connections that arrived after our last progress, so that they do not take
 * an orderly exit for a death. */
__attribute__((destructor)) static void close_at_exit(void)
{
    if (services.count == 1 && opal_map_get(&services, OPAL_SERVICE_UNTIL_EXIT))
        opal_service_close(OPAL_SERVICE_UNTIL_EXIT);
}

opal_verdict opal_service_open(uint64_t service, int scope, opal_incoming_fn *accepted,
                               opal_listener_address *address)
{
    struct event_base *base = opal_event_base();
    if (!dispatcher) {
        dispatcher = opal_watch_new(-1, dispatch, NULL);
        pthread_atfork(NULL, NULL, close_in_child);
    }
    if (!listener)
        listener = opal_listener_new(base, on_incoming, NULL);
    opal_verdict verdict = opal_listener_listen(listener, scope);
    if (!verdict.ok && !accepted && !opal_interfaces_read(&(opal_interfaces){0}).ok)
        verdict = opal_available();
    *address = opal_listener_get_address(listener);
    if (verdict.ok && !opal_map_get(&services, service)) {
        opal_incoming_fn **entry = opal_alloc(1, sizeof *entry);
        *entry = accepted;
        opal_map_put(&services, service, entry);
    }
    return verdict;
}

opal_listener_address opal_service_open_heartbeat(uint64_t service)
{
    opal_listener_address address;
    opal_verdict verdict = opal_service_open(service, OPAL_SCOPE_NETWORK, NULL, &address);
    if (!verdict.ok)
        opal_fatal("%s.", verdict.reason);
    return address;
}

void opal_service_close(uint64_t service)
{
    opal_incoming_fn **entry = opal_map_get(&services, service);
    if (!entry)
        return;
    free(entry);
    opal_map_remove(&services, service);
    if (!listener)
        return;
    OPAL_LIST_EACH (current, &heartbeats, client, link)
        if (current->incoming.request.service == service)
            end_heartbeat(current, 0);
    if (services.count == 0) {
        opal_event_base();
        opal_listener_free(listener);
        listener = NULL;
        dispatch(NULL, 0);
    }
}

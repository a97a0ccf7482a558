/* Hands each connection from the listener to its service, and receives out-of-band messages and
 * heartbeat connections from other hosts. */
#include "opal/oob/service.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "opal/oob/network.h"
#include "opal/oob/oob.h"
#include "opal/progress/event.h"
#include "opal/util/map.h"
#include "opal/util/message.h"

typedef struct client {
    opal_list link;
    opal_incoming incoming;
    opal_watch *watch;
    opal_oob_message *message; /* NULL for a heartbeat connection */
    size_t received;
} client;

static opal_listener *listener;
static opal_map services; /* each to a pointer to its opal_incoming_fn */
static opal_list clients = OPAL_LIST_INIT(clients);

/* The event loop leaves new connections here, as it may run without the lock. */
static opal_list arrivals = OPAL_LIST_INIT(arrivals);
static opal_watch *dispatcher;

static void drop(client *current, bool in_order)
{
    if (in_order)
        send(current->incoming.fd, "", 1, MSG_NOSIGNAL);
    opal_list_remove(&current->link);
    opal_watch_free(current->watch);
    close(current->incoming.fd);
    free(current->message);
    free(current);
}

static void on_readable(void *context, int events)
{
    client *current = context;
    opal_oob_message *message = current->message;
    ssize_t got = 0;
    if (message)
        got = recv(current->incoming.fd, message->data + current->received,
                   message->bytes + 1 - current->received, 0);
    if (got > 0) {
        current->received += got;
        if (current->received <= message->bytes)
            return;
        current->message = NULL;
        drop(current, true);
        opal_oob_deliver(message);
    } else if (got == 0 || errno != EAGAIN) {
        drop(current, false);
    }
}

static opal_oob_message *new_message(const uint64_t *arguments)
{
    uint64_t bytes = arguments[OPAL_MESSAGE_BYTES];
    opal_oob_message *message =
        bytes <= OPAL_OOB_MAX_BYTES ? malloc(sizeof *message + bytes + 1) : NULL;
    if (message)
        *message = (opal_oob_message){.key = arguments[OPAL_MESSAGE_KEY],
                                      .from.host = arguments[OPAL_MESSAGE_FROM_HOST],
                                      .from.id = arguments[OPAL_MESSAGE_FROM_ID],
                                      .fd = -1,
                                      .bytes = bytes};
    return message;
}

/* Returns whether it keeps the client. */
static bool serve(client *current)
{
    const opal_incoming *incoming = &current->incoming;
    opal_incoming_fn **accepted = opal_map_get(&services, incoming->request.service);
    if (accepted && *accepted) {
        (*accepted)(NULL, incoming);
        return false;
    }
    if (incoming->request.service == OPAL_SERVICE_MESSAGE && listener)
        current->message = new_message(incoming->request.arguments);
    if (!accepted && !current->message) {
        opal_incoming_refuse(incoming);
        return false;
    }
    opal_incoming_welcome(incoming, 0);
    opal_list_append(&clients, &current->link);
    current->watch = opal_watch_new(incoming->fd, on_readable, current);
    opal_watch_set(current->watch, OPAL_READABLE, 0);
    return true;
}

static void dispatch(void *context, int events)
{
    OPAL_LIST_EACH (current, &arrivals, client, link) {
        opal_list_remove(&current->link);
        if (!serve(current))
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
    if (!verdict.ok && opal_interfaces_read(&(opal_interfaces){0}).ok)
        opal_fatal("%s.", verdict.reason);
    return verdict.ok ? address : (opal_listener_address){0};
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
    OPAL_LIST_EACH (current, &clients, client, link) {
        if (current->incoming.request.service == service)
            drop(current, true);
        else if (services.count == 0)
            drop(current, false);
    }
    if (services.count == 0) {
        opal_event_base();
        opal_listener_free(listener);
        listener = NULL;
        dispatch(NULL, 0);
    }
}

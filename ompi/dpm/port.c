/* The ports that this process has open. Each has a listening socket, so that a caller learns at
 * once that a port is closed, even while its owner computes. Callers on other hosts hold a
 * heartbeat connection instead. */
#include "ompi/dpm/port.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "generated/dpm.h"
#include "ompi/core/error.h"
#include "ompi/core/session.h"
#include "opal/oob/connection.h"
#include "opal/oob/unix.h"
#include "opal/param/param.h"
#include "opal/registry/plugin.h"
#include "opal/util/map.h"

typedef struct open_port {
    ompi_port port;
    int listening_socket;
} open_port;

typedef struct label {
    char text[48];
} label;

static opal_map open_ports; /* by key */
static opal_map heartbeats; /* heartbeat connections to ports on other hosts, by key */

static bool remote_callers;

static const opal_param params[] = {
    {"dpm_remote_callers", OPAL_PARAM_BOOL, &remote_callers, "true", .level = 2,
     .help = "Let processes on other hosts connect to a port from MPI_Open_port"},
    {0}};
OPAL_CORE_PARAMS(params)

uint64_t ompi_port_key(const ompi_port *port)
{
    return opal_hash(0, port->secret, sizeof port->secret);
}

/* Any user can see a label. It holds a 64-bit hash, so it cannot give away the 128-bit secret. */
static label label_of(const ompi_port *port)
{
    label result;
    snprintf(result.text, sizeof result.text, "%u-port-%016" PRIx64, geteuid(),
             ompi_port_key(port));
    return result;
}

static open_port *find(const ompi_port *port)
{
    open_port *entry = opal_map_get(&open_ports, ompi_port_key(port));
    return entry && memcmp(&entry->port, port, sizeof *port) == 0 ? entry : NULL;
}

static void close_entry(open_port *entry)
{
    uint64_t key = ompi_port_key(&entry->port);
    opal_map_remove(&open_ports, key);
    opal_unix_unbind(entry->listening_socket);
    opal_service_close(key);
    free(entry);
    for (opal_oob_message *request; (request = opal_oob_take(key));)
        opal_oob_message_free(request);
}

static void close_all(void)
{
    while (open_ports.count > 0)
        close_entry(opal_map_next(&open_ports, &(size_t){0}));
}

int ompi_port_open(ompi_port *port)
{
    *port = (ompi_port){.address = *opal_oob_self(), .secret = {opal_random(), opal_random()}};
    int listening_socket = opal_unix_bind(SOCK_DGRAM, label_of(port).text);
    if (listening_socket < 0)
        return ompi_error(MPI_ERR_OTHER, "cannot open a port: %s", strerror(-listening_socket));
    open_port *entry = opal_alloc(1, sizeof *entry);
    *entry = (open_port){*port, listening_socket};
    opal_map_put(&open_ports, ompi_port_key(port), entry);
    ompi_runtime_at_close(close_all);
    return MPI_SUCCESS;
}

int ompi_port_open_to_all_hosts(ompi_port *port)
{
    int error = ompi_port_open(port);
    if (error)
        return error;
    open_port *entry = find(port);
    opal_verdict verdict =
        opal_service_open(ompi_port_key(port), OPAL_SCOPE_NETWORK, NULL, &port->listener);
    entry->port = *port;
    if (verdict.ok)
        return MPI_SUCCESS;
    close_entry(entry);
    return ompi_error(MPI_ERR_OTHER, "%s", verdict.reason);
}

void ompi_port_forget(const ompi_port *port)
{
    opal_connection_free(opal_map_get(&heartbeats, ompi_port_key(port)));
    opal_map_remove(&heartbeats, ompi_port_key(port));
}

void ompi_port_close(const ompi_port *port)
{
    open_port *entry = find(port);
    if (entry)
        close_entry(entry);
}

int ompi_port_check_ours(const ompi_port *port)
{
    return find(port) ? MPI_SUCCESS
                      : ompi_error(MPI_ERR_PORT, "port_name is not an open port of this process");
}

static bool may_be_open_remotely(const ompi_port *port)
{
    uint64_t key = ompi_port_key(port);
    opal_connection *heartbeat = opal_map_get(&heartbeats, key);
    if (!heartbeat) {
        heartbeat = opal_connection_heartbeat(&port->listener, key, NULL, NULL);
        opal_map_put(&heartbeats, key, heartbeat);
    }
    return opal_connection_state(heartbeat) == OPAL_CONNECTION_UNDER_WAY;
}

bool ompi_port_may_be_open(const ompi_port *port)
{
    if (!ompi_port_on_host(port))
        return may_be_open_remotely(port);
    return opal_unix_is_bound(label_of(port).text);
}

int ompi_port_from_argument(ompi_port *port, const char *name)
{
    if (!name)
        return ompi_bad_pointer("port_name");
    if (!ompi_port_read_name(port, name)) /* a damaged name is shown only up to its secrets */
        return ompi_error(MPI_ERR_PORT, "port_name is \"%.39s\", which MPI_Open_port did not make",
                          name);
    return MPI_SUCCESS;
}

static bool may_use_network(void)
{
    opal_selection selection = opal_selection_of(OPAL_TRANSPORT);
    const opal_plugin_record *record;
    for (int i = 0; (record = opal_registry_record(i)); i++)
        if (record->framework == OPAL_TRANSPORT &&
            strcmp(record->name, opal_frameworks[OPAL_TRANSPORT].local) != 0 &&
            opal_selection_allows(&selection, record->name))
            return true;
    return false;
}

int ompi_open_port(ompi_info *info, char *port_name)
{
    ompi_port port;
    int error = remote_callers && may_use_network() ? ompi_port_open_to_all_hosts(&port)
                                                    : ompi_port_open(&port);
    if (!error)
        ompi_port_write_name(&port, port_name);
    return error;
}

int ompi_close_port(const char *port_name)
{
    ompi_port port;
    int error = ompi_port_from_argument(&port, port_name);
    if (!error)
        error = ompi_port_check_ours(&port);
    if (!error)
        ompi_port_close(&port);
    return error;
}

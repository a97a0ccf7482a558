/* The transport over rdma-core, for InfiniBand and RoCE: chooses a port and opens its queues. */
#include "mca/transport/verbs/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "opal/param/text.h"
#include "opal/registry/loader.h"

enum { MOST_READS = 16 };

struct verbs_functions lib;
struct verbs_port verbs_port;

static const char *include, *exclude;
static int64_t gid_index;
static bool shared_receives;

static const opal_param params[] = {
    {"transport_verbs_if_include", OPAL_PARAM_TEXT, &include, "", .level = 1,
     .help = "The only devices or ports to use: mlx5_0,mlx5_1:2"},
    {"transport_verbs_if_exclude", OPAL_PARAM_TEXT, &exclude, "", .level = 1,
     .help = "Devices or ports to leave out"},
    {"transport_verbs_gid_index", OPAL_PARAM_INT, &gid_index, "-1", .min = -1, .max = 255,
     .level = 3, .help = "Which of the port's addresses to use. -1 prefers RoCE v2 over IPv4"},
    {"transport_verbs_shared_receives", OPAL_PARAM_BOOL, &shared_receives, "true", .level = 5,
     .help = "Whether all peers share one receive queue, if the device has them. Otherwise each "
             "peer costs 256K more"},
    FABRIC_PARAMS("verbs"),
    {0}};

static const fabric_symbol symbols[] = {VERBS_FUNCTIONS(FABRIC_SYMBOL){0}};

static opal_verdict refusal(const char *call, int error)
{
    return opal_unavailable("%s on %s: %s", call, verbs_port.context->device->name,
                            strerror(error));
}

/* Choosing a port */

static bool is_listed(const char *list, const char *device, int port)
{
    char name[IBV_SYSFS_NAME_MAX + 16];
    snprintf(name, sizeof name, "%s:%d", device, port);
    return opal_words_find(list, device) >= 0 || opal_words_find(list, name) >= 0;
}

static int merit_of(const struct ibv_gid_entry *entry)
{
    static const uint8_t ipv4[12] = {[10] = 0xff, 0xff}, link_local[2] = {0xfe, 0x80};
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return 1;
    if (memcmp(entry->gid.raw, ipv4, sizeof ipv4) == 0)
        return 4;
    return memcmp(entry->gid.raw, link_local, sizeof link_local) == 0 ? 2 : 3;
}

static bool choose_gid(int table_length)
{
    int best = 0;
    for (int i = 0; i < OPAL_MIN(table_length, UINT8_MAX + 1); i++) {
        struct ibv_gid_entry entry;
        if ((gid_index >= 0 && i != gid_index) ||
            lib._ibv_query_gid_ex(verbs_port.context, verbs_port.number, i, &entry, 0,
                                  sizeof entry) != 0 ||
            merit_of(&entry) <= best)
            continue;
        best = merit_of(&entry);
        verbs_port.gid_index = i;
        memcpy(verbs_port.address.gid, entry.gid.raw, sizeof entry.gid.raw);
        /* Ports can communicate only within one InfiniBand subnet, or with the same RoCE version
         * and kind of IP address. */
        fabric_self.network =
            opal_mix(best, verbs_port.is_ethernet ? 0 : entry.gid.global.subnet_prefix);
    }
    return best > 0;
}

static opal_verdict take_port(int number, bool ethernet)
{
    const char *device = verbs_port.context->device->name;
    struct ibv_port_attr port = {0};
    int error = (lib.ibv_query_port)(verbs_port.context, number, (void *)&port);
    if (error)
        return refusal("ibv_query_port", error);
    if (port.state != IBV_PORT_ACTIVE)
        return opal_unavailable("port %s:%d is not active", device, number);
    verbs_port.number = number;
    verbs_port.is_ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    verbs_port.address.lid = port.lid;
    verbs_port.address.mtu = port.active_mtu;
    fabric_self = (fabric_endpoint){.frame_bytes = FABRIC_FRAME_MAX,
                                    .longest_read = verbs_port.address.reads ? port.max_msg_sz : 0,
                                    .device_reads = true};
    if (verbs_port.is_ethernet != ethernet)
        return opal_unavailable("%s", "");
    if (!choose_gid(port.gid_tbl_len))
        return opal_unavailable("port %s:%d has no %saddress", device, number,
                                gid_index < 0 ? "" : "such ");
    return opal_available();
}

/* Opening and closing */

static opal_verdict open_queues(void)
{
    struct verbs_port *port = &verbs_port;
    struct ibv_srq_init_attr shared = {.attr = {.max_wr = VERBS_SHARED_RECEIVES, .max_sge = 1}};
    if (!(port->domain = lib.ibv_alloc_pd(port->context)))
        return refusal("ibv_alloc_pd", errno);
    if (!(port->channel = lib.ibv_create_comp_channel(port->context)))
        return refusal("ibv_create_comp_channel", errno);
    port->completions =
        lib.ibv_create_cq(port->context, 4 * FABRIC_TOTAL_DEPTH - 1, NULL, port->channel, 0);
    if (!port->completions)
        return refusal("ibv_create_cq", errno);
    if (shared_receives)
        port->shared = lib.ibv_create_srq(port->domain, &shared);
    fabric_self.wait_fd = port->channel->fd;
    fcntl(port->channel->fd, F_SETFL, O_NONBLOCK);
    fabric_self.address_bytes = sizeof port->address;
    memcpy(fabric_self.address, &port->address, sizeof port->address);
    return verbs_start();
}

static void close_device(void)
{
    if (verbs_port.shared)
        lib.ibv_destroy_srq(verbs_port.shared);
    fabric_free();
    if (verbs_port.completions)
        lib.ibv_destroy_cq(verbs_port.completions);
    if (verbs_port.channel)
        lib.ibv_destroy_comp_channel(verbs_port.channel);
    if (verbs_port.domain)
        lib.ibv_dealloc_pd(verbs_port.domain);
    lib.ibv_close_device(verbs_port.context);
    verbs_port = (struct verbs_port){0};
}

static void keep_if_telling(opal_verdict *kept, opal_verdict next)
{
    if (next.ok || *next.reason)
        *kept = next;
}

/* The reason is empty if the device has no port that we were looking for. */
static opal_verdict open_first_port(const char *device, bool ethernet)
{
    struct ibv_device_attr limits;
    int error = lib.ibv_query_device(verbs_port.context, &limits);
    if (error)
        return refusal("ibv_query_device", error);
    int reads = OPAL_MIN(limits.max_qp_rd_atom, limits.max_qp_init_rd_atom);
    verbs_port.address.reads = OPAL_MIN(reads, MOST_READS);
    opal_verdict verdict = opal_unavailable("%s", "");
    for (int number = 1; !verdict.ok && number <= limits.phys_port_cnt; number++)
        if (!is_listed(exclude, device, number) &&
            (!*include || is_listed(include, device, number)))
            keep_if_telling(&verdict, take_port(number, ethernet));
    return verdict.ok ? open_queues() : verdict;
}

static opal_verdict open_device(struct ibv_device *device, bool ethernet)
{
    if (device->transport_type != IBV_TRANSPORT_IB)
        return opal_unavailable("%s is neither InfiniBand nor RoCE", device->name);
    if (!(verbs_port.context = lib.ibv_open_device(device)))
        return opal_unavailable("ibv_open_device on %s: %s", device->name, strerror(errno));
    opal_verdict verdict = open_first_port(device->name, ethernet);
    if (verdict.ok)
        return fabric_found("port %s:%d, GID %d, %s shared receives", device->name,
                            verbs_port.number, verbs_port.gid_index,
                            verbs_port.shared ? "with" : "without");
    close_device();
    return verdict;
}

static opal_verdict start(void)
{
    opal_registry_note_library(lib.ibv_alloc_pd, "rdma-core");
    int count = 0;
    opal_loading_begin(); /* it loads drivers */
    struct ibv_device **devices = lib.ibv_get_device_list(&count);
    int cause = errno;
    opal_loading_end();
    if (!devices)
        return opal_unavailable("ibv_get_device_list: %s",
                                cause == ENOSYS ? "the kernel has no RDMA" : strerror(cause));
    /* InfiniBand goes first: beside it, an Ethernet port is for storage or management. */
    opal_verdict verdict = opal_unavailable("ibv_get_device_list offered no device%s",
                                            *include || *exclude ? " that may be used" : "");
    for (int turn = 0; !verdict.ok && turn < 2 * count; turn++)
        keep_if_telling(&verdict, open_device(devices[turn % count], turn >= count));
    lib.ibv_free_device_list(devices);
    return verdict;
}

const fabric_library fabric_own_library = {
    .soname = "libibverbs.so.1", .symbols = symbols, .open = start, .close = close_device};

OPAL_COMPONENT(transport, verbs, .help = "rdma-core, for InfiniBand and RoCE", .priority = 40,
               .params = params, .open = fabric_open_if_needed, .close = fabric_close,
               .ops = &fabric_ops);

/* The transport over UCX, for InfiniBand and RoCE: its context and its worker. */
#include "mca/transport/ucx/ucx.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/framework/pm.h"
#include "opal/registry/loader.h"

struct ucx_functions lib;
ucp_context_h ucx_context;
ucp_worker_h ucx_worker;

static const opal_param params[] = {
    {"transport_ucx_memory_hooks", OPAL_PARAM_BOOL, &fabric_memory_hooks, "false", .level = 4,
     .help = "Whether UCX may patch mmap, munmap and their kin, in order to cache registrations"},
    FABRIC_PARAMS("ucx"),
    {0}};

static const fabric_symbol symbols[] = {UCX_FUNCTIONS(FABRIC_SYMBOL){0}};

static const fabric_setting settings[] = {
    {"UCX_ERROR_SIGNALS", ""},
    {"UCX_DEBUG_SIGNO", "0"},
    {"UCX_VFS_ENABLE", "n"},  /* a thread that serves statistics */
    {"UCX_TCP_CONN_NB", "y"}, /* else it blocks for two minutes on an address that is silent */
    {0}};

static const fabric_setting no_hooks[] = {
    {"UCX_MEM_EVENTS", "no"}, {"UCX_MEMTYPE_CACHE", "n"}, {"UCX_RCACHE_ENABLE", "n"}, {0}};

static opal_verdict refusal(const char *call, ucs_status_t status)
{
    return opal_unavailable("%s: %s", call, lib.ucs_status_string(status));
}

/* Names the first RDMA transport and device, such as rc_mlx5/mlx5_0:1. UCX tells only in prose. */
static bool find_rdma(char *name, size_t room)
{
    static const char *const kinds[] = {" rc_", " dc_", " ud_", " srd/"};
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return false;
    lib.ucp_context_print_info(ucx_context, stream);
    fclose(stream);
    const char *found = NULL;
    for (size_t i = 0; !found && i < OPAL_LENGTH(kinds); i++)
        found = strstr(text, kinds[i]);
    if (found)
        snprintf(name, room, "%.*s", (int)strcspn(found + 1, " \n"), found + 1);
    free(text);
    return found;
}

static ucs_status_t learn_address(uint32_t flags)
{
    ucp_worker_attr_t worker = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                                              UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
                                .address_flags = flags};
    ucs_status_t status = lib.ucp_worker_query(ucx_worker, &worker);
    if (status != UCS_OK)
        return status;
    fabric_self.address_bytes = worker.address_length;
    if (worker.address_length <= sizeof fabric_self.address)
        memcpy(fabric_self.address, worker.address, worker.address_length);
    else
        status = UCS_ERR_BUFFER_TOO_SMALL;
    lib.ucp_worker_release_address(ucx_worker, worker.address);
    return status;
}

static opal_verdict open_worker(bool has_rdma)
{
    ucp_worker_params_t options = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucs_status_t status = lib.ucp_worker_create(ucx_context, &options, &ucx_worker);
    if (status != UCS_OK) {
        ucx_worker = NULL;
        return refusal("ucp_worker_create", status);
    }
    if ((status = ucx_listen()) != UCS_OK)
        return refusal("ucp_worker_set_am_recv_handler", status);
    fabric_self = (fabric_endpoint){
        .frame_bytes = FABRIC_FRAME_MAX, .longest_read = SIZE_MAX, .device_reads = has_rdma};
    if (lib.ucp_worker_get_efd(ucx_worker, &fabric_self.wait_fd) != UCS_OK)
        fabric_self.wait_fd = -1;
    if ((status = learn_address(0)) != UCS_OK)
        status = learn_address(UCP_WORKER_ADDRESS_FLAG_NET_ONLY);
    if (status == UCS_ERR_BUFFER_TOO_SMALL)
        return opal_unavailable("the worker's address has %zu bytes, and %zu fit: name fewer "
                                "devices in UCX_NET_DEVICES",
                                fabric_self.address_bytes, sizeof fabric_self.address);
    return status == UCS_OK ? opal_available() : refusal("ucp_worker_query", status);
}

static void close_context(void)
{
    if (ucx_worker)
        lib.ucp_worker_destroy(ucx_worker);
    ucx_worker = NULL;
    ucx_drop_arrivals();
    fabric_free();
    lib.ucp_cleanup(ucx_context);
    ucx_log_close();
}

static opal_verdict start(void)
{
    opal_registry_note_library(lib.ucp_ep_create, lib.ucp_get_version_string());
    /* Without this, an endpoint with error handling never uses shared memory. A fault-tolerant job
     * must do without: all who send to a rank share one queue there, which is blocked for good if
     * one of them is killed as it writes. */
    if (!opal_process.fault_tolerant)
        setenv("UCX_MM_ERROR_HANDLING", "y", false);
    ucp_params_t options = {.field_mask =
                                UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
                            .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
                            .estimated_num_eps = OPAL_MAX(opal_process.size, 1)};
    opal_loading_begin(); /* it loads modules */
    ucs_status_t status =
        lib.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &options, NULL, &ucx_context);
    opal_loading_end();
    if (status != UCS_OK)
        return refusal("ucp_init", status);
    ucx_log_open();
    char device[64] = "no RDMA device";
    bool has_rdma = find_rdma(device, sizeof device);
    opal_verdict verdict = has_rdma || fabric_is_asked_for()
                               ? open_worker(has_rdma)
                               : opal_unavailable("UCX finds no RDMA device that it can use");
    if (verdict.ok)
        return fabric_found("a worker with %s", device);
    close_context();
    return verdict;
}

const fabric_library fabric_own_library = {.soname = "libucp.so.0",
                                           .symbols = symbols,
                                           .settings = settings,
                                           .no_hooks = no_hooks,
                                           .log_variable = "UCX_LOG_LEVEL",
                                           .open = start,
                                           .close = close_context};

OPAL_COMPONENT(transport, ucx, .help = "UCX, for InfiniBand and RoCE", .priority = 50,
               .params = params, .open = fabric_open_if_needed, .close = fabric_close,
               .ops = &fabric_ops);

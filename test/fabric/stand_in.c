/* Preloaded, makes libfabric's provider tcp;ofi_rxm pass for efa or cxi, and ends the process if a
 * rule of fi_efa(7), fi_cxi(7) or fi_mr(3) is broken. As each domain closes, it appends a line of
 * counts to the file "adapters".
 *
 *     STAND_IN           efa or cxi
 *     STAND_IN_ADAPTERS  how many there are; adapter N has the PCI address 0000:1N:00.0
 *     STAND_IN_EMULATED  if set, efa has neither RDMA nor a descriptor to sleep on
 *     STAND_IN_HOSTS     if set, the only hosts that have the provider */
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_ext.h>
#include <rdma/fi_tagged.h>

#include "check.h"

#define REAL(function)                                                                             \
    ((__typeof__(function) *)dlsym(dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD), #function))

/* Gives an object a copy of one of its tables of operations, and keeps the original. */
#define COPY_TABLE(pointer, original, copy)                                                        \
    ((original) = *(pointer), (copy) = (original), (pointer) = &(copy))

enum { MOST_ADAPTERS = 8, MOST_REGIONS = 1024, MOST_POSTED = 1024 };
enum { CXI_INLINE = 192, CXI_EAGER = 16384 };
enum { EFA_EMULATED_READ = 1 - (0xefa << 16), EFA_EMULATED_WRITE };

static struct adapter {
    struct fid_domain *domain;
    struct fid_ep *endpoint;
    bool takes_descriptors;
    long registrations, maps, read, written, tagged;
} adapters[MOST_ADAPTERS];

static struct region {
    struct fid_mr *mr;
    struct adapter *adapter;
    const char *start, *end;
    uint64_t access, key;
    bool bound, enabled, cached;
} regions[MOST_REGIONS];

static struct posted {
    void *context;
    struct region *region;
} posted[MOST_POSTED];

static struct fi_info *true_info;
static struct fid_mem_monitor *monitor;

/* The originals, and our copies. */
static struct tables {
    struct fi_ops_fabric fabric;
    struct fi_ops domain_fid, endpoint_fid, region_fid, cache_fid;
    struct fi_ops_domain domain;
    struct fi_ops_mr mr;
    struct fi_ops_cq cq;
    struct fi_ops_ep endpoint;
    struct fi_ops_msg msg;
    struct fi_ops_tagged tagged;
    struct fi_ops_rma rma;
} real, ours;

static const char *provider(void)
{
    const char *name = getenv("STAND_IN");
    CHECK(name);
    return name;
}

static bool is_cxi(void)
{
    return strcmp(provider(), "cxi") == 0;
}

static bool is_emulated(void)
{
    return getenv("STAND_IN_EMULATED");
}

static struct adapter *adapter_of(const void *object)
{
    for (int i = 0; i < MOST_ADAPTERS; i++)
        if (adapters[i].domain == object || adapters[i].endpoint == object)
            return &adapters[i];
    check_failed(__FILE__, __LINE__, "the object is open");
}

static struct region *region_of(const void *mr)
{
    for (int i = 0; i < MOST_REGIONS; i++)
        if (regions[i].mr == mr)
            return &regions[i];
    check_failed(__FILE__, __LINE__, "the descriptor is that of an open region");
}

static bool covers(const struct region *region, const char *start, size_t bytes)
{
    return region->mr && region->start <= start && start + bytes <= region->end;
}

/* Regions */

static int close_region(struct fid *fid)
{
    struct region *region = region_of(fid);
    for (int i = 0; !is_cxi() && i < MOST_POSTED; i++)
        CHECK(!posted[i].context || posted[i].region != region); /* it is not in use */
    region->mr = NULL;
    return real.region_fid.close(fid);
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    CHECK(is_cxi() && adapter_of(endpoint) == region_of(fid)->adapter);
    region_of(fid)->bound = true;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
    struct region *region = region_of(fid);
    CHECK(command == FI_ENABLE && region->bound);
    region->enabled = true;
    region->mr->key = region->key;
    return 0;
}

static int register_region(struct fid *domain, const void *start, size_t bytes, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
                           void *context)
{
    static uint64_t keys; /* with FI_MR_PROV_KEY, the caller's is ignored */
    int error = real.mr.reg(domain, start, bytes, access, offset, ++keys, flags, mr, context);
    if (error)
        return error;
    struct region *region = region_of(NULL);
    *region = (struct region){.mr = *mr,
                              .adapter = adapter_of(domain),
                              .start = start,
                              .end = (const char *)start + bytes,
                              .access = access,
                              .key = (*mr)->key,
                              .enabled = !is_cxi(),
                              .cached = monitor &&
                                        !monitor->export_ops->subscribe(monitor, start, bytes)};
    region->adapter->registrations++;
    (*mr)->mem_desc = *mr;
    if (is_cxi())
        (*mr)->key = FI_KEY_NOTAVAIL;
    COPY_TABLE((*mr)->fid.ops, real.region_fid, ours.region_fid);
    ours.region_fid.close = close_region;
    ours.region_fid.bind = bind_region;
    ours.region_fid.control = enable_region;
    return 0;
}

/* Operations */

/* efa needs a descriptor that allows the access. cxi takes one only for RMA, and only if told to.
 * Otherwise it maps the buffer in the kernel, unless libfabric's cache has it. */
static struct region *check_buffer(struct fid_ep *endpoint, const void *start, size_t bytes,
                                   void *descriptor, uint64_t access)
{
    struct adapter *adapter = adapter_of(endpoint);
    bool is_rma = access & (FI_READ | FI_WRITE);
    if (!is_cxi() || (is_rma && descriptor && adapter->takes_descriptors)) {
        CHECK(descriptor);
        struct region *region = region_of(descriptor);
        CHECK(region->adapter == adapter && region->enabled && covers(region, start, bytes));
        CHECK(region->access & access);
        return region;
    }
    bool cached = false;
    for (int i = 0; i < MOST_REGIONS; i++)
        cached |= regions[i].cached && covers(&regions[i], start, bytes);
    adapter->maps += !cached && !(access == FI_SEND && bytes <= CXI_INLINE);
    return NULL;
}

static struct posted *posted_with(const void *context)
{
    for (int i = 0; i < MOST_POSTED; i++)
        if (posted[i].context == context)
            return &posted[i];
    return NULL;
}

static ssize_t note(ssize_t result, void *context, struct region *region)
{
    CHECK(context && !posted_with(context) && posted_with(NULL));
    if (result == 0)
        *posted_with(NULL) = (struct posted){context, region};
    return result;
}

static ssize_t send_message(struct fid_ep *ep, const void *start, size_t bytes, void *descriptor,
                            fi_addr_t to, void *context)
{
    CHECK(!is_cxi() || bytes <= CXI_EAGER); /* it has only 256 ids for longer untagged ones */
    struct region *region = check_buffer(ep, start, bytes, descriptor, FI_SEND);
    return note(real.msg.send(ep, start, bytes, NULL, to, context), context, region);
}

static ssize_t receive_message(struct fid_ep *ep, void *start, size_t bytes, void *descriptor,
                               fi_addr_t from, void *context)
{
    struct region *region = check_buffer(ep, start, bytes, descriptor, FI_RECV);
    return note(real.msg.recv(ep, start, bytes, NULL, from, context), context, region);
}

static ssize_t send_tagged(struct fid_ep *ep, const void *start, size_t bytes, void *descriptor,
                           fi_addr_t to, uint64_t tag, void *context)
{
    struct region *region = check_buffer(ep, start, bytes, descriptor, FI_SEND);
    return note(real.tagged.send(ep, start, bytes, NULL, to, tag, context), context, region);
}

static ssize_t receive_tagged(struct fid_ep *ep, void *start, size_t bytes, void *descriptor,
                              fi_addr_t from, uint64_t tag, uint64_t ignore, void *context)
{
    struct region *region = check_buffer(ep, start, bytes, descriptor, FI_RECV);
    ssize_t result = real.tagged.recv(ep, start, bytes, NULL, from, tag, ignore, context);
    adapter_of(ep)->tagged += result == 0 ? bytes : 0;
    return note(result, context, region);
}

static ssize_t access_memory(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags,
                             uint64_t access)
{
    CHECK(message->iov_count == 1 && message->rma_iov_count == 1);
    size_t bytes = message->msg_iov->iov_len;
    struct region *region =
        check_buffer(ep, message->msg_iov->iov_base, bytes, message->desc[0], access);
    struct fi_msg_rma plain = *message;
    plain.desc = (void *[]){NULL};
    ssize_t result = access == FI_READ ? real.rma.readmsg(ep, &plain, flags)
                                       : real.rma.writemsg(ep, &plain, flags);
    if (result == 0)
        *(access == FI_READ ? &adapter_of(ep)->read : &adapter_of(ep)->written) += bytes;
    return note(result, message->context, region);
}

static ssize_t read_memory(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    return access_memory(ep, message, flags, FI_READ);
}

static ssize_t write_memory(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    CHECK(flags & FI_DELIVERY_COMPLETE); /* neither orders a read or a send after a write */
    return access_memory(ep, message, flags, FI_WRITE);
}

/* Neither promises an order of completions, so each batch is reversed. */
static ssize_t read_completions(struct fid_cq *queue, void *out, size_t room)
{
    struct fi_cq_msg_entry *entries = out;
    ssize_t count = 0, more = 0;
    while ((size_t)count < room && (more = real.cq.read(queue, entries + count, room - count)) > 0)
        count += more;
    for (ssize_t i = 0; i < count; i++)
        if (posted_with(entries[i].op_context))
            posted_with(entries[i].op_context)->context = NULL;
    for (ssize_t i = 0; i < count / 2; i++) {
        struct fi_cq_msg_entry first = entries[i];
        entries[i] = entries[count - 1 - i];
        entries[count - 1 - i] = first;
    }
    return count ? count : more;
}

static ssize_t read_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags)
{
    ssize_t count = real.cq.readerr(queue, entry, flags);
    if (count == 1 && posted_with(entry->op_context))
        posted_with(entry->op_context)->context = NULL;
    return count;
}

/* Objects */

static int get_option(fid_t endpoint, int level, int name, void *value, size_t *bytes)
{
    if (is_cxi() || (name != EFA_EMULATED_READ && name != EFA_EMULATED_WRITE))
        return -FI_ENOPROTOOPT;
    *(bool *)value = is_emulated();
    return 0;
}

static int close_endpoint(struct fid *fid)
{
    struct adapter *adapter = adapter_of(fid);
    for (int i = 0; i < MOST_REGIONS; i++)
        CHECK(!regions[i].mr || !regions[i].bound || regions[i].adapter != adapter);
    for (int i = 0; i < MOST_POSTED; i++)
        if (!posted[i].region || posted[i].region->adapter == adapter)
            posted[i].context = NULL;
    return real.endpoint_fid.close(fid);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
                         void *context)
{
    int error = real.domain.endpoint(domain, true_info, out, context);
    if (error)
        return error;
    struct fid_ep *endpoint = adapter_of(domain)->endpoint = *out;
    COPY_TABLE(endpoint->fid.ops, real.endpoint_fid, ours.endpoint_fid);
    COPY_TABLE(endpoint->ops, real.endpoint, ours.endpoint);
    COPY_TABLE(endpoint->msg, real.msg, ours.msg);
    COPY_TABLE(endpoint->tagged, real.tagged, ours.tagged);
    COPY_TABLE(endpoint->rma, real.rma, ours.rma);
    ours.endpoint_fid.close = close_endpoint;
    ours.endpoint.getopt = get_option;
    ours.msg.send = send_message;
    ours.msg.recv = receive_message;
    ours.tagged.send = send_tagged;
    ours.tagged.recv = receive_tagged;
    ours.rma.readmsg = read_memory;
    ours.rma.writemsg = write_memory;
    return 0;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **out,
                      void *context)
{
    CHECK(!is_cxi() || attributes->wait_obj == FI_WAIT_NONE); /* for the lowest latency */
    if (is_emulated() && attributes->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;
    int error = real.domain.cq_open(domain, attributes, out, context);
    if (error)
        return error;
    COPY_TABLE((*out)->ops, real.cq, ours.cq);
    ours.cq.read = read_completions;
    ours.cq.readerr = read_error;
    return 0;
}

static int take_descriptors(struct fid *domain, bool enable)
{
    adapter_of(domain)->takes_descriptors = enable;
    return 0;
}

static int open_extensions(struct fid *domain, const char *name, uint64_t flags, void **out,
                           void *context)
{
    static void *extensions[] = {NULL, NULL, (void *)take_descriptors};
    *out = extensions;
    return is_cxi() && strcmp(name, "dom_ops_v3") == 0 ? 0 : -FI_EINVAL;
}

static int close_domain(struct fid *fid)
{
    struct adapter *adapter = adapter_of(fid);
    for (int i = 0; i < MOST_REGIONS; i++)
        CHECK(!regions[i].mr || regions[i].adapter != adapter);
    int fd = open("adapters", O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(fd, "rank=%s adapter=%d registrations=%ld maps=%ld read=%ld written=%ld tagged=%ld\n",
            getenv("PMI_RANK") ? getenv("PMI_RANK") : "0", (int)(adapter - adapters),
            adapter->registrations, adapter->maps, adapter->read, adapter->written,
            adapter->tagged);
    close(fd);
    *adapter = (struct adapter){0};
    return real.domain_fid.close(fid);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
                       void *context)
{
    int error = real.fabric.domain(fabric, true_info, out, context);
    if (error)
        return error;
    const char *name = info->domain_attr->name;
    struct fid_domain *domain = adapters[name[strlen(name) - 1] - '0'].domain = *out;
    COPY_TABLE(domain->fid.ops, real.domain_fid, ours.domain_fid);
    COPY_TABLE(domain->ops, real.domain, ours.domain);
    COPY_TABLE(domain->mr, real.mr, ours.mr);
    ours.domain_fid.close = close_domain;
    ours.domain_fid.ops_open = open_extensions;
    ours.domain.endpoint = open_endpoint;
    ours.domain.cq_open = open_queue;
    ours.mr.reg = register_region;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **out, void *context)
{
    bool is_ours = strcmp(attributes->prov_name, provider()) == 0;
    int error = REAL(fi_fabric)(is_ours ? true_info->fabric_attr : attributes, out, context);
    if (!error && is_ours) {
        COPY_TABLE((*out)->ops, real.fabric, ours.fabric);
        ours.fabric.domain = open_domain;
    }
    return error;
}

static int import_monitor(struct fid *cache, struct fid *imported, uint64_t flags)
{
    int error = real.cache_fid.bind(cache, imported, flags);
    monitor = error ? NULL : (struct fid_mem_monitor *)imported;
    return error;
}

int fi_open(uint32_t version, const char *name, void *attributes, size_t bytes, uint64_t flags,
            struct fid **out, void *context)
{
    int error = REAL(fi_open)(version, name, attributes, bytes, flags, out, context);
    if (!error && strcmp(name, "mr_cache") == 0) {
        COPY_TABLE((*out)->ops, real.cache_fid, ours.cache_fid);
        ours.cache_fid.bind = import_monitor;
    }
    return error;
}

/* Offers */

static bool host_has_provider(void)
{
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    const char *hosts = getenv("STAND_IN_HOSTS");
    return !hosts || strstr(hosts, host);
}

static struct fi_info *offer(int adapter, uint64_t caps, int mr_mode)
{
    static struct fi_bus_attr buses[MOST_ADAPTERS];
    static struct fid_nic nics[MOST_ADAPTERS];
    struct fi_info *info = REAL(fi_dupinfo)(true_info);
    free(info->fabric_attr->prov_name);
    free(info->domain_attr->name);
    info->fabric_attr->prov_name = strdup(provider());
    CHECK(asprintf(&info->domain_attr->name, "%s%d", provider(), adapter) > 0);
    info->caps = caps;
    info->domain_attr->mr_mode = mr_mode;
    info->tx_attr->rma_iov_limit = 1;
    info->tx_attr->inject_size = CXI_INLINE;
    buses[adapter] = (struct fi_bus_attr){FI_BUS_PCI, .attr.pci.bus_id = 0x10 + adapter};
    nics[adapter].bus_attr = &buses[adapter];
    info->nic = &nics[adapter];
    return info;
}

/* libfabric can neither copy nor free our descriptions of the adapters. */
static void drop_our_nics(struct fi_info *info)
{
    for (; info; info = info->next)
        if (info->nic && !info->nic->fid.ops)
            info->nic = NULL;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    struct fi_info copy = info ? *info : (struct fi_info){0};
    copy.next = NULL;
    drop_our_nics(&copy);
    return REAL(fi_dupinfo)(info ? &copy : NULL);
}

void fi_freeinfo(struct fi_info *info)
{
    drop_our_nics(info);
    REAL(fi_freeinfo)(info);
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **offers)
{
    bool is_layers_own = !hints || !hints->ep_attr || hints->ep_attr->type != FI_EP_RDM;
    if (is_layers_own || !host_has_provider())
        return REAL(fi_getinfo)(version, node, service, flags, hints, offers);
    int mr_mode = FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                  (is_cxi() ? FI_MR_ENDPOINT : FI_MR_LOCAL | FI_MR_VIRT_ADDR);
    CHECK((hints->domain_attr->mr_mode & mr_mode) == mr_mode);
    CHECK(hints->tx_attr->msg_order == FI_ORDER_SAS); /* else efa offers efa-direct first */
    struct fi_info *wanted = REAL(fi_dupinfo)(hints);
    wanted->fabric_attr->prov_name = strdup("tcp;ofi_rxm");
    if (!is_cxi())
        wanted->domain_attr->mr_mode = FI_MR_BASIC; /* virtual addresses */
    REAL(fi_freeinfo)(true_info);
    CHECK_EQ(REAL(fi_getinfo)(version, node, service, flags, wanted, &true_info), 0);
    REAL(fi_freeinfo)(wanted);
    const char *count = getenv("STAND_IN_ADAPTERS");
    for (int adapter = 0; adapter < (count ? strtol(count, NULL, 10) : 1); adapter++) {
        *offers = offer(adapter, hints->caps, mr_mode);
        offers = &(*offers)->next;
    }
    return 0;
}

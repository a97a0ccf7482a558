/* The driver: one endpoint, with its address vector and its completion queue. */
#include <stdlib.h>
#include <string.h>

#include "mca/transport/ofi/ofi.h"
#include "opal/framework/pm.h"

enum { RECEIVES = 128, COMPLETIONS_PER_TURN = 16 };

_Static_assert(sizeof(struct fi_context2) <= sizeof((fabric_op){0}.scratch), "an op is a context");

static struct ofi_objects {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
} ours;

static opal_list unposted; /* receives */

static bool has_mr_mode(int mode)
{
    return ours.info->domain_attr->mr_mode & mode;
}

/* Memory */

static uint64_t fresh_key(void)
{
    size_t bytes = ours.info->domain_attr->mr_key_size;
    uint64_t key = opal_random() >> 1; /* all ones is no key */
    return bytes && bytes < sizeof key ? key & ((UINT64_C(1) << 8 * bytes) - 1) : key;
}

static bool pin(void *start, size_t bytes, fabric_access access, void **out)
{
    static const uint64_t flags[] = {[FABRIC_FOR_FRAMES] = FI_SEND | FI_RECV,
                                     [FABRIC_FOR_READER] = FI_READ,
                                     [FABRIC_FOR_PEER] = FI_REMOTE_READ};
    *out = NULL;
    if (access != FABRIC_FOR_PEER && !has_mr_mode(FI_MR_LOCAL))
        return true;
    struct fid_mr *region;
    uint64_t key = has_mr_mode(FI_MR_PROV_KEY) ? 0 : fresh_key();
    if (fi_mr_reg(ours.domain, start, bytes, flags[access], 0, key, 0, &region, NULL) != 0)
        return false;
    if (has_mr_mode(FI_MR_ENDPOINT) &&
        (fi_mr_bind(region, &ours.endpoint->fid, 0) != 0 || fi_mr_enable(region) != 0)) {
        fi_close(&region->fid);
        return false;
    }
    *out = region;
    return true;
}

static void unpin(void *region)
{
    if (region)
        fi_close(&((struct fid_mr *)region)->fid);
}

static bool write_key(void *region, const void *start, fabric_key *key)
{
    uint64_t value = fi_mr_key(region);
    key->address = has_mr_mode(FI_MR_VIRT_ADDR) ? (uintptr_t)start : 0;
    key->bytes = sizeof value;
    memcpy(key->data, &value, sizeof value);
    return value != FI_KEY_NOTAVAIL;
}

static void *descriptor_of(const fabric_op *op)
{
    return op->pin ? fi_mr_desc(op->pin) : NULL;
}

/* Links */

static void connect_link(fabric_link *link)
{
    fi_addr_t index;
    bool fits =
        ours.info->addr_format == FI_ADDR_STR || link->address_bytes == fabric_self.address_bytes;
    if (fits && fi_av_insert(ours.addresses, link->address, 1, &index, 0, NULL) == 1)
        link->end = memcpy(opal_alloc(1, sizeof index), &index, sizeof index);
    else
        fabric_break(link, "fi_av_insert refused its address");
}

/* The address stays in the vector: the provider may still have receives of its own for that peer.
 */
static void release_link(fabric_link *link)
{
    free(link->end);
}

static fi_addr_t address_of(const fabric_op *op)
{
    return *(fi_addr_t *)op->link->end;
}

static fabric_outcome outcome_of(ssize_t result, fabric_op *op, const char *call,
                                 fabric_outcome success)
{
    if (OPAL_LIKELY(result == 0))
        return success;
    if (result == -FI_EAGAIN)
        return FABRIC_BUSY;
    fabric_break(op->link, "%s: %s", call, lib.fi_strerror((int)-result));
    return FABRIC_FAILED;
}

static fabric_outcome send_frame(fabric_op *op)
{
    /* An injected frame has no completion, so we inject only once one frame is known to have
     * left. */
    if (op->bytes <= ours.info->tx_attr->inject_size && op->link->flowing)
        return outcome_of(fi_inject(ours.endpoint, op->data, op->bytes, address_of(op)), op,
                          "fi_inject", FABRIC_DONE);
    ssize_t result =
        fi_send(ours.endpoint, op->data, op->bytes, descriptor_of(op), address_of(op), op);
    return outcome_of(result, op, "fi_send", FABRIC_POSTED);
}

static fabric_outcome read_piece(fabric_op *op, const fabric_key *key, uint64_t offset)
{
    uint64_t value;
    memcpy(&value, key->data, sizeof value);
    ssize_t result = fi_read(ours.endpoint, op->data, op->bytes, descriptor_of(op), address_of(op),
                             key->address + offset, value, op);
    return outcome_of(result, op, "fi_read", FABRIC_POSTED);
}

/* Progress */

static int post_receives(void)
{
    OPAL_LIST_EACH (op, &unposted, fabric_op, item) {
        ssize_t result = fi_recv(ours.endpoint, op->data, fabric_self.frame_bytes,
                                 descriptor_of(op), FI_ADDR_UNSPEC, op);
        if (result != 0)
            return (int)result;
        opal_list_remove(&op->item);
    }
    return 0;
}

static int take_error(void)
{
    struct fi_cq_err_entry error = {0};
    if (fi_cq_readerr(ours.completions, &error, 0) != 1)
        return 0;
    fabric_op *op = error.op_context;
    if (op && op->kind == FABRIC_RECEIVE) {
        opal_list_append(&unposted, &op->item);
    } else if (op) {
        char text[128] = "";
        const char *detail =
            fi_cq_strerror(ours.completions, error.prov_errno, error.err_data, text, sizeof text);
        if (op->kind == FABRIC_SEND)
            fabric_break(op->link, "fi_send: %s (%s)", lib.fi_strerror(abs(error.err)),
                         detail ? detail : "");
        fabric_complete(op, false);
    }
    return 1;
}

static int poll_completions(void)
{
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_TURN];
    post_receives();
    ssize_t count = fi_cq_read(ours.completions, entries, COMPLETIONS_PER_TURN);
    if (count < 0)
        return count == -FI_EAVAIL ? take_error() : 0;
    for (const struct fi_cq_msg_entry *entry = entries; entry < entries + count; entry++) {
        fabric_op *op = entry->op_context;
        if (op->kind == FABRIC_RECEIVE) {
            fabric_receive(op->data, entry->len);
            opal_list_append(&unposted, &op->item);
        } else {
            fabric_complete(op, true);
        }
    }
    return (int)count;
}

static bool arm(void)
{
    struct fid *queue = &ours.completions->fid;
    return fi_trywait(ours.fabric, &queue, 1) == FI_SUCCESS;
}

const fabric_driver fabric = {
    .name = "ofi",
    .subject = OPAL_OOB_OFI,
    .connect = connect_link,
    .release = release_link,
    .pin = pin,
    .unpin = unpin,
    .key = write_key,
    .send = send_frame,
    .read = read_piece,
    .poll = poll_completions,
    .arm = arm,
};

/* Opening and closing */

static opal_verdict refusal(const char *call, int error)
{
    return opal_unavailable("%s on %s of provider %s: %s", call, ours.info->domain_attr->name,
                            ours.info->fabric_attr->prov_name, lib.fi_strerror(-error));
}

/* Some providers, efa among them, have no descriptor to sleep on. */
static int open_completions(void)
{
    struct fi_cq_attr attributes = {
        .size = 2 * FABRIC_TOTAL_DEPTH, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(ours.domain, &attributes, &ours.completions, NULL) == 0) {
        if (fi_control(&ours.completions->fid, FI_GETWAIT, &fabric_self.wait_fd) == 0)
            return 0;
        fi_close(&ours.completions->fid);
    }
    ours.completions = NULL;
    fabric_self.wait_fd = -1;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(ours.domain, &attributes, &ours.completions, NULL);
}

static opal_verdict open_objects(void)
{
    struct fi_av_attr table = {.type = ours.info->domain_attr->av_type,
                               .count = OPAL_MAX(opal_process.size, 1)};
    int error;
    if ((error = lib.fi_fabric(ours.info->fabric_attr, &ours.fabric, NULL)))
        return refusal("fi_fabric", error);
    if ((error = fi_domain(ours.fabric, ours.info, &ours.domain, NULL)))
        return refusal("fi_domain", error);
    if ((error = fi_av_open(ours.domain, &table, &ours.addresses, NULL)))
        return refusal("fi_av_open", error);
    if ((error = open_completions()))
        return refusal("fi_cq_open", error);
    if ((error = fi_endpoint(ours.domain, ours.info, &ours.endpoint, NULL)))
        return refusal("fi_endpoint", error);
    if ((error = fi_ep_bind(ours.endpoint, &ours.addresses->fid, 0)) ||
        (error = fi_ep_bind(ours.endpoint, &ours.completions->fid, FI_TRANSMIT | FI_RECV)))
        return refusal("fi_ep_bind", error);
    if ((error = fi_enable(ours.endpoint)))
        return refusal("fi_enable", error);
    if ((error = fi_getname(&ours.endpoint->fid, fabric_self.address, &fabric_self.address_bytes)))
        return refusal("fi_getname", error);
    return opal_available();
}

static opal_verdict start_receiving(void)
{
    for (size_t i = 0; i < OPAL_MIN(RECEIVES, ours.info->rx_attr->size); i++) {
        fabric_op *op = fabric_buffer_take();
        if (!op)
            return refusal("fi_mr_reg (is \"ulimit -l\" too low?)", -FI_ENOMEM);
        op->kind = FABRIC_RECEIVE;
        opal_list_append(&unposted, &op->item);
    }
    int error = post_receives();
    return error && error != -FI_EAGAIN ? refusal("fi_recv", error) : opal_available();
}

static void describe(const struct fi_info *info)
{
    const char *provider = info->fabric_attr->prov_name;
    size_t longest = info->ep_attr->max_msg_size;
    fabric_self = (fabric_endpoint){.address_bytes = sizeof fabric_self.address,
                                    .frame_bytes = OPAL_MIN(longest, FABRIC_FRAME_MAX),
                                    .longest_read = info->caps & FI_RMA ? longest : 0};
    /* When both ends connect at once, this provider may handle the losing request late, and close
     * the connection that won. */
    fabric_self.one_dials = strcmp(provider, "tcp") == 0;
    uint64_t format = opal_mix(info->addr_format, fabric_self.frame_bytes);
    fabric_self.network = opal_hash(format, provider, strlen(provider));
}

opal_verdict ofi_endpoint_open(struct fi_info *info)
{
    if (!(ours.info = lib.fi_dupinfo(info)))
        return opal_unavailable("fi_dupinfo: out of memory");
    opal_list_init(&unposted);
    describe(info);
    opal_verdict verdict = fabric_self.frame_bytes < FABRIC_FRAME_MIN
                               ? refusal("a packet", -FI_EMSGSIZE)
                               : open_objects();
    if (verdict.ok)
        verdict = start_receiving();
    if (verdict.ok)
        return fabric_found("provider %s on %s", info->fabric_attr->prov_name,
                            info->domain_attr->name);
    ofi_endpoint_close();
    return verdict;
}

/* Each object starts with its struct fid. */
static void close_object(void *object)
{
    if (object)
        fi_close(object);
}

void ofi_endpoint_close(void)
{
    close_object(ours.endpoint);
    fabric_free();
    close_object(ours.completions);
    close_object(ours.addresses);
    close_object(ours.domain);
    close_object(ours.fabric);
    lib.fi_freeinfo(ours.info);
    ours = (struct ofi_objects){0};
}

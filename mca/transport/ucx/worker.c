/* The driver: frames as active messages, and reads as gets. UCX calls back from deep inside itself,
 * where little is allowed, so the callbacks only make lists for the poller. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mca/transport/ucx/ucx.h"

enum { FRAME_HANDLER = 0 };
enum { RKEY }; /* in an op's scratch */

typedef struct ucx_end {
    ucp_ep_h endpoint; /* NULL once it is cut */
} ucx_end;

static opal_list arrivals = OPAL_LIST_INIT(arrivals), finished = OPAL_LIST_INIT(finished);

/* Memory */

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif

static bool can_write(const void *address)
{
    uintptr_t page = (uintptr_t)address & -(uintptr_t)getpagesize();
    return madvise((void *)page, 1, MADV_POPULATE_WRITE) == 0;
}

/* UCX 1.13 registers memory for writing whatever access we ask for, and prints errors when that
 * fails. An older kernel fails can_write() for any address, so a writable one is tried too. */
static bool is_read_only(const void *address)
{
    return !can_write(address) && can_write(&arrivals);
}

static bool pin(void *start, size_t bytes, fabric_access access, void **out)
{
    static const unsigned rights[] = {
        [FABRIC_FOR_FRAMES] = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE,
        [FABRIC_FOR_PEER] = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ};
    ucp_mem_map_params_t options = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_PROT | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = start,
        .length = bytes,
        .prot = rights[access],
        .memory_type = UCS_MEMORY_TYPE_HOST};
    ucp_mem_h memory = NULL;
    if (access == FABRIC_FOR_PEER && is_read_only(start))
        return false;
    /* A get registers what it needs, with only the devices that it uses. */
    bool ok =
        access == FABRIC_FOR_READER || lib.ucp_mem_map(ucx_context, &options, &memory) == UCS_OK;
    *out = memory;
    return ok;
}

static void unpin(void *memory)
{
    if (memory)
        lib.ucp_mem_unmap(ucx_context, memory);
}

static bool write_key(void *memory, const void *start, fabric_key *key)
{
    void *packed;
    size_t bytes;
    if (lib.ucp_rkey_pack(ucx_context, memory, &packed, &bytes) != UCS_OK)
        return false;
    bool fits = bytes <= sizeof key->data;
    key->address = (uintptr_t)start;
    key->bytes = bytes;
    if (fits)
        memcpy(key->data, packed, bytes);
    lib.ucp_rkey_buffer_release(packed);
    return fits;
}

/* Links */

static void note_loss(void *link, ucp_ep_h endpoint, ucs_status_t status)
{
    ucx_break(link, "UCX reports", status);
}

static void connect_link(fabric_link *link)
{
    ucp_ep_params_t options = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                             UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                             UCP_EP_PARAM_FIELD_ERR_HANDLER,
                               .address = link->address,
                               .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                               .err_handler = {note_loss, link}};
    ucp_ep_h endpoint;
    ucx_hush();
    ucs_status_t status = lib.ucp_ep_create(ucx_worker, &options, &endpoint);
    ucx_unhush();
    if (status != UCS_OK) {
        ucx_break(link, "ucp_ep_create", status);
        return;
    }
    ucx_end *end = link->end = opal_alloc(1, sizeof *end);
    end->endpoint = endpoint;
}

static void cut_link(fabric_link *link)
{
    ucx_end *end = link->end;
    ucp_request_param_t options = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                   .flags = UCP_EP_CLOSE_FLAG_FORCE};
    ucx_hush();
    ucs_status_ptr_t request = lib.ucp_ep_close_nbx(end->endpoint, &options);
    ucx_unhush();
    if (UCS_PTR_IS_PTR(request))
        lib.ucp_request_free(request);
    end->endpoint = NULL;
}

static void release_link(fabric_link *link)
{
    free(link->end);
}

static ucp_ep_h endpoint_of(const fabric_op *op)
{
    return ((ucx_end *)op->link->end)->endpoint;
}

/* Operations */

static void conclude(fabric_op *op, ucs_status_t status)
{
    if (op->kind == FABRIC_READ)
        lib.ucp_rkey_destroy(op->scratch[RKEY]);
    else if (status != UCS_OK)
        ucx_break(op->link, "ucp_am_send_nbx", status);
}

static void note_completion(void *request, ucs_status_t status, void *context)
{
    fabric_op *op = context;
    op->status = status;
    opal_list_append(&finished, &op->item);
    lib.ucp_request_free(request);
}

static ucp_request_param_t request_params(fabric_op *op)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .cb.send = note_completion,
                                 .user_data = op,
                                 .memory_type = UCS_MEMORY_TYPE_HOST};
}

static fabric_outcome outcome_of(ucs_status_ptr_t request, fabric_op *op)
{
    if (UCS_PTR_IS_PTR(request))
        return FABRIC_POSTED;
    conclude(op, UCS_PTR_STATUS(request));
    return request ? FABRIC_FAILED : FABRIC_DONE;
}

static fabric_outcome send_frame(fabric_op *op)
{
    ucp_request_param_t options = request_params(op);
    options.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    options.flags = UCP_AM_SEND_FLAG_EAGER;
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
    options.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    options.memh = op->pin;
#endif
    ucx_hush();
    ucs_status_ptr_t request =
        lib.ucp_am_send_nbx(endpoint_of(op), FRAME_HANDLER, NULL, 0, op->data, op->bytes, &options);
    ucx_unhush();
    return outcome_of(request, op);
}

static fabric_outcome read_piece(fabric_op *op, const fabric_key *key, uint64_t offset)
{
    ucp_rkey_h rkey;
    ucx_hush(); /* it may attach to the memory of a peer that has died */
    ucs_status_t status = lib.ucp_ep_rkey_unpack(endpoint_of(op), key->data, &rkey);
    ucx_unhush();
    if (status != UCS_OK)
        return FABRIC_FAILED;
    op->scratch[RKEY] = rkey;
    ucp_request_param_t options = request_params(op);
    return outcome_of(lib.ucp_get_nbx(endpoint_of(op), op->data, op->bytes, key->address + offset,
                                      rkey, &options),
                      op);
}

/* Progress */

/* The copy also aligns the frame, which UCX does not. */
static ucs_status_t note_arrival(void *context, const void *header, size_t header_bytes, void *data,
                                 size_t bytes, const ucp_am_recv_param_t *how)
{
    if (!(how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) && bytes <= FABRIC_FRAME_MAX)
        opal_list_append(&arrivals, &fabric_copy_of(data, bytes)->item);
    return UCS_OK;
}

ucs_status_t ucx_listen(void)
{
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB,
                                      .id = FRAME_HANDLER,
                                      .flags = UCP_AM_FLAG_WHOLE_MSG,
                                      .cb = note_arrival};
    return lib.ucp_worker_set_am_recv_handler(ucx_worker, &handler);
}

void ucx_drop_arrivals(void)
{
    fabric_copies_free(&arrivals);
    opal_list_init(&finished);
}

static int poll_worker(void)
{
    ucx_hush();
    int events = (int)lib.ucp_worker_progress(ucx_worker);
    ucx_unhush();
    OPAL_LIST_EACH (op, &finished, fabric_op, item) {
        ucs_status_t status = op->status;
        opal_list_remove(&op->item);
        conclude(op, status);
        fabric_complete(op, status == UCS_OK);
        events++;
    }
    OPAL_LIST_EACH (copy, &arrivals, fabric_copy, item) {
        opal_list_remove(&copy->item);
        fabric_receive(copy->data, copy->bytes);
        free(copy);
        events++;
    }
    return events;
}

static bool arm(void)
{
    return lib.ucp_worker_arm(ucx_worker) == UCS_OK;
}

const fabric_driver fabric = {
    .name = "ucx",
    .subject = OPAL_OOB_UCX,
    .connect = connect_link,
    .cut = cut_link,
    .release = release_link,
    .pin = pin,
    .unpin = unpin,
    .key = write_key,
    .send = send_frame,
    .read = read_piece,
    .poll = poll_worker,
    .arm = arm,
};

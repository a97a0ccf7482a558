/* The driver: a reliable queue pair for each link.
 *
 * The two ends exchange their queue pair numbers in out-of-band messages. An end that receives one
 * joins its own pair to it (RTR, then RTS), and replies unless the other has already joined. An end
 * sends once it knows that the other has joined, from such a message or from a frame. So
 * simultaneous connections need no arbitration. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mca/transport/verbs/verbs.h"

enum {
    COMPLETIONS_PER_TURN = 16,
    INLINE_BYTES = 192,
    SEQUENCE_MASK = 0xffffff,
    ACK_TIMEOUT = 18, /* 4.096 us * 2^18 = 1.07 s, for each of 1 + RETRIES attempts */
    RETRIES = 7,
    RETRY_FOR_EVER = 7,   /* when the receiver has no buffer, since it may be computing */
    NOT_READY_PAUSE = 12, /* 0.64 ms */
    HOP_LIMIT = 64,
};

typedef struct verbs_end {
    struct ibv_qp *pair;
    uint32_t sequence, inline_bytes;
    bool joined, peer_joined, cut;
} verbs_end;

typedef struct verbs_call {
    verbs_address address;
    uint32_t number, sequence, joined;
} verbs_call;

static int pairs;

/* Memory */

static bool pin(void *start, size_t bytes, fabric_access access, void **out)
{
    int rights = access == FABRIC_FOR_PEER ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_LOCAL_WRITE;
    *out = (lib.ibv_reg_mr)(verbs_port.domain, start, bytes, rights);
    return *out;
}

static void unpin(void *region)
{
    lib.ibv_dereg_mr(region);
}

static bool write_key(void *region, const void *start, fabric_key *key)
{
    key->address = (uintptr_t)start;
    key->bytes = sizeof(uint32_t);
    memcpy(key->data, &((struct ibv_mr *)region)->rkey, sizeof(uint32_t));
    return true;
}

static struct ibv_sge piece_of(const fabric_op *op, size_t bytes)
{
    return (struct ibv_sge){
        .addr = (uintptr_t)op->data, .length = bytes, .lkey = ((struct ibv_mr *)op->pin)->lkey};
}

/* Receives, of a link or of the shared queue. These return 0 or an errno value. */

static int post_receive(fabric_op *op, fabric_link *link)
{
    struct ibv_sge piece = piece_of(op, FABRIC_FRAME_MAX);
    struct ibv_recv_wr request = {.wr_id = (uintptr_t)op, .sg_list = &piece, .num_sge = 1}, *bad;
    op->kind = FABRIC_RECEIVE;
    op->link = link;
    int error = link ? ibv_post_recv(((verbs_end *)link->end)->pair, &request, &bad)
                     : ibv_post_srq_recv(verbs_port.shared, &request, &bad);
    if (error)
        fabric_buffer_give(op);
    else if (link)
        link->holds++;
    return error;
}

static int post_receives(fabric_link *link, int count)
{
    int error = 0;
    for (int i = 0; !error && i < count; i++) {
        fabric_op *op = fabric_buffer_take();
        error = op ? post_receive(op, link) : ENOMEM;
    }
    return error;
}

/* Queue pairs */

/* An overrun of the completion queue would break every link. */
static int make_room_for_pair(void)
{
    int each = 1 + (verbs_port.shared ? 0 : VERBS_OWN_RECEIVES);
    int needed = FABRIC_TOTAL_DEPTH + VERBS_SHARED_RECEIVES + (pairs + 1) * each;
    struct ibv_cq *queue = verbs_port.completions;
    return needed <= queue->cqe ? 0 : lib.ibv_resize_cq(queue, 2 * queue->cqe + 1);
}

static int create_pair(verbs_end *end)
{
    struct ibv_qp_init_attr attributes = {.send_cq = verbs_port.completions,
                                          .recv_cq = verbs_port.completions,
                                          .srq = verbs_port.shared,
                                          .cap = {.max_send_wr = FABRIC_LINK_DEPTH,
                                                  .max_recv_wr = VERBS_OWN_RECEIVES,
                                                  .max_send_sge = 1,
                                                  .max_recv_sge = 1,
                                                  .max_inline_data = INLINE_BYTES},
                                          .qp_type = IBV_QPT_RC,
                                          .sq_sig_all = true};
    int error = make_room_for_pair();
    if (error)
        return error;
    if (!(end->pair = lib.ibv_create_qp(verbs_port.domain, &attributes))) {
        attributes.cap.max_inline_data = 0;
        if (!(end->pair = lib.ibv_create_qp(verbs_port.domain, &attributes)))
            return errno;
    }
    pairs++;
    end->inline_bytes = attributes.cap.max_inline_data;
    end->sequence = opal_random() & SEQUENCE_MASK;
    struct ibv_qp_attr state = {.qp_state = IBV_QPS_INIT,
                                .port_num = verbs_port.number,
                                .qp_access_flags = IBV_ACCESS_REMOTE_READ};
    return lib.ibv_modify_qp(end->pair, &state,
                             IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static void destroy_pair(verbs_end *end)
{
    if (end->pair) {
        lib.ibv_destroy_qp(end->pair);
        pairs--;
    }
}

static int join_pair(verbs_end *end, const verbs_call *call)
{
    const verbs_address *ours = &verbs_port.address, *theirs = &call->address;
    uint8_t reads = OPAL_MIN(ours->reads, theirs->reads);
    struct ibv_qp_attr state = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = OPAL_MIN(ours->mtu, theirs->mtu),
        .dest_qp_num = call->number,
        .rq_psn = call->sequence,
        .sq_psn = end->sequence,
        .max_rd_atomic = reads,
        .max_dest_rd_atomic = reads,
        .min_rnr_timer = NOT_READY_PAUSE,
        .timeout = ACK_TIMEOUT,
        .retry_cnt = RETRIES,
        .rnr_retry = RETRY_FOR_EVER,
        .ah_attr = {.grh = {.sgid_index = verbs_port.gid_index, .hop_limit = HOP_LIMIT},
                    .dlid = theirs->lid,
                    .is_global = verbs_port.is_ethernet,
                    .port_num = verbs_port.number}};
    memcpy(state.ah_attr.grh.dgid.raw, theirs->gid, sizeof theirs->gid);
    int error =
        lib.ibv_modify_qp(end->pair, &state,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (error)
        return error;
    state.qp_state = IBV_QPS_RTS;
    return lib.ibv_modify_qp(end->pair, &state,
                             IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
                                 IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
}

opal_verdict verbs_start(void)
{
    const char *device = verbs_port.context->device->name;
    int error = verbs_port.shared ? post_receives(NULL, VERBS_SHARED_RECEIVES) : 0;
    if (error)
        return opal_unavailable("cannot post receives on %s: %s (is \"ulimit -l\" too low?)",
                                device, strerror(error));
    verbs_end trial = {0};
    error = create_pair(&trial);
    destroy_pair(&trial);
    return error ? opal_unavailable("ibv_create_qp on %s: %s", device, strerror(error))
                 : opal_available();
}

/* Links */

static bool open_end(fabric_link *link)
{
    link->end = opal_alloc(1, sizeof(verbs_end));
    int error = create_pair(link->end);
    if (!error && !verbs_port.shared)
        error = post_receives(link, VERBS_OWN_RECEIVES);
    if (error)
        fabric_break(link, "Making a queue pair: %s", strerror(error));
    return !error;
}

static void call_peer(fabric_link *link)
{
    const verbs_end *end = link->end;
    verbs_call call = {.address = verbs_port.address,
                       .number = end->pair->qp_num,
                       .sequence = end->sequence,
                       .joined = end->joined};
    fabric_oob_send(link, &call, sizeof call);
}

static void connect_link(fabric_link *link)
{
    if (open_end(link))
        call_peer(link);
}

static void take_call(fabric_link *link, const void *data, size_t bytes)
{
    const verbs_call *call = data;
    if (bytes != sizeof *call || (!link->end && !open_end(link)))
        return;
    verbs_end *end = link->end;
    int error = end->joined ? 0 : join_pair(end, call);
    if (error) {
        fabric_break(link, "ibv_modify_qp: %s", strerror(error));
        return;
    }
    end->joined = true;
    end->peer_joined |= call->joined != 0;
    if (!call->joined)
        call_peer(link);
}

static void cut_link(fabric_link *link)
{
    verbs_end *end = link->end;
    end->cut = true;
    if (end->pair)
        lib.ibv_modify_qp(end->pair, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

static void release_link(fabric_link *link)
{
    destroy_pair(link->end);
    free(link->end);
}

/* Operations */

static fabric_outcome post(fabric_op *op, struct ibv_send_wr request)
{
    const verbs_end *end = op->link->end;
    if (OPAL_UNLIKELY(!end->peer_joined && !op->link->heard))
        return FABRIC_BUSY;
    struct ibv_sge piece = piece_of(op, op->bytes);
    struct ibv_send_wr *bad;
    request.wr_id = (uintptr_t)op;
    request.sg_list = &piece;
    request.num_sge = 1;
    int error = ibv_post_send(end->pair, &request, &bad);
    if (OPAL_LIKELY(!error))
        return FABRIC_POSTED;
    if (error == ENOMEM)
        return FABRIC_BUSY;
    fabric_break(op->link, "ibv_post_send: %s", strerror(error));
    return FABRIC_FAILED;
}

static fabric_outcome send_frame(fabric_op *op)
{
    bool fits = op->bytes <= ((verbs_end *)op->link->end)->inline_bytes;
    return post(
        op, (struct ibv_send_wr){.opcode = IBV_WR_SEND, .send_flags = fits ? IBV_SEND_INLINE : 0});
}

static fabric_outcome read_piece(fabric_op *op, const fabric_key *key, uint64_t offset)
{
    struct ibv_send_wr request = {.opcode = IBV_WR_RDMA_READ,
                                  .wr.rdma.remote_addr = key->address + offset};
    memcpy(&request.wr.rdma.rkey, key->data, sizeof request.wr.rdma.rkey);
    return post(op, request);
}

/* Progress */

static void take_completion(const struct ibv_wc *completion)
{
    fabric_op *op = (fabric_op *)(uintptr_t)completion->wr_id;
    fabric_link *link = op->link;
    bool ok = completion->status == IBV_WC_SUCCESS;
    if (!ok && link)
        fabric_break(link, "The device reports: %s", lib.ibv_wc_status_str(completion->status));
    if (op->kind != FABRIC_RECEIVE) {
        fabric_complete(op, ok);
        return;
    }
    if (ok)
        fabric_receive(op->data, completion->byte_len);
    if (link)
        link->holds--;
    if (link && (!ok || ((verbs_end *)link->end)->cut))
        fabric_buffer_give(op);
    else
        post_receive(op, link);
}

static int poll_completions(void)
{
    struct ibv_wc completions[COMPLETIONS_PER_TURN];
    int count = ibv_poll_cq(verbs_port.completions, COMPLETIONS_PER_TURN, completions);
    for (int i = 0; i < count; i++)
        take_completion(&completions[i]);
    return OPAL_MAX(count, 0);
}

static bool arm(void)
{
    struct ibv_cq *queue;
    void *context;
    while (lib.ibv_get_cq_event(verbs_port.channel, &queue, &context) == 0)
        lib.ibv_ack_cq_events(queue, 1);
    return ibv_req_notify_cq(verbs_port.completions, false) == 0;
}

const fabric_driver fabric = {
    .name = "verbs",
    .subject = OPAL_OOB_VERBS,
    .connect = connect_link,
    .cut = cut_link,
    .release = release_link,
    .take_oob = take_call,
    .pin = pin,
    .unpin = unpin,
    .key = write_key,
    .send = send_frame,
    .read = read_piece,
    .poll = poll_completions,
    .arm = arm,
};

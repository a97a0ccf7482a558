/* Partitioned communication. Each of the sender's partitions is a message with a tag of its own,
 * which leaves when it is ready. A notice, sent at init, pairs the requests and gives the tags. */
#include <inttypes.h>
#include <stdlib.h>

#include "generated/part.h"
#include "ompi/core/error.h"
#include "ompi/p2p/protocol.h"

typedef struct notice {
    int64_t first_tag, partitions, partition_bytes;
} notice;

enum { WAITING, MOVING, OVER };

typedef struct partitioned {
    ompi_request *request; /* its transfer holds the user's arguments */
    int partitions;        /* ours */
    notice sender;
    ompi_request *pairing; /* the notice, while it is on its way */
    int pairing_error;
    uint8_t *parts; /* the state of each of the sender's partitions */
    int64_t unfinished;
    int error;
} partitioned;

static const ompi_request_ops send_ops, receive_ops;

static int tag_of(const partitioned *whole, int64_t part)
{
    return (int)((whole->sender.first_tag + part) & INT32_MAX);
}

static void count_down(partitioned *whole)
{
    if (--whole->unfinished == 0)
        ompi_request_complete(whole->request, whole->error);
}

static void part_is_over(ompi_request *request)
{
    partitioned *whole = request->state;
    whole->parts[(request->transfer.tag - whole->sender.first_tag) & INT32_MAX] = OVER;
    if (request->status.MPI_ERROR)
        whole->error = request->status.MPI_ERROR;
    ompi_request_abandon(request);
    count_down(whole);
}

static void move_part(partitioned *whole, int64_t part)
{
    const ompi_transfer *all = &whole->request->transfer;
    bool sending = whole->request->ops == &send_ops;
    ompi_request *request = ompi_transfer_new(
        sending ? &ompi_send_ops : &ompi_receive_ops, all->buffer, all->count, all->type, all->rank,
        tag_of(whole, part), ompi_comm_of(whole->request), OMPI_CONTEXT_PARTS);
    request->transfer.skip = OPAL_MIN(part * whole->sender.partition_bytes, all->bytes);
    request->transfer.bytes =
        OPAL_MIN(whole->sender.partition_bytes, all->bytes - request->transfer.skip);
    request->state = whole;
    request->on_complete = part_is_over;
    whole->parts[part] = MOVING;
    (sending ? ompi_send_start : ompi_receive_start)(request);
}

/* Begins a round, once the sender's partitions are known. */
static void begin(partitioned *whole)
{
    ompi_request *request = whole->request;
    ompi_transfer *all = &request->transfer;
    whole->error = whole->pairing_error;
    whole->unfinished = whole->sender.partitions + 1;
    memset(whole->parts, WAITING, whole->sender.partitions);
    if (request->ops == &receive_ops) {
        all->total = whole->sender.partitions * whole->sender.partition_bytes;
        ompi_status_fill(&request->status, all->rank,
                         all->rank == MPI_PROC_NULL ? MPI_ANY_TAG : all->tag,
                         OPAL_MIN(all->total, all->bytes));
        for (int64_t part = 0; part < whole->sender.partitions; part++)
            move_part(whole, part);
    }
    count_down(whole);
}

static bool is_sound(const notice *sender)
{
    return sender->partitions > 0 && sender->partitions <= INT32_MAX && sender->first_tag >= 0 &&
           sender->first_tag <= INT32_MAX && sender->partition_bytes >= 0 &&
           sender->partition_bytes <= INT64_MAX / sender->partitions;
}

static void have_paired(ompi_request *pairing)
{
    partitioned *whole = pairing->state;
    int error = pairing->status.MPI_ERROR;
    whole->pairing = NULL;
    ompi_request_abandon(pairing);
    if (!whole->request) {
        free(whole);
        return;
    }
    if (whole->request->ops == &send_ops)
        return;
    whole->pairing_error = error || is_sound(&whole->sender) ? error : MPI_ERR_INTERN;
    if (whole->pairing_error)
        whole->sender = (notice){0};
    whole->parts = opal_alloc(whole->sender.partitions, 1);
    if (whole->request->active)
        begin(whole);
}

static int start(ompi_request *request)
{
    partitioned *whole = request->state;
    if (whole->parts)
        begin(whole);
    return MPI_SUCCESS;
}

/* A pending notice is not cancelled, so that later requests still pair up in order. */
static int free_partitioned(ompi_request *request)
{
    partitioned *whole = request->state;
    whole->request = NULL;
    free(whole->parts);
    if (!whole->pairing)
        free(whole);
    return MPI_SUCCESS;
}

static const ompi_request_ops send_ops = {start, .free = free_partitioned, .collective = true};
static const ompi_request_ops receive_ops = {start, .free = free_partitioned, .collective = true};

static int init(const ompi_request_ops *ops, const void *buf, int partitions, int64_t count,
                ompi_datatype *type, int rank, int tag, ompi_comm *comm, ompi_request **request)
{
    static int64_t next_tag;
    int64_t items, bytes;
    if (partitions <= 0)
        return ompi_error(MPI_ERR_ARG, "partitions is %d, which is not positive", partitions);
    if (count < 0)
        return ompi_bad_count("count", count);
    if (__builtin_mul_overflow(count, partitions, &items) ||
        __builtin_mul_overflow(items, type->size, &bytes))
        return ompi_error(MPI_ERR_COUNT,
                          "count is %" PRId64 ", which is more bytes than there can be", count);
    if (!ompi_is_buffer(buf, items, type))
        return ompi_bad_buffer("buf");
    if (rank == MPI_ANY_SOURCE)
        return ompi_error(MPI_ERR_RANK, "source is MPI_ANY_SOURCE, which cannot be partitioned");

    *request = ompi_transfer_new(ops, buf, items, type, rank, tag, comm, OMPI_CONTEXT_PARTS);
    partitioned *whole = (*request)->state = opal_alloc(1, sizeof *whole);
    *whole = (partitioned){*request, partitions};
    bool sending = ops == &send_ops;
    if (sending) {
        whole->sender = (notice){next_tag, partitions, bytes / partitions};
        whole->parts = opal_alloc(partitions, 1);
        next_tag = tag_of(whole, partitions);
    }
    whole->pairing = ompi_transfer_new(sending ? &ompi_send_ops : &ompi_receive_ops, &whole->sender,
                                       sizeof whole->sender, ompi_type(MPI_BYTE), rank, tag, comm,
                                       OMPI_CONTEXT_PARTITIONED);
    whole->pairing->state = whole;
    whole->pairing->on_complete = have_paired;
    return (sending ? ompi_send_start : ompi_receive_start)(whole->pairing);
}

int ompi_psend_init(const void *buf, int partitions, MPI_Count count, ompi_datatype *datatype,
                    int dest, int tag, ompi_comm *comm, ompi_info *info, ompi_request **request)
{
    return init(&send_ops, buf, partitions, count, datatype, dest, tag, comm, request);
}

int ompi_precv_init(void *buf, int partitions, MPI_Count count, ompi_datatype *datatype, int source,
                    int tag, ompi_comm *comm, ompi_info *info, ompi_request **request)
{
    return init(&receive_ops, buf, partitions, count, datatype, source, tag, comm, request);
}

static int refuse(ompi_request *request, int error)
{
    ompi_error_blame(request->owner);
    return error;
}

static int check_kind(ompi_request *request, const ompi_request_ops *ops)
{
    if (request->ops != ops)
        return refuse(request, ompi_error(MPI_ERR_REQUEST, "request is not a partitioned %s",
                                          ops == &send_ops ? "send" : "receive"));
    return MPI_SUCCESS;
}

static int check_partition(ompi_request *request, const ompi_request_ops *ops, int partition)
{
    int error = check_kind(request, ops);
    if (error)
        return error;
    const partitioned *whole = request->state;
    if (partition < 0 || partition >= whole->partitions)
        return refuse(request, ompi_error(MPI_ERR_ARG, "partition is %d, and the request has %d",
                                          partition, whole->partitions));
    return MPI_SUCCESS;
}

static int check_unready(ompi_request *request, int partition)
{
    int error = check_partition(request, &send_ops, partition);
    if (error)
        return error;
    const partitioned *whole = request->state;
    if (!request->active)
        return refuse(request, ompi_error(MPI_ERR_REQUEST, "request has not been started"));
    if (whole->parts[partition] != WAITING)
        return refuse(request, ompi_error(MPI_ERR_ARG, "partition %d is ready already", partition));
    return MPI_SUCCESS;
}

int ompi_pready(int partition, ompi_request *request)
{
    int error = check_unready(request, partition);
    if (!error)
        move_part(request->state, partition);
    return error;
}

int ompi_pready_range(int partition_low, int partition_high, ompi_request *request)
{
    int error = check_partition(request, &send_ops, partition_high);
    if (!error && partition_low > partition_high)
        error = refuse(request, ompi_error(MPI_ERR_ARG, "partition_low is above partition_high"));
    for (int partition = partition_low; !error && partition <= partition_high; partition++)
        error = check_unready(request, partition);
    for (int partition = partition_low; !error && partition <= partition_high; partition++)
        move_part(request->state, partition);
    return error;
}

int ompi_pready_list(int length, const int array_of_partitions[], ompi_request *request)
{
    int error = check_kind(request, &send_ops);
    for (int i = 0; !error && i < length; i++)
        error = check_unready(request, array_of_partitions[i]);
    for (int i = 0; !error && i < length; i++)
        error = ompi_pready(array_of_partitions[i], request);
    return error;
}

static bool has_arrived(const ompi_request *request, int partition)
{
    const partitioned *whole = request->state;
    if (!request->active || request->complete)
        return true;
    int64_t ours = request->transfer.bytes / whole->partitions;
    int64_t theirs = whole->sender.partition_bytes;
    if (!whole->parts)
        return false;
    if (!ours || !theirs) { /* with no bytes to go by, each partition is an equal share */
        ours = whole->sender.partitions;
        theirs = whole->partitions;
    }
    int64_t end =
        OPAL_MIN(((partition + 1) * ours + theirs - 1) / theirs, whole->sender.partitions);
    for (int64_t part = partition * ours / theirs; part < end; part++)
        if (whole->parts[part] != OVER)
            return false;
    return true;
}

int ompi_parrived(ompi_request *request, int partition, int *flag)
{
    int error = request ? check_partition(request, &receive_ops, partition) : MPI_SUCCESS;
    if (error)
        return error;
    if (request && !has_arrived(request, partition))
        opal_poll();
    *flag = !request || has_arrived(request, partition);
    return MPI_SUCCESS;
}

/* Among threads, a noncontiguous message is packed and unpacked through a bounce buffer. That costs
 * a copy, but needs no lock, whereas packing it into the transport's packets stops all threads. */
#include <stdlib.h>

#include "ompi/p2p/protocol.h"

/* Beyond these, a message goes in packets, which take no memory. */
enum { LONGEST = 16 * OPAL_MIB, MOST_IN_ALL = 32 * OPAL_MIB };

static int64_t bytes_in_use;

static opal_list unpacking = OPAL_LIST_INIT(unpacking); /* linked by transfer.read.link */

/* Only the user's own calls send at this offset, and those may give up the lock. */
static bool suits(const ompi_request *request, int64_t bytes)
{
    return bytes >= OPAL_UNLOCKED_BYTES && bytes <= LONGEST &&
           bytes_in_use + bytes <= MOST_IN_ALL && !opal_accelerator &&
           request->transfer.context_offset == OMPI_CONTEXT_POINT &&
           request->owner->kind == OMPI_COMM;
}

static char *allocate(ompi_transfer *transfer, int64_t bytes)
{
    transfer->bounce = malloc(bytes);
    transfer->bounce_bytes = transfer->bounce ? (int)bytes : 0;
    bytes_in_use += transfer->bounce_bytes;
    return transfer->bounce;
}

void ompi_bounce_free(ompi_transfer *transfer)
{
    bytes_in_use -= transfer->bounce_bytes;
    free(transfer->bounce);
    transfer->bounce = NULL;
}

void ompi_bounce_pack(ompi_request *send)
{
    ompi_transfer *transfer = &send->transfer;
    if (!suits(send, transfer->bytes) || !allocate(transfer, transfer->bytes))
        return;
    bool unlocked = opal_unlocked_begin(transfer->bytes);
    ompi_gather_bytes(transfer->bounce, transfer->buffer, transfer->type, 0, transfer->bytes);
    opal_unlocked_end(unlocked);
    transfer->plain = transfer->bounce;
}

void ompi_bounce_prepare(ompi_request *receive)
{
    int64_t bytes = ompi_status_bytes(&receive->status);
    if (suits(receive, bytes) && bytes == receive->transfer.total)
        receive->transfer.plain = allocate(&receive->transfer, bytes);
}

static int unpack_one(void);
static const opal_poller poller = {unpack_one};

static int unpack_one(void)
{
    ompi_request *receive = OPAL_CONTAINER(unpacking.next, ompi_request, transfer.read.link);
    const ompi_transfer *transfer = &receive->transfer;
    opal_list_remove(unpacking.next);
    if (opal_list_empty(&unpacking))
        opal_poller_remove(&poller);
    bool unlocked = opal_unlocked_begin(transfer->total);
    ompi_scatter_bytes(transfer->bounce, transfer->buffer, transfer->type, 0, transfer->total);
    opal_unlocked_end(unlocked);
    ompi_receive_finish(receive, MPI_SUCCESS);
    return 1;
}

void ompi_bounce_unpack(ompi_request *receive)
{
    receive->transfer.state = OMPI_TRANSFER_READING;
    opal_list_append(&unpacking, &receive->transfer.read.link);
    opal_poller_add(&poller);
    opal_wake_threads();
}

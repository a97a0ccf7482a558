/* The pipeline between a transfer's device buffer and its packets. */
#include <stdlib.h>

#include "ompi/core/error.h"
#include "ompi/p2p/device.h"
#include "ompi/p2p/protocol.h"
#include "opal/framework/gpu.h"
#include "opal/util/copy.h"

/* More chunks shorten the pipeline's start and end, but each costs a few calls to the runtime. */
enum { CHUNKS = 8, LEAST_CHUNK = 128 * OPAL_KIB };

_Static_assert((int)OMPI_LONGEST_EAGER <= (int)OPAL_STAGING_BYTES, "a short message is one chunk");

void ompi_stage_open(ompi_transfer *transfer)
{
    if (!transfer->bytes)
        return;
    opal_memory memory = opal_classify(ompi_displace(transfer->buffer, transfer->type->true_lb));
    if (memory.kind < OPAL_MEMORY_DEVICE)
        return;
    transfer->stage = opal_alloc(1, sizeof *transfer->stage);
    transfer->stage->memory = memory;
}

void ompi_stage_spoil(ompi_transfer *transfer)
{
    if (!transfer->stage)
        transfer->stage = opal_alloc(1, sizeof *transfer->stage);
    transfer->stage->spoiled = true;
    transfer->plain = NULL;
}

static void note(ompi_device_stage *stage, int code)
{
    if (code && !stage->spoiled) {
        stage->spoiled = true;
        stage->code = code;
    }
}

static int64_t length_of(const ompi_transfer *transfer)
{
    return OPAL_MIN(transfer->total, transfer->bytes);
}

static void choose_chunks(ompi_transfer *transfer)
{
    int64_t bytes = OPAL_MAX(length_of(transfer) / CHUNKS & -LEAST_CHUNK, LEAST_CHUNK);
    if (!transfer->stage->chunk_bytes)
        transfer->stage->chunk_bytes = OPAL_MIN(bytes, OPAL_STAGING_BYTES);
}

/* The buffer of a chunk, once the device has done with it. */
static char *await_chunk(ompi_device_stage *stage, int64_t index)
{
    struct ompi_chunk *chunk = &stage->chunks[index % 2];
    if (chunk->event)
        note(stage, opal_accelerator->await(stage->memory.context, chunk->event));
    chunk->event = NULL;
    if (!chunk->buffer)
        chunk->buffer = opal_staging_take(stage->memory.context);
    return chunk->buffer;
}

/* Starts the next chunk's copy from the device or to it, if there is a next one. */
static void begin_chunk(ompi_transfer *transfer, bool gather)
{
    ompi_device_stage *stage = transfer->stage;
    void *context = stage->memory.context, *event;
    int64_t index = stage->chunks_begun, offset = index * stage->chunk_bytes;
    int64_t bytes = OPAL_MIN(stage->chunk_bytes, length_of(transfer) - offset);
    if (bytes <= 0 || stage->spoiled)
        return;
    stage->chunks_begun++;
    ompi_packing packing = {await_chunk(stage, index), transfer->buffer, gather};
    note(stage,
         ompi_device_queue(context, packing, transfer->type, transfer->skip + offset, bytes));
    bool alone = bytes == length_of(transfer);
    if (!alone && !stage->spoiled && opal_accelerator->mark(context, &event) == 0)
        stage->chunks[index % 2].event = event;
    else
        note(stage, opal_accelerator->finish(context));
}

bool ompi_stage_load(ompi_transfer *transfer)
{
    ompi_device_stage *stage = transfer->stage;
    stage->chunk_bytes = OPAL_STAGING_BYTES;
    begin_chunk(transfer, true);
    return !stage->spoiled;
}

void ompi_stage_read(ompi_transfer *transfer, void *into, int64_t bytes)
{
    ompi_device_stage *stage = transfer->stage;
    choose_chunks(transfer);
    for (int64_t done = 0, length; done < bytes && !stage->spoiled; done += length) {
        int64_t index = (transfer->moved + done) / stage->chunk_bytes;
        int64_t at = (transfer->moved + done) % stage->chunk_bytes;
        length = OPAL_MIN(bytes - done, stage->chunk_bytes - at);
        for (int64_t ahead = stage->chunks_begun; ahead <= index + 1; ahead++)
            begin_chunk(transfer, true);
        opal_copy((char *)into + done, await_chunk(stage, index) + at, length);
    }
    if (stage->spoiled)
        memset(into, 0, bytes);
}

void ompi_stage_write(ompi_transfer *transfer, const void *from, int64_t bytes)
{
    ompi_device_stage *stage = transfer->stage;
    choose_chunks(transfer);
    for (int64_t done = 0, length; done < bytes && !stage->spoiled; done += length) {
        int64_t offset = transfer->moved + done, at = offset % stage->chunk_bytes;
        length = OPAL_MIN(bytes - done, stage->chunk_bytes - at);
        opal_copy(await_chunk(stage, offset / stage->chunk_bytes) + at, (const char *)from + done,
                  length);
        if (at + length == stage->chunk_bytes || offset + length == length_of(transfer))
            begin_chunk(transfer, false);
    }
}

void ompi_stage_unpack_landing(ompi_transfer *transfer)
{
    ompi_device_stage *stage = transfer->stage;
    void *context = stage->memory.context;
    ompi_packing packing = {stage->landing, transfer->buffer, false};
    note(stage,
         ompi_device_queue(context, packing, transfer->type, transfer->skip, length_of(transfer)));
    note(stage, opal_accelerator->finish(context));
}

int ompi_stage_close(ompi_transfer *transfer, int error)
{
    ompi_device_stage *stage = transfer->stage;
    for (int i = 0; i < 2; i++)
        if (stage->chunks[i].buffer)
            opal_staging_give(await_chunk(stage, i));
    /* After any other error the sender may still be writing there, so it is never used again. */
    if (!error || error == MPI_ERR_TRUNCATE)
        opal_gpu_scratch_give(stage->landing);
    if (stage->spoiled && (!error || error == MPI_ERR_TRUNCATE))
        error = OMPI_ERR_DEVICE;
    transfer->device_code = stage->code;
    transfer->stage = NULL;
    free(stage);
    return error;
}

void ompi_stage_explain(const ompi_transfer *transfer)
{
    if (transfer->device_code)
        ompi_device_explain(transfer->device_code);
    else
        ompi_error_reason(OMPI_ERR_DEVICE, "the sender could not copy from device memory");
}

/* Transfers from and to device memory. Private to ompi/p2p.
 *
 * They use the ordinary packets, whose bytes are staged through pinned buffers. Within a host, a
 * receiver appends an invitation (an IPC handle of its buffer) to its CTS. A sender that can map it
 * copies from device to device and answers WRITTEN. If the buffer has gaps, or cannot be shared as
 * pool memory cannot, the invitation is to scratch memory on the same device.
 *
 * A send whose copy fails is "spoiled". It still takes place, by rendezvous with DATA packets that
 * are marked so, and ends with an error on both sides. So neither side hangs or accepts bad
 * data. */
#ifndef OMPI_P2P_DEVICE_H
#define OMPI_P2P_DEVICE_H

#include "ompi/core/request.h"
#include "ompi/datatype/device.h"

typedef struct ompi_device_stage {
    opal_memory memory;
    bool spoiled;
    int code;      /* the accelerator's, if the fault was ours */
    char *landing; /* the scratch memory of an invitation, or NULL */

    /* Double buffering: the device copies one chunk while the CPU works on the other. */
    int64_t chunk_bytes, chunks_begun;
    struct ompi_chunk {
        char *buffer;
        void *event; /* of its copy, until that has been awaited */
    } chunks[2];
} ompi_device_stage;

/* stage.c. Gives a starting transfer a stage if its buffer is on a device. */
void ompi_stage_open(ompi_transfer *transfer);

/* Waits for its copies and frees it. Returns the outcome of a transfer that ends with `error`. */
int ompi_stage_close(ompi_transfer *transfer, int error);

/* Marks any transfer as spoiled, and gives it a stage if it has none. */
void ompi_stage_spoil(ompi_transfer *transfer);

/* Copies a whole eager message from the device. Returns false if the transfer is spoiled. */
bool ompi_stage_load(ompi_transfer *transfer);

/* Copy the bytes at transfer->moved, which is the caller's to advance. */
void ompi_stage_read(ompi_transfer *transfer, void *into, int64_t bytes);
void ompi_stage_write(ompi_transfer *transfer, const void *from, int64_t bytes);

/* Moves a message that has been written to the landing into the receive's buffer. */
void ompi_stage_unpack_landing(ompi_transfer *transfer);

void ompi_stage_explain(const ompi_transfer *transfer);

/* ipc.c. Sends a receive's CTS with an invitation, or returns false. */
bool ompi_ipc_invite(ompi_transfer *transfer, const void *accept, size_t accept_bytes);

/* Takes over a send whose CTS has come, given the unchecked bytes after it, or returns false. */
bool ompi_ipc_follow(ompi_request *request, const void *invitation, size_t bytes);

void ompi_ipc_close(void);

#endif

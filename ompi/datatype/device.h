/* The datatype engine's work on device memory, and its faults. Nothing here needs the lock.
 *
 * The engine returns no errors. If the device's runtime fails it, it leaves a fault with the
 * thread, for ompi_device_error() to take. Work that is done inside progress takes it at once, and
 * so does any that would pass bad data on. The entry points take the rest. */
#ifndef OMPI_DATATYPE_DEVICE_H
#define OMPI_DATATYPE_DEVICE_H

#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"
#include "ompi/datatype/strided.h"

/* Queues the copies of the packed bytes [offset, offset + bytes), in a context of the accelerator.
 * Returns its code. Some may have been queued in spite of an error. */
int ompi_device_queue(void *context, ompi_packing packing, const ompi_datatype *type,
                      int64_t offset, int64_t bytes);

/* Whether that takes few calls to the runtime for its size. */
bool ompi_device_is_regular(const ompi_datatype *type, int64_t offset, int64_t bytes);

/* These copy and wait if either side is on a device, and otherwise return false. */
bool ompi_device_move(const ompi_packing *packing, const ompi_datatype *type, int64_t offset,
                      int64_t bytes);
bool ompi_device_move_blocks(const opal_strided *blocks);

/* Records the reason for one of the accelerator's codes, and returns OMPI_ERR_DEVICE. */
OPAL_COLD int ompi_device_explain(int code);

OPAL_COLD int ompi_device_take_fault(void);
OPAL_COLD bool ompi_device_holds_fault(void);

static inline bool ompi_device_failed(void)
{
    return OPAL_UNLIKELY(opal_accelerator) && ompi_device_holds_fault();
}

/* MPI_SUCCESS, or OMPI_ERR_DEVICE with its reason. */
static inline int ompi_device_error(void)
{
    return OPAL_UNLIKELY(opal_accelerator) ? ompi_device_take_fault() : MPI_SUCCESS;
}

/* The outcome of a call that has returned this. */
static inline int ompi_device_outcome(int error)
{
    int fault = ompi_device_error();
    return fault ? fault : error;
}

#endif

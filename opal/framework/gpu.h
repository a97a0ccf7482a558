/* What a GPU's component offers beyond copies: kernels, device memory, and the program's streams.
 *
 * A kernel is built at its first use, and must then give the host's result on a sample. One that
 * does not is passed over, so every user of a kernel has another way to do the job. Nothing here
 * needs the lock, or gives it up. */
#ifndef OPAL_FRAMEWORK_GPU_H
#define OPAL_FRAMEWORK_GPU_H

#include <stdatomic.h>

#include "opal/framework/accelerator.h"

typedef enum opal_gpu_vendor { OPAL_GPU_NVIDIA, OPAL_GPU_AMD } opal_gpu_vendor;

typedef enum opal_gpu_format {
    OPAL_GPU_INT8,
    OPAL_GPU_INT16,
    OPAL_GPU_INT32,
    OPAL_GPU_INT64,
    OPAL_GPU_UINT8,
    OPAL_GPU_UINT16,
    OPAL_GPU_UINT32,
    OPAL_GPU_UINT64,
    OPAL_GPU_HALF,
    OPAL_GPU_BFLOAT16,
    OPAL_GPU_FLOAT,
    OPAL_GPU_DOUBLE,
    OPAL_GPU_FORMATS
} opal_gpu_format;

/* Every kernel takes six words, of which the first is the number of elements. */
typedef enum opal_kernel_kind {
    /* out[i] = left[i] op right[i], with the arguments count, out, left and right. */
    OPAL_KERNEL_SUM,
    OPAL_KERNEL_PROD,
    OPAL_KERNEL_MIN,
    OPAL_KERNEL_MAX,
    OPAL_KERNEL_BAND,
    OPAL_KERNEL_BOR,
    OPAL_KERNEL_BXOR,
    OPAL_KERNEL_LAND,
    OPAL_KERNEL_LOR,
    OPAL_KERNEL_LXOR,
    OPAL_KERNEL_MINLOC,
    OPAL_KERNEL_MAXLOC,
    OPAL_KERNEL_COMPLEX_SUM,
    OPAL_KERNEL_COMPLEX_PROD,

    /* Copies rows. The arguments are count, to, from, the elements in a row, and the two pitches.
     */
    OPAL_KERNEL_COPY,

    /* Several such copies, with the arguments count, a table and its length. An entry is the
     * arguments of one, but with the number of elements before it in place of its count. */
    OPAL_KERNEL_COPY_LIST,
} opal_kernel_kind;

enum { OPAL_KERNEL_THREADS = 256 }; /* in a block */

typedef struct opal_kernel_arguments {
    uint64_t words[6];
} opal_kernel_arguments;

typedef struct opal_kernel_spec {
    opal_kernel_kind kind;
    int extent;             /* of an element, in bytes */
    opal_gpu_format format; /* of a number, each half of a complex one, or the value of a pair */
    opal_gpu_format index_format;
    int index_offset;
} opal_kernel_spec;

typedef struct opal_gpu_kernel {
    void *context;
    opal_kernel_spec spec;
    void *module, *function; /* the component's */
} opal_gpu_kernel;

/* Called by the runtime when a stream gets to it. It must make no call to the runtime. */
typedef void opal_stream_callback(void *stream, int code, void *state);

/* The conventions are those of opal_accelerator_ops. */
typedef struct opal_gpu_ops {
    const opal_gpu_vendor *vendor;

    /* Sets the module and the function. */
    opal_verdict (*build)(opal_gpu_kernel *kernel);
    void (*unload)(const opal_gpu_kernel *kernel);

    /* Queues it like a copy. Any number of blocks covers all the elements. */
    int (*launch)(const opal_gpu_kernel *kernel, unsigned blocks, opal_kernel_arguments arguments);

    /* Allocating fails unless the device has several times as much to spare. */
    int (*allocate)(void *context, size_t bytes, void **start);
    void (*release)(void *context, void *start);

    /* These queue in one of the program's streams, of the calling thread's current device. */
    int (*copy_in_stream)(void *stream, const opal_strided *blocks);
    int (*call_in_stream)(void *stream, opal_stream_callback *callback, void *state);

    /* For the calls of other libraries: makes a context current, and undoes that. */
    int (*enter)(void *context);
    void (*leave)(void *context);
    void *queue; /* the thread's queue, as the runtime's stream */

    int (*bus_address)(void *context, char *text, int size);
} opal_gpu_ops;

/* Those of the active component, or NULL. */
extern const opal_gpu_ops *_Atomic opal_gpu;

/* How many callbacks are in the program's streams. Loading a kernel or allocating may wait for
 * those streams, whose callbacks may wait for the lock, so we do neither meanwhile. */
extern atomic_int opal_gpu_callbacks;

/* Whether a kernel of the context can use the address. */
static inline bool opal_in_context(const void *address, const void *context)
{
    opal_memory memory = opal_classify(address);
    return memory.kind >= OPAL_MEMORY_DEVICE && memory.context == context;
}

/* Whether it has not been freed, as a reset of its device would do. */
bool opal_allocation_is_alive(const opal_allocation *allocation);

/* gpu_scratch.c. Device memory from a pool that lasts until the close, or NULL if there is none. */
void *opal_gpu_scratch_take(void *context, size_t bytes);
void opal_gpu_scratch_give(void *start); /* no work may be using it; takes NULL too */
void opal_gpu_scratch_close(void);

/* gpu_kernels.c */

/* A new kernel's trial. `image` is OPAL_TRIAL_BYTES on the host, and `device` as many there. */
enum { OPAL_TRIAL_BYTES = 128 * OPAL_KIB };
typedef struct opal_trial {
    const opal_gpu_kernel *kernel;
    char *image, *device;
    int code;
} opal_trial;

/* Copies the image to the device, runs the kernel, and copies it back. */
void opal_trial_run(opal_trial *trial, opal_kernel_arguments arguments);

/* Fills the image, which is random at first, runs the trial, and compares with the host. */
typedef bool opal_kernel_proof(opal_trial *trial, const void *state);

/* The kernel, if it has passed its proof. It lasts until the close, or a reset of its device. */
const opal_gpu_kernel *opal_kernel_get(void *context, opal_kernel_spec spec,
                                       opal_kernel_proof *proof, const void *state);
int opal_kernel_launch(const opal_gpu_kernel *kernel, opal_kernel_arguments arguments);
void opal_kernels_close(void);

/* Tells of a verdict as it is reached, under --explain, which sets the flag, or when verbose. */
extern bool opal_gpu_explains;
void opal_gpu_report(const char *format, ...) OPAL_PRINTF(1, 2);

/* gpu_copy.c. Queues copies within the memory of one context as kernels, and may wait for them. If
 * it returns false, some may have been queued. */
bool opal_gpu_copy(void *context, const opal_strided *copies, int64_t count);

#endif

/* The calls and constants that CUDA's runtime and HIP have in common. */
#ifndef MCA_COMMON_GPU_CALLS_H
#define MCA_COMMON_GPU_CALLS_H

#include <stddef.h>

enum {
    GPU_NOT_READY = 600,
    GPU_COPY_DEFAULT = 4, /* the runtime finds the direction */
    GPU_EVENT_DISABLE_TIMING = 2,
    GPU_HOST_REGISTER_PORTABLE = 1,
    GPU_IPC_LAZY_PEER_ACCESS = 1,
    GPU_THREAD_STREAM = 2, /* the handle of the stream that every thread has */
};

typedef struct gpu_handle {
    char bytes[64];
} gpu_handle;

/* X(result, name, parameters): the vendors put "cuda" or "hip" before the name. */
#define GPU_CALLS(X)                                                                               \
    X(int, RuntimeGetVersion, (int *version))                                                      \
    X(int, GetDeviceCount, (int *count))                                                           \
    X(int, GetLastError, (void))                                                                   \
    X(const char *, GetErrorString, (int code))                                                    \
    X(int, PointerGetAttributes, (void *attributes, const void *address))                          \
    X(int, MemcpyAsync, (void *to, const void *from, size_t bytes, int kind, void *stream))        \
    X(int, Memcpy2DAsync,                                                                          \
      (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t rows,  \
       int kind, void *stream))                                                                    \
    X(int, StreamSynchronize, (void *stream))                                                      \
    X(int, EventCreateWithFlags, (void **event, unsigned flags))                                   \
    X(int, EventRecord, (void *event, void *stream))                                               \
    X(int, EventQuery, (void *event))                                                              \
    X(int, EventSynchronize, (void *event))                                                        \
    X(int, EventDestroy, (void *event))                                                            \
    X(int, HostRegister, (void *start, size_t bytes, unsigned flags))                              \
    X(int, HostUnregister, (void *start))                                                          \
    X(int, IpcGetMemHandle, (gpu_handle * handle, void *start))                                    \
    X(int, IpcOpenMemHandle, (void **start, gpu_handle handle, unsigned flags))                    \
    X(int, IpcCloseMemHandle, (void *start))

#define GPU_MEMBER(result, name, parameters) result(*name) parameters;

typedef struct gpu_calls {
    GPU_CALLS(GPU_MEMBER)
} gpu_calls;

#endif

/* The stream objects, their communicators, and their threads. */
#include "ompi/comm/stream.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "generated/comm.h"
#include "generated/info.h"
#include "generated/stream.h"
#include "ompi/core/info.h"
#include "ompi/datatype/device.h"
#include "opal/framework/gpu.h"
#include "opal/progress/lock.h"
#include "opal/progress/thread.h"
#include "opal/progress/wait.h"
#include "opal/util/message.h"

typedef struct pinned_buffer {
    char *start;
    int64_t bytes;
    bool taken;
} pinned_buffer;

struct ompi_stream {
    opal_list link;
    int handle;
    int communicators;
    bool is_freed, is_gpus;
    void *gpu_stream;

    pinned_buffer *buffers;
    int buffer_count;

    bool has_thread;
    pthread_t thread;
    ompi_stream_task *task; /* NULL ends the thread */
    sem_t has_task, is_done;
    atomic_int callbacks; /* in the GPU's stream */
};

static opal_list streams = OPAL_LIST_INIT(streams);

/* The thread */

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void *serve(void *served)
{
    ompi_stream *stream = served;
    for (await(&stream->has_task); stream->task; await(&stream->has_task)) {
        opal_lock();
        if (stream->task->code) /* the other ranks must not take its data for good */
            opal_fatal("has an operation in a GPU stream that has failed: %s (error %d).",
                       opal_accelerator->explain(stream->task->code), stream->task->code);
        stream->task->run(stream->task);
        opal_progress_hand_over();
        opal_unlock();
        sem_post(&stream->is_done);
    }
    return NULL;
}

/* A callback's last access to the stream, which may be freed afterwards. */
static void pass(void *gpu_stream, int code, void *state)
{
    opal_gpu_callbacks--;
    ((ompi_stream *)state)->callbacks--;
}

static void hand_over(void *gpu_stream, int code, void *state)
{
    ompi_stream_task *task = state;
    ompi_stream *stream = task->stream;
    task->code = code;
    stream->task = task;
    sem_post(&stream->has_task);
    await(&stream->is_done);
    pass(gpu_stream, code, stream);
}

/* Without the lock, since a full stream blocks its caller until earlier callbacks are over. */
static int queue_callback(ompi_stream *stream, opal_stream_callback *callback, void *state)
{
    stream->callbacks++;
    opal_gpu_callbacks++;
    opal_unlock();
    int code = opal_gpu->call_in_stream(stream->gpu_stream, callback, state);
    opal_lock();
    if (!code)
        return MPI_SUCCESS;
    pass(stream->gpu_stream, code, stream);
    return ompi_error(MPI_ERR_OTHER, "the GPU stream takes no callback: %s (error %d)",
                      opal_accelerator->explain(code), code);
}

int ompi_stream_queue_task(ompi_stream *stream, ompi_stream_task *task)
{
    int cause = stream->has_thread ? 0 : opal_thread_start(&stream->thread, serve, stream);
    if (cause)
        return ompi_error(MPI_ERR_OTHER, "cannot start the stream's thread: %s", strerror(cause));
    stream->has_thread = true;
    task->stream = stream;
    return queue_callback(stream, hand_over, task);
}

/* A copy that no task follows gets a callback, which tells when its buffer may be freed. */
int ompi_stream_queue_copy(ompi_stream *stream, char *pinned, void *buffer,
                           const ompi_datatype *type, int64_t bytes, bool to_host)
{
    opal_unlock();
    ompi_packing packing = {.packed = pinned, .buffer = buffer, .gather = to_host};
    int code = ompi_device_queue_in_stream(stream->gpu_stream, packing, type, bytes);
    opal_lock();
    int error = code || !to_host ? queue_callback(stream, pass, stream) : MPI_SUCCESS;
    return code ? ompi_device_explain(code) : error;
}

/* Buffers. A copy to or from other memory would not wait for its turn. */

char *ompi_stream_take_buffer(ompi_stream *stream, void *context, int64_t bytes)
{
    enum { LARGEST_PAGE = 64 * OPAL_KIB };
    int64_t rounded = LARGEST_PAGE;
    while (rounded < bytes)
        rounded *= 2;
    for (pinned_buffer *each = stream->buffers; each != stream->buffers + stream->buffer_count;
         each++) {
        if (!each->taken && each->bytes == rounded) {
            each->taken = true;
            return each->start;
        }
    }
    opal_unlock();
    char *start = aligned_alloc(LARGEST_PAGE, rounded);
    bool is_pinned = start && !opal_accelerator->pin(context, start, rounded);
    opal_lock();
    if (!is_pinned) {
        free(start);
        return NULL;
    }
    stream->buffers = opal_resize(stream->buffers, stream->buffer_count + 1, sizeof(pinned_buffer));
    stream->buffers[stream->buffer_count++] = (pinned_buffer){start, rounded, true};
    return start;
}

void ompi_stream_give_buffer(ompi_stream *stream, const char *pinned)
{
    for (int i = 0; i < stream->buffer_count; i++)
        if (stream->buffers[i].start == pinned)
            stream->buffers[i].taken = false;
}

/* The life of a stream */

/* Waits for all that is queued, and gives up the thread and the buffers that no request holds. Its
 * communicators may go on using it, and it then gets new ones. */
static void settle(ompi_stream *stream)
{
    enum { NAP = 100000 };
    opal_waiter waiter = {.nap = NAP};
    while (stream->callbacks)
        opal_wait(&waiter);
    if (stream->has_thread) {
        stream->task = NULL;
        sem_post(&stream->has_task);
        opal_unlock();
        pthread_join(stream->thread, NULL);
        opal_lock();
        stream->has_thread = false;
    }
    for (int i = stream->buffer_count - 1; i >= 0; i--) {
        pinned_buffer old = stream->buffers[i];
        if (old.taken)
            continue;
        stream->buffers[i] = stream->buffers[--stream->buffer_count];
        opal_unlock(); /* unpinning may wait for other streams */
        opal_accelerator->unpin(old.start);
        opal_lock();
        free(old.start);
    }
}

static void free_if_unused(ompi_stream *stream)
{
    if (!stream->is_freed || stream->communicators || stream->has_thread || stream->buffer_count)
        return;
    opal_list_remove(&stream->link);
    free(stream->buffers);
    free(stream);
}

void ompi_stream_forget(ompi_comm *comm)
{
    if (comm->stream) {
        comm->stream->communicators--;
        free_if_unused(comm->stream);
    }
}

void ompi_streams_close(void)
{
    while (!opal_list_empty(&streams)) {
        ompi_stream *stream = OPAL_CONTAINER(streams.next, ompi_stream, link);
        stream->is_freed = false;
        settle(stream);
        opal_list_remove(&stream->link);
        stream->is_freed = true;
        free_if_unused(stream);
    }
}

/* Stores NULL for MPIX_STREAM_NULL. */
static int look_up(int handle, ompi_stream **found)
{
    *found = NULL;
    OPAL_LIST_EACH (each, &streams, ompi_stream, link)
        if (each->handle == handle && !each->is_freed)
            *found = each;
    if (*found || handle == MPIX_STREAM_NULL)
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_ARG, "stream is not a stream, or has been freed");
}

int ompi_info_set_hex(ompi_info *info, const char *key, const void *value, int value_size)
{
    char text[MPI_MAX_INFO_VAL] = "";
    if (value_size >= MPI_MAX_INFO_VAL / 2)
        return ompi_error(MPI_ERR_INFO_VALUE, "value_size is %d, and the most is %d", value_size,
                          MPI_MAX_INFO_VAL / 2 - 1);
    if (!value && value_size)
        return ompi_bad_pointer("value");
    for (ptrdiff_t i = 0; i < value_size; i++)
        snprintf(text + 2 * i, 3, "%02X", ((const unsigned char *)value)[i]);
    return ompi_info_set(info, key, text);
}

static int read_gpu_stream(const char *type, const char *text, void **gpu_stream)
{
    bool is_cuda = strcmp(type, "cudaStream_t") == 0;
    if (!is_cuda && strcmp(type, "hipStream_t") != 0)
        return ompi_error(MPI_ERR_INFO_VALUE, "the stream's \"type\" is neither cudaStream_t nor "
                                              "hipStream_t");
    size_t digits = 2 * sizeof *gpu_stream;
    if (!text || strlen(text) != digits || strspn(text, "0123456789abcdefABCDEF") != digits)
        return ompi_error(MPI_ERR_INFO_VALUE,
                          "the stream's \"value\" is not a %s, as MPIX_Info_set_hex writes one",
                          type);
    for (size_t i = 0; i < sizeof *gpu_stream; i++)
        ((unsigned char *)gpu_stream)[i] =
            strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    opal_accelerator_heed();
    if (!opal_gpu || *opal_gpu->vendor != (is_cuda ? OPAL_GPU_NVIDIA : OPAL_GPU_AMD))
        return ompi_error(MPI_ERR_OTHER, "a %s needs the accelerator \"%s\", which is not active",
                          type, is_cuda ? "cuda" : "rocm");
    return MPI_SUCCESS;
}

int ompi_stream_create(ompi_info *info, int *stream)
{
    enum { HANDLES = 1 << 26 };
    static unsigned made;
    const char *type = ompi_info_value(info, "type");
    void *gpu_stream = NULL;
    int error = type ? read_gpu_stream(type, ompi_info_value(info, "value"), &gpu_stream) : 0;
    if (error)
        return error;
    ompi_stream *fresh = opal_alloc(1, sizeof *fresh);
    fresh->handle = *stream = MPIX_STREAM_NULL + 1 + (int)(made++ % HANDLES);
    fresh->is_gpus = type;
    fresh->gpu_stream = gpu_stream;
    sem_init(&fresh->has_task, false, 0);
    sem_init(&fresh->is_done, false, 0);
    opal_list_append(&streams, &fresh->link);
    return MPI_SUCCESS;
}

int ompi_stream_free(int *stream)
{
    ompi_stream *found;
    int error = look_up(*stream, &found);
    if (!found)
        return error ? error : ompi_error(MPI_ERR_ARG, "stream is MPIX_STREAM_NULL");
    settle(found);
    found->is_freed = true;
    free_if_unused(found);
    *stream = MPIX_STREAM_NULL;
    return MPI_SUCCESS;
}

int ompi_stream_progress(int stream)
{
    int error = look_up(stream, &(ompi_stream *){NULL});
    if (!error)
        opal_poll();
    return error;
}

/* Communicators */

int ompi_stream_comm_create(ompi_comm *comm, int stream, ompi_comm **newcomm)
{
    ompi_stream *found;
    int error = look_up(stream, &found);
    if (!error)
        error = ompi_comm_dup_with_info(comm, NULL, newcomm);
    if (!error && found) {
        (*newcomm)->stream = found;
        found->communicators++;
    }
    return error;
}

int ompi_comm_get_stream(ompi_comm *comm, int idx, int *stream)
{
    *stream = comm->stream && idx == 0 ? comm->stream->handle : MPIX_STREAM_NULL;
    return MPI_SUCCESS;
}

int ompi_stream_of(const ompi_comm *comm, ompi_stream **stream)
{
    *stream = comm->stream;
    if (*stream && (*stream)->is_gpus)
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_COMM, "comm has no GPU stream; MPIX_Stream_comm_create gives it one");
}

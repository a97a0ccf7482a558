/* A stand-in for CUDA's driver and runtime, and for HIP, that is stricter than the real ones.
 *
 * A device address is a host address with a high bit set, so any direct access faults, and any
 * buffer can be made a device's (see tag.py). Copies and kernels run only when they are waited for,
 * except in a program's stream, which has a thread. What
 * would make a context, change the device or leak ends the process. HIP is its major version. */
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "check.h"
#include "gpu/stand_in.h"
#include "gpu/stand_in_module.h"
#include "mca/accelerator/cuda/declarations.h"
#include "mca/accelerator/rocm/declarations.h"

enum { INVALID = 1, NO_DEVICE = 100, INJECTED = 999, MOST = 1024 };
enum { ADDRESS_BITS = 48, MAPPED_BIT = 54, MOST_MAPPINGS = 32 };

typedef struct range {
    uintptr_t start;
    size_t bytes;
    uint64_t serial;
    int type; /* CUDA's; 0 in an unused entry */
    pid_t owner;
    bool in_pool; /* which cannot be shared */
} range;

/* Or a kernel, or a callback. */
typedef struct copy {
    struct copy *next;
    char *to;
    const char *from;
    size_t width, rows, to_pitch, from_pitch;

    void *module;
    unsigned blocks, threads;
    uint64_t arguments[KERNEL_ARGUMENTS];

    void (*callback)(void *stream, int code, void *state);
    void *state;
} copy;

typedef struct own_stream {
    pthread_t thread;
    copy *first; /* it stays until it is done */
    bool ends;
} own_stream;

typedef struct module_record {
    void *module;
    int resets; /* before it was loaded; -1 once it is unloaded */
} module_record;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static range ranges[MOST], mappings[MOST_MAPPINGS];
static int range_count;
static copy *queue, **queue_end = &queue;
static uint64_t serials = 1;
static module_record modules[MOST];
static int resets;
static pthread_cond_t streams_changed = PTHREAD_COND_INITIALIZER;
static _Thread_local bool in_callback;
static stand_in_state state;
static _Thread_local int depth, last_error; /* of the stack of contexts; in HIP, the device */

static void unlock(int *unused)
{
    pthread_mutex_unlock(&mutex);
}

#define LOCKED                                                                                     \
    CHECK(!in_callback);                                                                           \
    __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&mutex)

stand_in_state *stand_in(void)
{
    return &state;
}

static int start(void)
{
    state.started = true;
    return getenv("STAND_IN_HAS_NO_DEVICE") ? NO_DEVICE : 0;
}

/* The start of each call that needs a context. */
static int admit(const char *call)
{
    CHECK(depth > 0);
    if (!state.failing || strcmp(call, state.failing) != 0 || state.fail_after-- > 0)
        return 0;
    state.injected++;
    return INJECTED;
}

static range *mapping_at(uintptr_t address)
{
    return address >> MAPPED_BIT == 1 ? &mappings[(address >> ADDRESS_BITS) % MOST_MAPPINGS] : NULL;
}

static void *untagged(const void *address)
{
    return (void *)((uintptr_t)address & (((uintptr_t)1 << ADDRESS_BITS) - 1));
}

static range range_of(const void *pointer)
{
    uintptr_t address = (uintptr_t)pointer;
    const range *mapped = mapping_at(address);
    if (mapped)
        return address - mapped->start < mapped->bytes ? *mapped : (range){0};
    for (int i = 0; i < range_count; i++)
        if (address - ranges[i].start < ranges[i].bytes)
            return ranges[i];
    range all = {STAND_IN_TAG, (size_t)1 << ADDRESS_BITS, 1, CUDA_DEVICE};
    return address - all.start < all.bytes ? all : (range){0};
}

static void add_range(void *start, size_t bytes, int type)
{
    CHECK(range_count < MOST);
    ranges[range_count++] = (range){(uintptr_t)start, bytes, ++serials, type};
}

static bool remove_range(const void *start)
{
    for (int i = 0; i < range_count; i++) {
        if (ranges[i].start == (uintptr_t)start) {
            ranges[i] = ranges[--range_count];
            return true;
        }
    }
    return false;
}

static void write_to(const void *address, const void *value, size_t bytes)
{
    const range *mapped = mapping_at((uintptr_t)address);
    struct iovec from = {(void *)value, bytes}, to = {untagged(address), bytes};
    if (mapped)
        CHECK_EQ(process_vm_writev(mapped->owner, &from, 1, &to, 1, 0), bytes);
    else
        memcpy(to.iov_base, value, bytes);
}

/* The range of all tagged addresses is for programs that allocate nothing on the device. */
static void check_access(uint64_t address, size_t bytes)
{
    static int is_tagging = -1;
    if (is_tagging < 0)
        is_tagging = getenv("LD_PRELOAD") != NULL;
    range found = range_of((void *)address);
    CHECK(found.type >= CUDA_DEVICE && address + bytes <= found.start + found.bytes);
    CHECK(address % bytes == 0 && (found.serial > 1 || is_tagging));
}

void device_read(uint64_t address, void *value, size_t bytes)
{
    check_access(address, bytes);
    CHECK(!mapping_at(address));
    memcpy(value, untagged((void *)address), bytes);
}

void device_write(uint64_t address, const void *value, size_t bytes)
{
    static unsigned stores;
    check_access(address, bytes);
    char changed[16];
    memcpy(changed, value, bytes);
    if (state.miscomputes && ++stores % 101 == 0)
        changed[0] ^= 1;
    write_to((void *)address, changed, bytes);
}

uint64_t keep_text(const char *text)
{
    uint64_t hash = 0;
    for (const char *at = text; *at; at++)
        hash = (hash + (unsigned char)*at) * 0x100000001b3U;
    const char *folder = getenv("STAND_IN_TEXTS");
    if (folder) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%" PRIx64, folder, hash);
        FILE *file = fopen(path, "we");
        CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
    }
    return hash;
}

static void perform(const copy *work)
{
    for (size_t i = 0; i < work->rows; i++)
        write_to(work->to + i * work->to_pitch, untagged(work->from + i * work->from_pitch),
                 work->width);
    if (untagged(work->to) == work->to || untagged(work->from) == work->from)
        state.bus_bytes += (int64_t)(work->rows * work->width);
    for (unsigned block = 0; block < work->blocks; block++)
        for (unsigned thread = 0; thread < work->threads; thread++)
            module_run(work->module, (thread_place){thread, block, work->blocks}, work->arguments);
}

static void drain(void)
{
    for (copy *next; queue; queue = next) {
        perform(queue);
        next = queue->next;
        free(queue);
    }
    queue_end = &queue;
}

static bool is_within(const void *start, size_t bytes)
{
    range found = range_of(start);
    return found.type ? (uintptr_t)start + bytes <= found.start + found.bytes
                      : untagged(start) == start;
}

static void *serve_stream(void *handle)
{
    own_stream *stream = handle;
    LOCKED;
    while (stream->first || !stream->ends) {
        copy *work = stream->first;
        if (!work) {
            pthread_cond_wait(&streams_changed, &mutex);
            continue;
        }
        if (work->callback) {
            pthread_mutex_unlock(&mutex);
            in_callback = true;
            work->callback(stream, 0, work->state);
            in_callback = false;
            pthread_mutex_lock(&mutex);
        }
        perform(work);
        stream->first = work->next;
        free(work);
        pthread_cond_broadcast(&streams_changed);
    }
    return NULL;
}

static void add_work(void *stream, copy work)
{
    copy *added = memcpy(allocate(1, sizeof *added), &work, sizeof work);
    if (stream == (void *)GPU_THREAD_STREAM) {
        *queue_end = added;
        queue_end = &added->next;
        return;
    }
    copy **end = &((own_stream *)stream)->first;
    while (*end)
        end = &(*end)->next;
    *end = added;
    pthread_cond_broadcast(&streams_changed);
}

static int add_callback(void *stream, void (*callback)(void *, int, void *), void *data,
                        unsigned flags)
{
    LOCKED;
    add_work(stream, (copy){.callback = callback, .state = data});
    return 0;
}

static int copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                     size_t rows, void *stream)
{
    LOCKED;
    bool is_programs = stream != (void *)GPU_THREAD_STREAM;
    /* A copy from or to memory that is not pinned would not keep its place in the stream. */
    CHECK(!is_programs || (range_of(to).type && range_of(from).type));
    CHECK(to_pitch >= width && from_pitch >= width);
    if (!is_within(to, (rows - 1) * to_pitch + width) ||
        !is_within(from, (rows - 1) * from_pitch + width))
        return INVALID;
    int code = is_programs ? 0 : admit("copy");
    if (!code)
        add_work(stream, (copy){NULL, to, from, width, rows, to_pitch, from_pitch});
    return code;
}

static int synchronize(void *stream_or_event)
{
    LOCKED;
    drain();
    return admit("wait");
}

static int synchronize_stream(void *handle)
{
    if (handle == (void *)GPU_THREAD_STREAM)
        return synchronize(handle);
    LOCKED;
    while (((own_stream *)handle)->first)
        pthread_cond_wait(&streams_changed, &mutex);
    return 0;
}

static int load_module(void **handle, const void *image)
{
    LOCKED;
    int code = admit("load");
    if (code)
        return code;
    CHECK(state.loads < MOST);
    modules[state.loads] = (module_record){module_load(image), resets};
    *handle = &modules[state.loads++];
    state.modules++;
    return 0;
}

static int find_function(void **function, void *handle, const char *name)
{
    *function = handle;
    return 0;
}

static int unload_module(void *handle)
{
    LOCKED;
    module_record *record = handle;
    CHECK_EQ(record->resets, resets);
    record->resets = -1;
    state.modules--;
    return admit("unload");
}

static int launch(void *function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                  unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                  void *stream, void **arguments, void **extra)
{
    LOCKED;
    const module_record *record = function;
    CHECK(record->resets == resets && blocks && blocks_y * blocks_z * threads_y * threads_z == 1);
    int code = admit("launch");
    if (code)
        return code;
    copy work = {.module = record->module, .blocks = blocks, .threads = threads};
    for (int i = 0; i < KERNEL_ARGUMENTS; i++)
        work.arguments[i] = *(uint64_t *)arguments[i];
    add_work(stream, work);
    state.launches++;
    return 0;
}

static int event_create(void **event, unsigned flags)
{
    LOCKED;
    int code = admit("event");
    if (!code)
        *event = allocate(1, sizeof(bool));
    state.events += !code;
    return code;
}

static int event_record(void *event, void *stream)
{
    LOCKED;
    return admit("record");
}

static int event_query(void *event)
{
    bool *asked = event, again = *asked;
    *asked = true;
    return again ? synchronize(event) : GPU_NOT_READY;
}

static int event_destroy(void *event)
{
    LOCKED;
    free(event);
    state.events--;
    return admit("destroy");
}

static int host_register(void *start, size_t bytes, unsigned flags)
{
    LOCKED;
    int code = admit("pin");
    if (!code)
        add_range(start, bytes, CUDA_HOST);
    state.pinned += !code;
    return code;
}

static int host_unregister(void *start)
{
    LOCKED;
    CHECK(!queue && remove_range(start));
    state.pinned--;
    return admit("unpin");
}

static int ipc_get(gpu_handle *handle, void *start)
{
    LOCKED;
    range shared = range_of(start);
    CHECK(shared.type == CUDA_DEVICE && shared.start == (uintptr_t)start);
    if (shared.in_pool)
        return INVALID;
    shared.owner = getpid();
    memcpy(handle, &shared, sizeof shared);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    return admit("share");
}

static int ipc_open(void **start, gpu_handle handle, unsigned flags)
{
    LOCKED;
    range shared;
    memcpy(&shared, &handle, sizeof shared);
    CHECK(shared.owner != getpid());
    uintptr_t slot = 0;
    while (slot < MOST_MAPPINGS && mappings[slot].type)
        slot++;
    int code = slot < MOST_MAPPINGS ? admit("map") : INVALID;
    if (code)
        return code;
    shared.start ^= STAND_IN_TAG | (uintptr_t)1 << MAPPED_BIT | slot << ADDRESS_BITS;
    shared.serial = ++serials;
    mappings[slot] = shared;
    *start = (void *)shared.start;
    state.mapped++;
    state.maps++;
    return 0;
}

static int ipc_close(void *start)
{
    LOCKED;
    range *mapped = mapping_at((uintptr_t)start);
    CHECK(mapped && mapped->type && mapped->start == (uintptr_t)start);
    for (const copy *each = queue; each; each = each->next)
        CHECK(mapping_at((uintptr_t)each->to) != mapped);
    *mapped = (range){0};
    state.mapped--;
    return admit("unmap");
}

static int allocate_as(int type, void **address, size_t bytes)
{
    LOCKED;
    int code = depth ? admit("allocate") : start();
    if (code)
        return code;
    state.allocations += depth;
    *address = (void *)((uintptr_t)allocate(bytes, 1) | STAND_IN_TAG);
    add_range(*address, bytes ? bytes : 1, type);
    return 0;
}

static int allocate_plainly(void **address, size_t bytes)
{
    return allocate_as(CUDA_DEVICE, address, bytes);
}

static int release(void *address)
{
    LOCKED;
    CHECK(remove_range(address));
    free(untagged(address));
    state.allocations -= depth;
    return 0;
}

static int spare_memory(size_t *spare, size_t *total)
{
    *spare = *total = (size_t)16 << 30;
    return 0;
}

static int current_device(int *device)
{
    *device = depth;
    return 0;
}

/* The ranks share a device, unless STAND_IN_OWN_DEVICES is set. */
static int bus_id(char *text, int size, int device)
{
    snprintf(text, size, "%04x:01:00.0", getenv("STAND_IN_OWN_DEVICES") ? getpid() : 0);
    return 0;
}

/* The runtime, whose failures stay behind as the thread's last error. */

static int noted(int code)
{
#if HIP != 5
    if (code == GPU_NOT_READY)
        return code;
#endif
    return code ? last_error = code : 0;
}

#ifdef HIP
#define NAMED(name) hip##name
#else
#define NAMED(name) cuda##name
#endif

#define PROTOTYPE(result, name, parameters) result NAMED(name) parameters;
GPU_CALLS(PROTOTYPE)

/* clang-format off */
int NAMED(GetDeviceCount)(int *count) { return noted(start() ? NO_DEVICE : (*count = 2, 0)); }
int NAMED(GetLastError)(void) { int code = last_error; last_error = 0; return code; }
const char *NAMED(GetErrorString)(int code) { return code == INJECTED ? "injected" : "refused"; }
int NAMED(PeekAtLastError)(void) { return last_error; }
int NAMED(GetDevice)(int *device) { return current_device(device); }
int NAMED(DeviceGetPCIBusId)(char *text, int size, int device) { return bus_id(text, size, device); }
int NAMED(MemGetInfo)(size_t *spare, size_t *total) { return spare_memory(spare, total); }
int NAMED(Free)(void *address) { return release(address); }
int NAMED(StreamAddCallback)(void *stream, void (*callback)(void *, int, void *), void *data, unsigned flags) { return add_callback(stream, callback, data, flags); }
int NAMED(StreamSynchronize)(void *stream) { return noted(synchronize_stream(stream)); }
int NAMED(EventCreateWithFlags)(void **event, unsigned flags) { return noted(event_create(event, flags)); }
int NAMED(EventRecord)(void *event, void *stream) { return noted(event_record(event, stream)); }
int NAMED(EventQuery)(void *event) { return noted(event_query(event)); }
int NAMED(EventSynchronize)(void *event) { return noted(synchronize(event)); }
int NAMED(EventDestroy)(void *event) { return noted(event_destroy(event)); }
int NAMED(HostRegister)(void *start, size_t bytes, unsigned flags) { return noted(host_register(start, bytes, flags)); }
int NAMED(HostUnregister)(void *start) { return noted(host_unregister(start)); }
int NAMED(IpcGetMemHandle)(gpu_handle *handle, void *start) { return noted(ipc_get(handle, start)); }
int NAMED(IpcOpenMemHandle)(void **start, gpu_handle handle, unsigned flags) { return noted(ipc_open(start, handle, flags)); }
int NAMED(IpcCloseMemHandle)(void *start) { return noted(ipc_close(start)); }
int NAMED(Malloc)(void **address, size_t bytes) { return noted(allocate_plainly(address, bytes)); }
int NAMED(MallocManaged)(void **address, size_t bytes, unsigned flags) { return allocate_as(CUDA_MANAGED, address, bytes); }
int NAMED(DeviceSynchronize)(void) { return 0; }
/* clang-format on */

int NAMED(MemcpyAsync)(void *to, const void *from, size_t bytes, int kind, void *stream)
{
    return noted(copy_rows(to, bytes, from, bytes, bytes, 1, stream));
}

int NAMED(Memcpy2DAsync)(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                         size_t width, size_t rows, int kind, void *stream)
{
    return noted(copy_rows(to, to_pitch, from, from_pitch, width, rows, stream));
}

/* The tests' own copies do not wait for the library's. */
int NAMED(Memcpy)(void *to, const void *from, size_t bytes, int kind)
{
    LOCKED;
    memcpy(untagged(to), untagged(from), bytes);
    return 0;
}

int NAMED(MallocAsync)(void **address, size_t bytes, void *stream)
{
    LOCKED;
    CHECK_EQ(allocate_plainly(address, bytes), 0);
    ranges[range_count - 1].in_pool = true;
    return 0;
}

int NAMED(StreamCreate)(void **handle)
{
    LOCKED;
    own_stream *stream = *handle = allocate(1, sizeof *stream);
    return start() || pthread_create(&stream->thread, NULL, serve_stream, stream);
}

int NAMED(StreamDestroy)(void *handle)
{
    own_stream *stream = handle;
    pthread_mutex_lock(&mutex);
    stream->ends = true;
    pthread_cond_broadcast(&streams_changed);
    pthread_mutex_unlock(&mutex);
    pthread_join(stream->thread, NULL);
    free(stream);
    return 0;
}

int NAMED(DeviceReset)(void)
{
    LOCKED;
    memset(mappings, 0, sizeof mappings);
    while (range_count > 0)
        if (ranges[--range_count].type >= CUDA_DEVICE)
            free(untagged((void *)ranges[range_count].start));
    state.pinned = state.mapped = state.modules = state.allocations = 0;
    resets++;
    return 0;
}

#define ALIAS(name, function) __typeof__(function) name __attribute__((alias(#function)));

#ifdef HIP

ALIAS(hipModuleLoadData, load_module)
ALIAS(hipModuleGetFunction, find_function)
ALIAS(hipModuleUnload, unload_module)
ALIAS(hipModuleLaunchKernel, launch)

int hsa_system_get_info(int name, void *value)
{
    LOCKED;
    return state.started ? 0 : HSA_NOT_STARTED;
}

int hipRuntimeGetVersion(int *version)
{
    *version = HIP * HIP_VERSION_UNIT;
    return 0;
}

int hipSetDevice(int device)
{
    depth = device;
    return 0;
}

int hipPointerGetAttributes(void *attributes, const void *address)
{
    LOCKED;
    start();
    int type = range_of(address).type;
    if (HIP == 5 && !type)
        return noted(INVALID);
    hip_attributes *answer = attributes;
    answer->device = 1; /* which no thread starts with */
    answer->managed = type == CUDA_MANAGED;
    answer->type = HIP > 5 ? type : type == CUDA_DEVICE ? HIP5_DEVICE : HIP5_HOST;
    return 0;
}

int hipMemGetAddressRange(uintptr_t *start, size_t *bytes, const void *address)
{
    LOCKED;
    range found = range_of(address);
    *start = found.start;
    *bytes = found.bytes;
    return noted(found.type ? 0 : INVALID);
}

int hipPointerGetAttribute(uint32_t *value, int name, const void *address)
{
    LOCKED;
    *value = range_of(address).serial;
    return noted(name == HIP_BUFFER_ID && *value ? 0 : INVALID);
}

#else

#define CONTEXT ((void *)&state)

int cudaPointerGetAttributes(void *attributes, const void *address)
{
    check_failed(__FILE__, __LINE__, "this may make a context");
}

int cuPointerGetAttributes(unsigned count, const int *names, void **values, const void *address)
{
    LOCKED;
    if (!state.started)
        return DRIVER_NOT_STARTED;
    state.queries++;
    if (state.answers_slowly)
        usleep(100);
    range found = range_of(address);
    bool managed = found.type == CUDA_MANAGED, pooled = found.serial == 1 || found.in_pool;
    uint64_t answers[] = {[DRIVER_CONTEXT] = found.type && !pooled ? (uintptr_t)CONTEXT : 0,
                          [DRIVER_MEMORY_TYPE] = managed ? CUDA_DEVICE : found.type,
                          [DRIVER_BUFFER_ID] = found.serial,
                          [DRIVER_IS_MANAGED] = managed,
                          [DRIVER_DEVICE] = 1,
                          [DRIVER_RANGE_START] = found.start,
                          [DRIVER_RANGE_SIZE] = found.bytes};
    for (unsigned i = 0; i < count; i++) {
        int name = names[i];
        if (name == DRIVER_MEMORY_TYPE || name == DRIVER_IS_MANAGED || name == DRIVER_DEVICE)
            *(int *)values[i] = (int)answers[name];
        else
            memcpy(values[i], &answers[name], sizeof *answers);
    }
    return 0;
}

int cuDeviceGetCount(int *count)
{
    LOCKED;
    *count = 2;
    return state.started ? start() : DRIVER_NOT_STARTED;
}

int cuMemcpy2DAsync_v2(const driver_copy *rows, void *stream)
{
    CHECK(rows->from.memory_type == DRIVER_ANY_MEMORY && rows->to.memory_type == DRIVER_ANY_MEMORY);
    return copy_rows((void *)rows->to.address, rows->to.pitch, rows->from.address, rows->from.pitch,
                     rows->width, rows->rows, stream);
}

/* clang-format off */
int cudaRuntimeGetVersion(int *version) { *version = 13000; return 0; }
int cuDriverGetVersion(int *version) { return cudaRuntimeGetVersion(version); }
int cuInit(unsigned flags) { return start(); }
int cuGetErrorString(int code, const char **text) { *text = cudaGetErrorString(code); return 0; }
int cuCtxGetCurrent(void **context) { *context = NULL; return 0; }
int cuCtxPushCurrent_v2(void *context) { CHECK(context == CONTEXT && !depth++); return 0; }
int cuCtxPopCurrent_v2(void **context) { CHECK(depth-- == 1); return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { *active = device == 1; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { CHECK(device == 1); *context = CONTEXT; return 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
int cuMemcpyAsync(void *to, const void *from, size_t bytes, void *stream) { return copy_rows(to, bytes, from, bytes, bytes, 1, stream); }
/* clang-format on */

#define TWIN(name, function) ALIAS(cu##name, function)
TWIN(ModuleLoadData, load_module)
TWIN(ModuleGetFunction, find_function)
TWIN(ModuleUnload, unload_module)
TWIN(LaunchKernel, launch)
TWIN(CtxGetDevice, current_device)
TWIN(DeviceGetPCIBusId, bus_id)
TWIN(MemAlloc_v2, allocate_plainly)
TWIN(MemFree_v2, release)
TWIN(MemGetInfo_v2, spare_memory)
TWIN(StreamAddCallback, add_callback)
TWIN(StreamSynchronize, synchronize_stream)
TWIN(EventCreate, event_create)
TWIN(EventRecord, event_record)
TWIN(EventQuery, event_query)
TWIN(EventSynchronize, synchronize)
TWIN(EventDestroy_v2, event_destroy)
TWIN(MemHostRegister_v2, host_register)
TWIN(MemHostUnregister, host_unregister)
TWIN(IpcGetMemHandle, ipc_get)
TWIN(IpcOpenMemHandle_v2, ipc_open)
TWIN(IpcCloseMemHandle, ipc_close)

#endif

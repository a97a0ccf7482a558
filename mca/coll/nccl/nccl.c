/* Collectives on device memory through NVIDIA's NCCL or AMD's RCCL. The library is large, so it is
 * loaded only when a communicator could use it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/coll/nccl/interface.h"
#include "opal/framework/coll.h"
#include "opal/framework/gpu.h"
#include "opal/registry/loader.h"

#define MEMBER(result, name, parameters) result(*name) parameters;
typedef struct calls {
    NCCL_CALLS(MEMBER)
} calls;

static calls nccl;

typedef struct team {
    void *comm, *queue;
} team;

/* A copy that the program has loaded, as PyTorch does, has the same name and is found first. */
static opal_verdict load(opal_gpu_vendor vendor, calls *found)
{
    const char *name = vendor == OPAL_GPU_NVIDIA ? "libnccl.so.2" : "librccl.so.1";
    void *library = opal_dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return opal_unavailable("%s", dlerror());
#define BIND(result, call, parameters)                                                             \
    if (!(found->call = opal_dlsym(library, "nccl" #call)))                                        \
        return opal_unavailable("%s has no nccl" #call, name);
    NCCL_CALLS(BIND)
    return opal_available();
}

static bool has_driver(opal_gpu_vendor vendor)
{
    if (vendor == OPAL_GPU_AMD)
        return access("/dev/kfd", F_OK) == 0;
    return opal_dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

/* The real probe needs several ranks with their GPUs, and the core runs it for each team. */
static opal_verdict probe(void)
{
    if (!opal_registry_is_asked_for(OPAL_COLL, "nccl"))
        return opal_available();
    opal_gpu_vendor vendor = has_driver(OPAL_GPU_AMD) ? OPAL_GPU_AMD : OPAL_GPU_NVIDIA;
    calls found = {0};
    opal_verdict verdict = load(vendor, &found);
    if (!verdict.ok || !found.GetVersion)
        return verdict;
    int version = 0;
    char text[48];
    found.GetVersion(&version);
    int major_unit = version < 10000 ? 1000 : 10000; /* it changed with 2.9 */
    snprintf(text, sizeof text, "%d.%d.%d", version / major_unit, version % major_unit / 100,
             version % 100);
    opal_registry_note_library(found.GetVersion, text);
    if (!has_driver(vendor))
        return opal_unavailable("the library loads, but the host has no GPU driver");
    snprintf(verdict.reason, sizeof verdict.reason, "each communicator tries an allreduce first");
    return verdict;
}

static bool accepts(const opal_coll_group *group)
{
    calls found = {0};
    opal_verdict verdict = load(group->gpu_vendor, &found);
    if (verdict.ok)
        nccl = found;
    else
        opal_verbose(OPAL_COLL, 1, "cannot use nccl: %s.", verdict.reason);
    return verdict.ok;
}

static int noted(const char *call, int code)
{
    if (code)
        opal_verbose(OPAL_COLL, 1, "gets from %s: %s.", call, nccl.GetErrorString(code));
    return code;
}

/* The library loads plugins, and waits for the other ranks, so its calls go without the lock. */
static void *create(const opal_coll_group *group)
{
    struct invitation {
        nccl_id id;
        int code;
    } ours = {0}, *all = opal_alloc(group->size, sizeof *all);
    opal_loading_begin();
    if (group->rank == 0)
        ours.code = noted("ncclGetUniqueId", nccl.GetUniqueId(&ours.id));
    opal_loading_end();
    bool is_invited = group->allgather(group, &ours, all, sizeof ours) && !all[0].code;
    nccl_id id = all[0].id;
    free(all);
    if (!is_invited)
        return NULL;

    void *comm;
    opal_loading_begin();
    int code = nccl.CommInitRank(&comm, group->size, id, group->rank);
    opal_loading_end();
    if (noted("ncclCommInitRank", code))
        return NULL;
    team *made = opal_alloc(1, sizeof *made);
    *made = (team){comm, group->gpu_queue};
    return made;
}

/* ncclCommDestroy could wait for the other ranks. */
static void destroy(void *own)
{
    nccl.CommAbort(((team *)own)->comm);
    free(own);
}

static int queue_call(const team *own, const opal_coll_call *call, int type, int op)
{
    switch (call->kind) {
    case OPAL_COLL_BCAST:
        return nccl.Broadcast(call->recv, call->recv, call->count, type, call->root, own->comm,
                              own->queue);
    case OPAL_COLL_REDUCE:
        return nccl.Reduce(call->send, call->recv, call->count, type, op, call->root, own->comm,
                           own->queue);
    case OPAL_COLL_ALLREDUCE:
        return nccl.AllReduce(call->send, call->recv, call->count, type, op, own->comm, own->queue);
    default:
        return nccl.AllGather(call->send, call->recv, call->count, type, own->comm, own->queue);
    }
}

static opal_coll_status start(void *own, const opal_coll_call *call)
{
    enum { NONE = -1 };
    static const int types[] = {[OPAL_COLL_INT8] = NCCL_INT8,     [OPAL_COLL_INT16] = NONE,
                                [OPAL_COLL_INT32] = NCCL_INT32,   [OPAL_COLL_INT64] = NCCL_INT64,
                                [OPAL_COLL_UINT8] = NCCL_UINT8,   [OPAL_COLL_UINT16] = NONE,
                                [OPAL_COLL_UINT32] = NCCL_UINT32, [OPAL_COLL_UINT64] = NCCL_UINT64,
                                [OPAL_COLL_FLOAT] = NCCL_FLOAT,   [OPAL_COLL_DOUBLE] = NCCL_DOUBLE};
    static const int ops[] = {[OPAL_COLL_SUM] = NCCL_SUM,
                              [OPAL_COLL_PROD] = NCCL_PROD,
                              [OPAL_COLL_MIN] = NCCL_MIN,
                              [OPAL_COLL_MAX] = NCCL_MAX};
    if (call->kind == OPAL_COLL_BARRIER || call->kind == OPAL_COLL_ALLTOALL ||
        call->op >= OPAL_LENGTH(ops) || types[call->type] == NONE)
        return OPAL_COLL_DECLINED;
    opal_loading_begin();
    int code = queue_call(own, call, types[call->type], ops[call->op]);
    opal_loading_end();
    return noted("a collective", code) ? OPAL_COLL_FAILED : OPAL_COLL_PENDING;
}

static opal_coll_status test(void *own)
{
    int state = 0, code = nccl.CommGetAsyncError(((team *)own)->comm, &state);
    if (!code && state != NCCL_IS_IN_PROGRESS)
        code = state;
    return noted("ncclCommGetAsyncError", code) ? OPAL_COLL_FAILED : OPAL_COLL_PENDING;
}

static const opal_coll_ops operations = {.accepts = accepts,
                                         .create = create,
                                         .destroy = destroy,
                                         .start = start,
                                         .test = test,
                                         .is_for_devices = true};

OPAL_COMPONENT(coll, nccl, .help = "NCCL and RCCL, for device memory", .priority = 5,
               .probe = probe, .ops = &operations);

/* Collectives through UCC, which can hand them to InfiniBand switches (SHARP).
 *
 * UCC wants one context over the whole job, on which it builds teams. That is made with the first
 * team of all ranks in their order, and other groups are refused until then. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "mca/coll/ucc/interface.h"
#include "opal/framework/coll.h"
#include "opal/progress/wait.h"
#include "opal/registry/loader.h"
#include "opal/util/process.h"

/* NOLINTNEXTLINE(*-macro-parentheses): it is a declaration */
#define MEMBER(result, name, parameters) result(*name) parameters;
#define SYMBOL(result, name, parameters) {#name, &lib.name},

typedef struct team {
    void *handle;
    int size;
    coll_req *request;
} team;

static struct {
    UCC_FUNCTIONS(MEMBER)
} lib;

static void *library, *context;
static bool is_asked_for, has_tried_context;
static int64_t most_teams, team_count;

/* The group that is making a team. UCC's exchanges at other times have nobody to talk to. */
static const opal_coll_group *creating;

static const opal_param params[] = {
    {"coll_ucc_teams", OPAL_PARAM_INT, &most_teams, "64", .level = 5,
     .help = "How many of a process's communicators may use UCC at once"},
    {0}};

/* The environment */

/* UCX must not patch functions or take signals. The last two leave only the switches. */
static const char *const settings[][2] = {
    {"UCX_MEM_EVENTS", "no"},  {"UCX_MEMTYPE_CACHE", "n"},    {"UCX_RCACHE_ENABLE", "n"},
    {"UCX_ERROR_SIGNALS", ""}, {"UCX_DEBUG_SIGNO", "0"},      {"UCX_VFS_ENABLE", "n"},
    {"UCC_CLS", "basic"},      {"UCC_CL_BASIC_TLS", "sharp"},
};

/* Returns a bit for each variable that the user had not set. */
static unsigned apply_settings(void)
{
    unsigned applied = 0;
    for (size_t i = 0; i < OPAL_LENGTH(settings) - (is_asked_for ? 2 : 0); i++)
        if (!getenv(settings[i][0]) && setenv(settings[i][0], settings[i][1], false) == 0)
            applied |= 1U << i;
    return applied;
}

static void undo_settings(unsigned applied)
{
    for (size_t i = 0; i < OPAL_LENGTH(settings); i++)
        if (applied & 1U << i)
            unsetenv(settings[i][0]);
}

/* Teams */

/* It is complete when it returns. The only one outside create() is the barrier with which a context
 * ends, and MPI_Finalize has held one of its own by then. */
static int exchange(void *ours, void *all, size_t bytes, void *info, void **request)
{
    *request = info;
    if (creating)
        return creating->allgather(creating, ours, all, bytes) ? STATUS_OK : STATUS_NO_MESSAGE;
    return STATUS_OK;
}

static int is_over(void *request)
{
    return STATUS_OK;
}

static oob_coll oob_of(const opal_coll_group *group)
{
    return (oob_coll){.allgather = exchange,
                      .req_test = is_over,
                      .req_free = is_over,
                      .coll_info = &creating,
                      .n_oob_eps = group->size,
                      .oob_ep = group->rank};
}

/* Other ranks may need our library's help after our own part of a call is over. */
static int poll_context(void)
{
    lib.ucc_context_progress(context);
    return 0;
}

static int64_t nap(bool sleeping)
{
    enum { MILLISECOND = 1000000 };
    return MILLISECOND;
}

static const opal_poller poller = {.poll = poll_context, .arm = nap, .slow = true};

static bool succeeded(const char *call, int status)
{
    if (status != STATUS_OK)
        opal_verbose(OPAL_COLL, 1, "ucc: %s: %s.", call, lib.ucc_status_string(status));
    return status == STATUS_OK;
}

static bool all_say(const opal_coll_group *group, bool yes)
{
    bool *answers = opal_alloc(group->size, sizeof *answers);
    yes =
        group->allgather(group, &yes, answers, sizeof yes) && !memchr(answers, false, group->size);
    free(answers);
    return yes;
}

static void open_context(const opal_coll_group *group)
{
    context_params wishes = {.mask = CONTEXT_OOB, .oob = oob_of(group)};
    void *config, *made = NULL;
    unsigned applied = apply_settings();
    bool configured =
        succeeded("ucc_context_config_read", lib.ucc_context_config_read(library, NULL, &config));
    if (all_say(group, configured) &&
        !succeeded("ucc_context_create", lib.ucc_context_create(library, &wishes, config, &made)))
        made = NULL;
    if (configured)
        lib.ucc_context_config_release(config);
    undo_settings(applied);
    has_tried_context = true;
    context = made;
    if (context)
        opal_poller_add(&poller);
}

static bool accepts(const opal_coll_group *group)
{
    if (has_tried_context)
        return context && team_count < most_teams;
    bool is_job = group->size == opal_process.size;
    for (int rank = 0; is_job && rank < group->size; rank++)
        is_job = group->job_rank(group, rank) == rank;
    return is_job;
}

static uint64_t rank_in_context(uint64_t rank, void *state)
{
    const opal_coll_group *group = state;
    return group->job_rank(group, (int)rank);
}

static void *open_team(const opal_coll_group *group)
{
    team_params wishes = {.mask = TEAM_EP | TEAM_EP_RANGE | TEAM_OOB | TEAM_EP_MAP,
                          .ep = group->rank,
                          .ep_range = EP_RANGE_CONTIGUOUS,
                          .oob = oob_of(group),
                          .ep_map = {.type = EP_MAP_CALLBACK,
                                     .ep_num = group->size,
                                     .cb = {rank_in_context, (void *)group}}};
    void *handle;
    int status = lib.ucc_team_create_post(&context, 1, &wishes, &handle);
    if (!succeeded("ucc_team_create_post", status))
        return NULL;
    for (opal_waiter waiter = {0}; (status = lib.ucc_team_create_test(handle)) > 0;)
        opal_wait(&waiter);
    return succeeded("ucc_team_create_test", status) ? handle : NULL;
}

static void *create(const opal_coll_group *group)
{
    creating = group;
    bool has_context = has_tried_context;
    if (!has_context) {
        open_context(group);
        has_context = all_say(group, context);
    }
    void *handle = has_context ? open_team(group) : NULL;
    creating = NULL;
    if (!handle)
        return NULL;
    team *made = opal_alloc(1, sizeof *made);
    *made = (team){.handle = handle, .size = group->size};
    team_count++;
    return made;
}

/* UCC can neither cancel a call nor end a team that has one. Such a team is left, with the context.
 */
static void destroy(void *state)
{
    team *ending = state;
    if (!ending->request) {
        while (lib.ucc_team_destroy(ending->handle) > 0)
            lib.ucc_context_progress(context);
        team_count--;
    }
    free(ending);
}

/* Calls */

static opal_coll_status test(void *state)
{
    team *running = state;
    if (running->request->status > 0)
        lib.ucc_context_progress(context);
    int status = running->request->status;
    if (status > 0)
        return OPAL_COLL_PENDING;
    lib.ucc_collective_finalize(running->request);
    running->request = NULL;
    return succeeded("a collective", status) ? OPAL_COLL_DONE : OPAL_COLL_FAILED;
}

static coll_args arguments_of(const opal_coll_call *call, int size)
{
    static const int kinds[] = {
        [OPAL_COLL_BARRIER] = TYPE_BARRIER,     [OPAL_COLL_BCAST] = TYPE_BCAST,
        [OPAL_COLL_REDUCE] = TYPE_REDUCE,       [OPAL_COLL_ALLREDUCE] = TYPE_ALLREDUCE,
        [OPAL_COLL_ALLGATHER] = TYPE_ALLGATHER, [OPAL_COLL_ALLTOALL] = TYPE_ALLTOALL};
    static const int ops[] = {
        [OPAL_COLL_SUM] = OP_SUM,   [OPAL_COLL_PROD] = OP_PROD, [OPAL_COLL_MIN] = OP_MIN,
        [OPAL_COLL_MAX] = OP_MAX,   [OPAL_COLL_BAND] = OP_BAND, [OPAL_COLL_BOR] = OP_BOR,
        [OPAL_COLL_BXOR] = OP_BXOR, [OPAL_COLL_LAND] = OP_LAND, [OPAL_COLL_LOR] = OP_LOR,
        [OPAL_COLL_LXOR] = OP_LXOR};
    static const int types[] = {[OPAL_COLL_INT8] = DT_INT8,     [OPAL_COLL_INT16] = DT_INT16,
                                [OPAL_COLL_INT32] = DT_INT32,   [OPAL_COLL_INT64] = DT_INT64,
                                [OPAL_COLL_UINT8] = DT_UINT8,   [OPAL_COLL_UINT16] = DT_UINT16,
                                [OPAL_COLL_UINT32] = DT_UINT32, [OPAL_COLL_UINT64] = DT_UINT64,
                                [OPAL_COLL_FLOAT] = DT_FLOAT32, [OPAL_COLL_DOUBLE] = DT_FLOAT64};
    bool is_alltoall = call->kind == OPAL_COLL_ALLTOALL;
    bool receives_all = is_alltoall || call->kind == OPAL_COLL_ALLGATHER;
    return (coll_args){
        .coll_type = kinds[call->kind],
        .src.info = {.buffer = call->kind == OPAL_COLL_BCAST ? call->recv : (void *)call->send,
                     .count = call->count * (is_alltoall ? size : 1),
                     .datatype = types[call->type]},
        .dst.info = {.buffer = call->recv,
                     .count = call->count * (receives_all ? size : 1),
                     .datatype = types[call->type]},
        .op = ops[call->op],
        .root = call->root};
}

static opal_coll_status start(void *state, const opal_coll_call *call)
{
    team *running = state;
    coll_args arguments = arguments_of(call, running->size);
    coll_req *request;
    int status = lib.ucc_collective_init(&arguments, &request, running->handle);
    if (status == STATUS_NOT_SUPPORTED || status == STATUS_NOT_IMPLEMENTED)
        return OPAL_COLL_DECLINED;
    if (!succeeded("ucc_collective_init", status))
        return OPAL_COLL_FAILED;
    status = lib.ucc_collective_post(request);
    if (status < 0) {
        succeeded("ucc_collective_post", status);
        lib.ucc_collective_finalize(request);
        return OPAL_COLL_FAILED;
    }
    running->request = request;
    return OPAL_COLL_PENDING;
}

/* The library */

/* Only the adapters of the mlx5 driver reach such switches. */
static bool has_adapter(void)
{
    glob_t found;
    bool has = glob("/sys/class/infiniband/mlx5_*", GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return has;
}

static opal_verdict load_and_start(void)
{
    static const struct {
        const char *name;
        void *pointer;
    } symbols[] = {UCC_FUNCTIONS(SYMBOL)};
    /* It stays mapped, since its threads and exit handlers may outlive us. */
    void *handle = opal_dlopen("libucc.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!handle)
        return opal_unavailable("cannot load %s", dlerror());
    for (size_t i = 0; i < OPAL_LENGTH(symbols); i++) {
        void *function = opal_dlsym(handle, symbols[i].name);
        if (!function)
            return opal_unavailable("libucc.so.1 is too old: it lacks %s", symbols[i].name);
        memcpy(symbols[i].pointer, &function, sizeof function);
    }
    opal_registry_note_library(lib.ucc_init_version, lib.ucc_get_version_string());

    lib_params wishes = {.mask = LIB_THREAD_MODE, .thread_mode = THREAD_MULTIPLE};
    void *config;
    opal_loading_begin(); /* it loads modules */
    int status = lib.ucc_lib_config_read(NULL, NULL, &config);
    if (status == STATUS_OK) {
        status = lib.ucc_init_version(API_MAJOR, API_MINOR, &wishes, config, &library);
        lib.ucc_lib_config_release(config);
    }
    opal_loading_end();
    return status == STATUS_OK ? opal_available()
                               : opal_unavailable("ucc_init: %s", lib.ucc_status_string(status));
}

static opal_verdict open_library(void)
{
    is_asked_for = opal_registry_is_asked_for(OPAL_COLL, "ucc");
    if (!is_asked_for && !has_adapter())
        return opal_unavailable("the host has no adapter that could reach SHARP switches");
    unsigned applied = apply_settings();
    opal_verdict verdict = load_and_start();
    undo_settings(applied);
    return verdict;
}

static void close_library(void)
{
    opal_poller_remove(&poller);
    if (team_count == 0) {
        if (context)
            lib.ucc_context_destroy(context);
        lib.ucc_finalize(library);
    }
    context = library = NULL;
    has_tried_context = false;
    team_count = 0;
}

static const opal_coll_ops ops = {
    .accepts = accepts, .create = create, .destroy = destroy, .start = start, .test = test};

OPAL_COMPONENT(coll, ucc, .help = "UCC, for collectives in InfiniBand switches", .priority = 50,
               .params = params, .open = open_library, .close = close_library, .ops = &ops);

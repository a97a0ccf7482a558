/* Process management through libpmix 4 to 6, which PRRTE and Slurm serve.
 *
 * The library is loaded only when a launcher's variables are there, so other jobs never pay for it.
 * It cannot be initialised twice, and so this plugin stays in memory once it has connected. Where
 * the launcher allows, fences collect nothing, and a rank fetches another's values at first need.
 */
#include <inttypes.h>
#include <pmix.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/framework/pm.h"
#include "opal/oob/network.h"
#include "opal/oob/oob.h"
#include "opal/pmi/client.h"
#include "opal/progress/wait.h"
#include "opal/registry/loader.h"
#include "opal/util/message.h"

#define FUNCTIONS(F)                                                                               \
    F(Init)                                                                                        \
    F(Finalize)                                                                                    \
    F(Abort)                                                                                       \
    F(Put)                                                                                         \
    F(Commit)                                                                                      \
    F(Fence_nb)                                                                                    \
    F(Get)                                                                                         \
    F(Get_nb)                                                                                      \
    F(Publish)                                                                                     \
    F(Lookup)                                                                                      \
    F(Unpublish)                                                                                   \
    F(Get_version)                                                                                 \
    F(Error_string)

#define DECLARE(name) __typeof__(PMIx_##name) *(name);
static struct {
    FUNCTIONS(DECLARE)
} pmix;

enum { AUTO, ON_DEMAND, AT_START, FENCE_NAP_US = 1000 };

static const char *library;
static int exchange;

static const opal_param params[] = {
    {"pm_pmix_library", OPAL_PARAM_TEXT, &library, "libpmix.so.2", .level = 4,
     .help = "The libpmix to load, which must be one that the launcher can serve"},
    {"pm_pmix_exchange", OPAL_PARAM_CHOICE, &exchange, "auto", "auto,on_demand,at_start",
     .level = 4,
     .help = "When ranks get each other's addresses; by default on demand but under Slurm"},
    {0}};

static pmix_proc_t self;

/* An operation that the library's thread completes. */
typedef struct async_call {
    atomic_bool done;
    pmix_status_t status;
    void *data;
    size_t room;
    ssize_t bytes;
} async_call;

/* Slurm 22.05 loses requests for a value that come while its owner is in a fence. */
static bool collects;
static bool has_news;                           /* since the last fence */
static async_call first_fence = {.done = true}; /* serves as the commit if we collect */

/* Loading and connecting */

static opal_verdict load(void)
{
    void *handle = opal_dlopen(library, RTLD_NOW | RTLD_NODELETE);
    if (!handle)
        return opal_unavailable("%s (Debian package libpmix2)", dlerror());
#define RESOLVE(name)                                                                              \
    if (!(pmix.name = opal_dlsym(handle, "PMIx_" #name)))                                          \
        return opal_unavailable("%s", dlerror());
    FUNCTIONS(RESOLVE)
    opal_registry_note_library(pmix.Init, pmix.Get_version());
    return opal_available();
}

/* A program that an MPI process starts inherits the variables, and must not pass for the same rank.
 */
static bool claim_rank(const char *job, const char *rank)
{
    static bool claimed;
    uint64_t name = opal_hash(opal_hash(geteuid(), job, strlen(job)), rank, strlen(rank));
    claimed = claimed || opal_pmi_claim_name(name);
    return claimed;
}

static void stay_loaded(void)
{
    const char *plugin = opal_file_of(&self);
    if (plugin)
        opal_dlopen(plugin, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

static opal_verdict probe(void)
{
    const char *job = getenv("PMIX_NAMESPACE"), *rank = getenv("PMIX_RANK");
    if (!job || !rank)
        return opal_unavailable("PMIX_NAMESPACE and PMIX_RANK are not set");
    stay_loaded();
    if (!claim_rank(job, rank)) {
        opal_pmi_note_inherited();
        return opal_unavailable("PMIX_RANK belongs to the MPI process that started this one");
    }
    return load();
}

static pmix_proc_t member(pmix_rank_t rank)
{
    pmix_proc_t proc = self;
    proc.rank = rank;
    return proc;
}

static pmix_info_t flag(const char *key)
{
    pmix_info_t info = {.value = {.type = PMIX_BOOL, .data.flag = true}};
    snprintf(info.key, sizeof info.key, "%s", key);
    return info;
}

static pmix_info_t time_limit(void)
{
    return (pmix_info_t){.key = PMIX_TIMEOUT,
                         .value = {.type = PMIX_INT, .data.integer = (int)opal_network_timeout}};
}

static int number_of(pmix_rank_t rank, const char *key, int fallback)
{
    pmix_proc_t proc = member(rank);
    pmix_info_t here = flag(PMIX_OPTIONAL);
    pmix_value_t *value = NULL;
    if (pmix.Get(&proc, key, &here, 1, &value) != PMIX_SUCCESS || !value)
        return fallback;
    bool fits = value->type == PMIX_UINT32 && value->data.uint32 <= INT32_MAX;
    int number = fits ? (int)value->data.uint32 : fallback;
    free(value);
    return number;
}

/* Blocks all signals meanwhile, so that the library's thread never handles the program's. */
static pmix_status_t initialise(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    opal_loading_begin(); /* it loads modules */
    pmix_status_t status = pmix.Init(&self, NULL, 0);
    opal_loading_end();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

static opal_verdict greet(opal_process_info *process)
{
    static pmix_status_t status = PMIX_ERR_INIT; /* a second try would seem to succeed */
    static bool tried;
    if (!tried)
        status = initialise();
    tried = true;
    if (status != PMIX_SUCCESS)
        return opal_unavailable(
            "PMIX_RANK shows that a launcher started this process, but it cannot be reached: "
            "PMIx_Init of %.60s returned %s.\nName the launcher's own libpmix in \"--mca "
            "pm_pmix_library\", use \"srun --mpi=pmi2\", or unset the launcher's variables to run "
            "alone",
            pmix.Get_version(), pmix.Error_string(status));
    int size = number_of(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, 0);
    if (self.rank >= (pmix_rank_t)size)
        return opal_unavailable("the launcher gave rank %" PRIu32 " of %d", self.rank, size);
    collects = exchange == AT_START || (exchange == AUTO && strstr(self.nspace, "slurm.pmix"));
    int local_size = number_of(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, 1);
    int universe_size = number_of(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE, 0);
    *process = (opal_process_info){
        .job = opal_hash(0, self.nspace, strlen(self.nspace)),
        .rank = (int)self.rank,
        .size = size,
        .local_size = local_size >= 1 && local_size <= size ? local_size : 1,
        .appnum = number_of(self.rank, PMIX_APPNUM, 0),
        .universe_size = OPAL_MAX(universe_size, size),
        .launcher = getppid(),
    };
    return opal_available();
}

/* A text about the job, or about one of its hosts unless that is NULL. Returns it to free(), or
 * NULL.
 */
static char *text_of(const char *key, char *host)
{
    pmix_proc_t job = member(PMIX_RANK_WILDCARD);
    pmix_info_t how[] = {
        flag(PMIX_OPTIONAL),
        flag(PMIX_NODE_INFO),
        {.key = PMIX_HOSTNAME, .value = {.type = PMIX_STRING, .data.string = host}}};
    pmix_value_t *value = NULL;
    if (pmix.Get(&job, key, how, host ? OPAL_LENGTH(how) : 1, &value) != PMIX_SUCCESS || !value)
        return NULL;
    char *text = value->type == PMIX_STRING ? value->data.string : NULL;
    free(value);
    return text;
}

/* Stores `number`, which is not 0, for each rank of a host. */
static void mark_ranks(uint32_t *host_of, char *host, uint32_t number)
{
    char *list = text_of(PMIX_LOCAL_PEERS, host);
    for (char *rest = list, *word; (word = strsep(&rest, ","));) {
        int rank = opal_pmi_integer(word, -1);
        if (rank >= 0 && rank < opal_process.size)
            host_of[rank] = number;
    }
    free(list);
}

static void map_each_host(opal_mapping *mapping)
{
    char *hosts = text_of(PMIX_NODE_LIST, NULL);
    uint32_t *host_of = opal_alloc(opal_process.size, sizeof *host_of), count = 0;
    for (char *rest = hosts, *host; (host = strsep(&rest, ","));)
        mark_ranks(host_of, host, ++count);
    int placed = 0;
    while (placed < opal_process.size && host_of[placed])
        placed++;
    for (int rank = 0; placed == opal_process.size && rank < placed; rank++)
        opal_mapping_append(mapping, host_of[rank], 1);
    free(host_of);
    free(hosts);
}

/* Slurm gives PMI's process mapping. PRRTE gives only a list of ranks for each host. */
static void map_ranks(opal_mapping *mapping)
{
    char *text = text_of(PMIX_ANL_MAP, NULL);
    if (text)
        opal_mapping_parse(mapping, text);
    free(text);
    if (mapping->count == 0)
        map_each_host(mapping);
}

static void disconnect(void)
{
    while (!first_fence.done)
        usleep(FENCE_NAP_US);
    pmix.Finalize(NULL, 0);
}

static void abort_job(int status)
{
    pmix.Abort(status, "", NULL, 0);
}

/* Values */

/* Pauses before failing, so that if a rank has died, the launcher can first report why. */
static void require(pmix_status_t status, const char *call)
{
    if (status == PMIX_SUCCESS)
        return;
    sleep(1);
    opal_fatal("has lost its launcher or another rank: %s returned %s.", call,
               pmix.Error_string(status));
}

static void put(const char *key, const void *data, size_t bytes)
{
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)data, bytes}};
    require(pmix.Put(PMIX_GLOBAL, key, &value), "PMIx_Put");
    has_news = true;
}

static ssize_t copy_value(const pmix_value_t *value, void *data, size_t room)
{
    if (!value || value->type != PMIX_BYTE_OBJECT || value->data.bo.size > room)
        return -1;
    memcpy(data, value->data.bo.bytes, value->data.bo.size);
    return (ssize_t)value->data.bo.size;
}

static ssize_t get(int rank, const char *key, void *data, size_t room)
{
    pmix_proc_t proc = member(rank);
    pmix_info_t limit = time_limit();
    pmix_value_t *value = NULL;
    pmix_status_t status = pmix.Get(&proc, key, &limit, 1, &value);
    opal_verbose(OPAL_PM, 10, "asks for the %s of rank %d: %s.", key, rank,
                 pmix.Error_string(status));
    if (status != PMIX_SUCCESS)
        return -1;
    ssize_t bytes = copy_value(value, data, room);
    if (value && value->type == PMIX_BYTE_OBJECT)
        free(value->data.bo.bytes);
    free(value);
    return bytes;
}

static void on_done(pmix_status_t status, void *context)
{
    async_call *task = context;
    task->status = status;
    task->done = true;
    opal_oob_wake(opal_oob_self());
}

static void on_value(pmix_status_t status, pmix_value_t *value, void *context)
{
    async_call *task = context;
    task->bytes = copy_value(value, task->data, task->room);
    on_done(status, task);
}

/* What the library may read until it has completed a request. */
typedef struct nonblocking_get {
    opal_pm_request *request;
    pmix_proc_t proc;
    pmix_info_t limit;
} nonblocking_get;

static void complete_get(pmix_status_t status, pmix_value_t *value, void *context)
{
    nonblocking_get *call = context;
    opal_pm_request *request = call->request;
    request->bytes = status == PMIX_SUCCESS ? copy_value(value, request->data, request->room) : -1;
    free(call);
    request->done = true;
    opal_oob_wake(opal_oob_self());
}

static void get_nb(opal_pm_request *request)
{
    opal_verbose(OPAL_PM, 10, "asks for the %s of rank %d.", request->key, request->rank);
    nonblocking_get *call = opal_alloc(1, sizeof *call);
    *call = (nonblocking_get){request, member(request->rank), time_limit()};
    pmix_status_t status =
        pmix.Get_nb(&call->proc, request->key, &call->limit, 1, complete_get, call);
    if (status != PMIX_SUCCESS)
        complete_get(status, NULL, call);
}

/* `started` is the status of the nonblocking call that began the operation. */
static void begin(async_call *task, pmix_status_t started)
{
    if (started != PMIX_SUCCESS)
        on_done(started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started, task);
}

static pmix_status_t finish(const async_call *task)
{
    opal_waiter waiter = {.idler = true}; /* the library's thread needs the core */
    while (!task->done)
        opal_wait(&waiter);
    return task->status;
}

static void begin_fence(async_call *task)
{
    static pmix_proc_t everyone; /* the library reads these until the fence ends */
    static pmix_info_t collect;
    everyone = member(PMIX_RANK_WILDCARD);
    collect = flag(PMIX_COLLECT_DATA);
    collect.value.data.flag = collects && has_news;
    if (has_news)
        require(pmix.Commit(), "PMIx_Commit");
    has_news = false;
    *task = (async_call){0};
    begin(task, pmix.Fence_nb(&everyone, 1, &collect, 1, on_done, task));
}

static void commit(void)
{
    if (collects)
        begin_fence(&first_fence);
    else
        require(pmix.Commit(), "PMIx_Commit");
}

static void fence(void)
{
    async_call task;
    require(finish(&first_fence), "PMIx_Fence");
    begin_fence(&task);
    require(finish(&task), "PMIx_Fence");
}

static ssize_t await(int rank, const char *key, void *data, size_t room)
{
    require(finish(&first_fence), "PMIx_Fence");
    pmix_proc_t proc = member(rank);
    async_call task;
    do { /* a rank may start its session late, and servers do not wait for ever */
        task = (async_call){.data = data, .room = room, .bytes = -1};
        begin(&task, pmix.Get_nb(&proc, key, NULL, 0, on_value, &task));
    } while (finish(&task) == PMIX_ERR_TIMEOUT);
    return task.status == PMIX_SUCCESS ? task.bytes : -1;
}

/* Names */

static bool publish(const char *name, const char *text)
{
    pmix_info_t entry = flag(name);
    entry.value = (pmix_value_t){.type = PMIX_STRING, .data.string = (char *)text};
    return pmix.Publish(&entry, 1) == PMIX_SUCCESS;
}

static void unpublish(const char *name)
{
    pmix.Unpublish((char *[]){(char *)name, NULL}, NULL, 0);
}

static char *look_up(const char *name)
{
    pmix_pdata_t entry = {0};
    snprintf(entry.key, sizeof entry.key, "%s", name);
    bool found = pmix.Lookup(&entry, 1, NULL, 0) == PMIX_SUCCESS;
    return found && entry.value.type == PMIX_STRING ? entry.value.data.string : NULL;
}

static const opal_pm_ops ops = {.connect = greet,
                                .put = put,
                                .get = get,
                                .get_nb = get_nb,
                                .commit = commit,
                                .await = await,
                                .fence = fence,
                                .map_ranks = map_ranks,
                                .publish = publish,
                                .unpublish = unpublish,
                                .look_up = look_up,
                                .abort = abort_job,
                                .disconnect = disconnect};

/* Below pmi, as a launcher that Slurm starts passes Slurm's PMIx variables on to its own ranks. */
OPAL_COMPONENT(pm, pmix, .help = "PMIx, as PRRTE and Slurm serve it", .priority = 40,
               .params = params, .probe = probe, .ops = &ops);

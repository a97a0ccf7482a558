/* What all ranks share is broadcast once, and each daemon is sent only the list of its own ranks.
 */
#include "ompi/tools/mpirun/job/launch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/family.h"
#include "ompi/tools/mpirun/job/ending.h"
#include "ompi/tools/mpirun/job/exchange.h"
#include "ompi/tools/mpirun/placement/placement.h"
#include "ompi/tools/mpirun/stdio/input.h"
#include "ompi/tools/mpirun/stdio/output.h"
#include "ompi/tools/mpirun/tree/starter.h"
#include "opal/pmi/wire.h"

enum { USAGE_ERROR = 2 };

static daemon_setup shared;

void launch_open(bool full_topology)
{
    shared.fixed.fault_tolerant = options.fault_tolerant;
    shared.fixed.verbose = options.verbose;
    shared.fixed.full_topology = full_topology;
    shared.fixed.umask = umask(0);
    umask(shared.fixed.umask);
    for (int i = 0; i < PASSED_LIMITS; i++) {
        struct rlimit limit = family_file_limit;
        if (passed_limits[i] != RLIMIT_NOFILE)
            getrlimit(passed_limits[i], &limit);
        shared.fixed.limits[i] = limit.rlim_cur;
    }
    shared.cwd = getcwd(NULL, 0);
    texts_add_copies(&shared.environment, environ);
    input_open(&shared.fixed.streams);
    output_open(&shared.fixed.streams);
}

void launch_admit(int daemon)
{
    daemon_setup own = {.fixed = shared.fixed};
    if (daemon != LOCAL_DAEMON) { /* which has inherited the rest */
        own = shared;
        own.fixed.other_prefix = starter_has_other_prefix();
    }
    message *out = message_new(MESSAGE_SETUP);
    pack_setup(out, &own);
    root_send(daemon, out);
    output_admit(daemon);
    exchange_admit(daemon);
}

/* The mapping */

typedef struct mapping_block {
    int first_host, hosts, ranks_per_host;
} mapping_block;

static void print_block(struct evbuffer *text, mapping_block block)
{
    if (block.hosts > 0)
        evbuffer_add_printf(text, ",(%d,%d,%d)", block.first_host, block.hosts,
                            block.ranks_per_host);
}

/* PMI's process mapping, in which the job's hosts are numbered in the order of their first ranks.
 */
static char *describe_mapping(const job_map *map)
{
    int *index_of = opal_alloc(pool_count(), sizeof *index_of), known = 0; /* each plus one */
    struct evbuffer *text = opal_pmi_buffer();
    mapping_block block = {0};
    for (int first = 0, end = 0; first < map->size; first = end) {
        int host = map->ranks[first].host;
        while (end < map->size && map->ranks[end].host == host)
            end++;
        if (!index_of[host])
            index_of[host] = ++known;
        int index = index_of[host] - 1;
        if (end - first != block.ranks_per_host || index != block.first_host + block.hosts) {
            print_block(text, block);
            block = (mapping_block){.first_host = index, .ranks_per_host = end - first};
        }
        block.hosts++;
    }
    print_block(text, block);
    char *mapping = opal_format("(vector%.*s)", (int)evbuffer_get_length(text),
                                (const char *)evbuffer_pullup(text, -1));
    evbuffer_free(text);
    free(index_of);
    return mapping;
}

/* Sending */

static void send_rank_lists(const job_state *job)
{
    message **lists = opal_alloc(pool_count(), sizeof *lists);
    for (int rank = 0; rank < job->map.size; rank++) {
        const rank_place *place = &job->map.ranks[rank];
        if (!lists[place->host])
            lists[place->host] = MESSAGE(MESSAGE_RANKS, job->id, place->local_size);
        pack_number(lists[place->host], rank);
        pack_number(lists[place->host], place->appnum);
        pack_text(lists[place->host], place->cpus);
    }
    for (int i = 0; i < job->map.host_count; i++)
        root_send(job->map.hosts[i], lists[job->map.hosts[i]]);
    free(lists);
}

static void send_specification(const job_state *job)
{
    job_specification spec = {
        .id = job->id,
        .number = job->number,
        .size = job->map.size,
        /* A spawned job's universe holds its parents too. */
        .universe_size = OPAL_MAX(options.universe_size, job->map.size + job->ancestors),
        .origin = job->origin,
        .parent = job->parent,
        .mapping = describe_mapping(&job->map),
        .plan = *job->plan,
    };
    message *out = MESSAGE(MESSAGE_JOB, job->id);
    pack_specification(out, &spec);
    job_send(job, out);
    free(spec.mapping);
}

static void start(job_state *job)
{
    opal_verdict verdict = job->number == 1 ? placement_map_first(&job->map) : map_ranks(&job->map);
    if (verdict.ok)
        verdict = output_prepare_job(job->number, &job->map);
    if (!verdict.ok) {
        ending_fail_job(job, USAGE_ERROR, "%s.", verdict.reason);
        return;
    }
    job_make_ranks(job);
    exchange_plan_fence(job);
    send_rank_lists(job);
    send_specification(job);
    if (job->number == 1)
        input_start(&job->map);
}

static void consider(job_state *job)
{
    const job_map *map = &job->map;
    while (job->hosts_ready < map->host_count &&
           root_state(map->hosts[job->hosts_ready]) == DAEMON_READY)
        job->hosts_ready++;
    if (job->hosts_ready == map->host_count && !ending_has_begun())
        start(job);
}

void launch_job(job_state *job)
{
    opal_verdict verdict = starter_request(job->map.hosts, job->map.host_count);
    if (verdict.ok)
        consider(job);
    else /* the registry's reasons are whole sentences */
        ending_fail_job(job, USAGE_ERROR, "%s%s", verdict.reason,
                        verdict.reason[strlen(verdict.reason) - 1] == '.' ? "" : ".");
}

static bool uses_host(const job_state *job, int daemon)
{
    for (int i = 0; i < job->map.host_count; i++)
        if (job->map.hosts[i] == daemon)
            return true;
    return false;
}

void launch_note_daemon(int daemon, const char *reason)
{
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        if (!job->ranks && !reason)
            consider(job);
        else if (!job->ranks && uses_host(job, daemon))
            ending_fail_job(job, 1, "%s", reason);
    }
}

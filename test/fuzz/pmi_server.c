/* Feeds a daemon's PMI server lines from two ranks and a stranger, and mpirun those that the daemon
 * passes on. It starts no process. */
/* fuzz: opal/util/hex.c opal/pmi/wire.c ompi/tools/mpirun/pmi/connection.c
 * ompi/tools/mpirun/pmi/server.c ompi/tools/mpirun/pmi/cache.c ompi/tools/mpirun/pmi/fence.c
 * ompi/tools/mpirun/daemon/ranks.c ompi/tools/mpirun/daemon/blocked.c
 * ompi/tools/mpirun/job/job.c ompi/tools/mpirun/job/requests.c ompi/tools/mpirun/job/spawn.c
 * ompi/tools/mpirun/tree/message.c ompi/tools/mpirun/tree/records.c ompi/tools/mpirun/loop.c
 * ompi/tools/mpirun/family.c ompi/tools/mpirun/texts.c ompi/tools/mpirun/placement/plan.c
 * ompi/tools/mpirun/placement/this_host.c ompi/diagnose/picture.c ompi/diagnose/site.c
 * ompi/diagnose/text.c */
#include "check.h"
#include "ompi/diagnose/picture.h"
#include "ompi/diagnose/symbols.h"
#include "ompi/tools/mpirun/job/debugger.h"
#include "ompi/tools/mpirun/job/ending.h"
#include "ompi/tools/mpirun/job/launch.h"
#include "ompi/tools/mpirun/job/requests.h"
#include "ompi/tools/mpirun/job/stacks.h"
#include "ompi/tools/mpirun/placement/placement.h"
#include "ompi/tools/mpirun/pmi/fence.h"
#include "ompi/tools/mpirun/pmi/server.h"
#include "ompi/tools/mpirun/stdio/feed.h"
#include "ompi/tools/mpirun/tree/node.h"
#include "ompi/tools/mpirun/tree/root.h"

enum { RANKS = 2, CLIENTS = 3, JOB = 1, STATE_NUMBERS = 4 };

static void take_state(message *in)
{
    for (int i = 0; i < STATE_NUMBERS; i++)
        unpack_number(in);
    ompi_state state;
    unpack_exactly(in, &state, sizeof state);
    ompi_state_tame(&state, RANKS);
}

void node_send(message *out)
{
    if (out->type == MESSAGE_REQUEST)
        requests_take(out);
    if (out->type == MESSAGE_CLIENT_GONE)
        requests_take_departure(out);
    if (out->type == MESSAGE_STATE)
        take_state(out);
    message_release(out);
}

void root_send(int daemon, message *out)
{
    server_take_reply(out);
    message_release(out);
}

void node_tell_parent(message *out)
{
    message_release(out);
}

void node_tell_child(int daemon, message *out)
{
    message_release(out);
}

void root_send_to_some(const int *daemons, int count, message *out)
{
    message_release(out);
}

void node_say(const char *format, ...)
{
}

void feed_close_terminal(void)
{
}

bool feed_give_terminal(pid_t group)
{
    return false;
}

void stacks_take(const job_rank *rank, client_name client, const opal_pmi_line *line)
{
}

void debugger_take_hold(const job_rank *rank, client_name client, const opal_pmi_line *line)
{
}

int ompi_symbols_find(const ompi_site *site, ompi_frame *frames, int room)
{
    return 0;
}

void ending_note_finding(void)
{
}

bool ending_has_begun(void)
{
    return false;
}

void ending_fail(int status, const char *format, ...)
{
}

void ending_fail_job(job_state *job, int status, const char *format, ...)
{
}

pool_host *pool_at(int index)
{
    static pool_host host = {.name = "here"};
    return &host;
}

opal_verdict placement_open_spawn(job_map *map, job_plan *plan, int spawner)
{
    static int hosts[] = {LOCAL_DAEMON, LOCAL_DAEMON + 1};
    for (int i = 0; i < plan->app_count; i++)
        CHECK(plan->apps[i].count >= 0 && plan->apps[i].command.items[0]);
    *map = (job_map){.plan = plan, .hosts = hosts, .host_count = plan->apps->host ? 2 : 1};
    return plan_size(plan) % 2 ? opal_available() : opal_unavailable("refused");
}

void map_free(job_map *map)
{
}

void launch_job(job_state *job)
{
    job_free(job);
}

static void take(message_fn *handler, message *in)
{
    handler(in);
    message_release(in);
}

static local_job *make_job(void)
{
    static rank_place places[RANKS];
    job_state *job = job_new((job_map){.size = RANKS, .ranks = places});
    job->id = JOB;
    job_make_ranks(job);
    message *list = MESSAGE(MESSAGE_RANKS, JOB, RANKS);
    for (int rank = 0; rank < RANKS; rank++) {
        pack_number(list, rank);
        pack_number(list, 0);
        pack_text(list, NULL);
    }
    take(ranks_take_list, list);
    take(fence_take_plan, MESSAGE(MESSAGE_FENCE_PLAN, JOB, 1, 1));
    local_job *local = local_job_find(JOB);
    local->spec.size = RANKS;
    local->spec.mapping = opal_strdup("(vector,(0,1,2))");
    return local;
}

/* The server may have closed any of them. */
static void serve(int fd)
{
    connection *found = NULL;
    OPAL_LIST_EACH (client, &all_connections, connection, link) {
        if (client->fd == fd)
            found = client;
    }
    if (found)
        connection_drain(found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The first byte of each line chooses the client that sends the rest. If it is odd, and alone, that
 * client hangs up. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    setup.fixed.fault_tolerant = true;
    local_job *job = make_job();
    int ends[CLIENTS][2];
    for (int i = 0; i < CLIENTS; i++) {
        CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends[i]), 0);
        connection_open(ends[i][0], i < RANKS ? &job->ranks[i] : NULL);
    }
    for (const uint8_t *end = data + size; data < end;) {
        const uint8_t *newline = memchr(data, '\n', end - data);
        size_t length = (newline ? newline + 1 : end) - data;
        const int *pair = ends[data[0] % CLIENTS];
        if (length == 2 && data[0] % 2)
            shutdown(pair[1], SHUT_RDWR);
        send(pair[1], data + 1, length - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        serve(pair[0]);
        CHECK(job->in_fence >= 0 && job->in_fence + job->gone <= RANKS);
        data += length;
    }
    OPAL_LIST_EACH (client, &all_connections, connection, link) {
        connection_close(client);
    }
    take(ranks_take_forget, MESSAGE(MESSAGE_FORGET, JOB));
    job_free(job_find(JOB));
    for (int i = 0; i < CLIENTS; i++)
        close(ends[i][1]);
    return 0;
}

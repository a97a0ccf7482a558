/* Answers the ranks' PMI commands, or passes them on to mpirun. */
#include "ompi/tools/mpirun/pmi/server.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/daemon/blocked.h"
#include "ompi/tools/mpirun/pmi/cache.h"
#include "ompi/tools/mpirun/pmi/fence.h"
#include "ompi/tools/mpirun/tree/node.h"
#include "opal/util/hex.h"

/* The notices of all deaths so far, for processes that come later. */
static texts obituaries;

void server_take_death(message *in)
{
    uint64_t name = (uint64_t)unpack_number(in);
    int rank = unpack_int(in, 0, JOB_SIZE_MAX);
    char *notice = opal_format("cmd=sonde_died job=%" PRIx64 " rank=%d", name, rank);
    texts_add(&obituaries, notice);
    OPAL_LIST_EACH (client, &all_connections, connection, link) {
        if (client->extended &&
            (local_job_name(client->rank) != name || client->rank->number != rank))
            connection_send(client, "%s", notice);
    }
}

void server_take_reply(message *in)
{
    int64_t serial = unpack_number(in);
    OPAL_LIST_EACH (client, &all_connections, connection, link) {
        if (client->serial == serial)
            connection_send(client, "%s", unpack_text(in));
    }
}

void server_forget(connection *client)
{
    cache_forget(client);
    if (client->has_asked)
        node_send(MESSAGE(MESSAGE_CLIENT_GONE, client->serial));
    if (client->rank && client->rank->client == client) {
        client->rank->client = NULL;
        rank_disconnected(client->rank);
    }
}

static void on_claim(connection *client, const opal_pmi_line *line)
{
    const local_job *job = local_job_find(opal_pmi_job(line));
    local_rank *rank = job ? local_rank_find(job, opal_pmi_number(line, "rank", -1)) : NULL;
    /* The rank's previous program may have ended without our having seen it yet. */
    if (rank && rank->client)
        connection_drain(rank->client);
    bool granted = rank && !rank->client && !rank->gone && !rank->status.open;
    if (granted) {
        client->rank = rank;
        rank->client = client;
    }
    connection_send(client, "cmd=sonde_claimed rc=%d", !granted);
}

static void on_open(connection *client, const opal_pmi_line *line)
{
    local_rank *rank = client->rank;
    local_job *job = rank->job;
    rank->status.open = true;
    if (!rank->status.started && ++job->started == job->count && job->spec.number > 1)
        node_send(MESSAGE(MESSAGE_STARTED, job->spec.id));
    rank->status.started = true;
}

static void on_close(connection *client, const opal_pmi_line *line)
{
    client->rank->status.open = false;
}

static void on_world(connection *client, const opal_pmi_line *line)
{
    client->rank->status.world = opal_pmi_number(line, "open", 0) == 1;
}

static void on_alone(connection *client, const opal_pmi_line *line)
{
    client->rank->status.alone = opal_pmi_number(line, "is", 0) == 1;
    node_send(rank_report(MESSAGE_ALONE, client->rank));
}

static void on_sonde_init(connection *client, const opal_pmi_line *line)
{
    local_rank *rank = client->rank;
    const job_specification *job = &rank->job->spec;
    rank->client = client;
    rank->status.round++;
    client->extended = true;
    connection_send(
        client, "cmd=sonde_welcome job=%" PRIx64 " appnum=%d universe=%d local=%d ft=%d%s%s",
        local_job_name(rank), rank->appnum, job->universe_size, rank->job->count,
        setup.fixed.fault_tolerant, job->parent ? " parent=" : "", job->parent ? job->parent : "");
    for (size_t i = 0; i < obituaries.count; i++)
        connection_send(client, "%s", obituaries.items[i]);
}

static void on_init(connection *client, const opal_pmi_line *line)
{
    bool known = opal_pmi_number(line, "pmi_version", 1) == 1;
    connection_send(client, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d",
                    known ? 0 : -1);
    if (known) {
        client->rank->client = client;
        client->rank->status.round++;
        client->rank->status.world = true;
        on_open(client, line);
    }
}

static void on_finalize(connection *client, const opal_pmi_line *line)
{
    client->rank->status.open = false;
    if (client->rank != owner)
        connection_send(client, "cmd=finalize_ack rc=0");
    else /* it waits until we have ended */
        rank_ended(owner, 0);
}

static void on_abort(connection *client, const opal_pmi_line *line)
{
    char *text = opal_hex_decode_text(opal_pmi_field(line, "text"));
    client->rank->status.aborted = true;
    message *report = rank_report(MESSAGE_ABORTED, client->rank);
    pack_number(report, opal_pmi_number(line, "exitcode", 1));
    pack_text(report, text);
    node_send(report);
    free(text);
}

static void on_get_maxes(connection *client, const opal_pmi_line *line)
{
    connection_send(client, "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024");
}

static void on_get_appnum(connection *client, const opal_pmi_line *line)
{
    connection_send(client, "cmd=appnum rc=0 appnum=%d", client->rank->appnum);
}

static void on_get_universe_size(connection *client, const opal_pmi_line *line)
{
    connection_send(client, "cmd=universe_size rc=0 size=%d",
                    client->rank->job->spec.universe_size);
}

static void on_get_my_kvsname(connection *client, const opal_pmi_line *line)
{
    connection_send(client, "cmd=my_kvsname rc=0 kvsname=sonde_%" PRIx64,
                    local_job_name(client->rank));
}

static void on_put(connection *client, const opal_pmi_line *line)
{
    cache_put(client, line);
    connection_send(client, "cmd=put_result rc=0");
}

static void pass_to_mpirun(connection *client, const opal_pmi_line *line)
{
    const local_rank *rank = client->rank;
    message *request = MESSAGE(MESSAGE_REQUEST, rank->job->spec.id, rank->number, client->serial);
    pack_bytes(request, line->text, line->length + 1);
    node_send(request);
    client->has_asked = true;
}

/* Another launcher may have bound our owner to one core, and so us, which is too little to share.
 */
static void on_spawn(connection *client, const opal_pmi_line *line)
{
    pid_t launcher = client->rank == owner ? opal_pmi_number(line, "like", 0) : 0;
    cpu_set_t cpus;
    if (launcher > 0 && sched_getaffinity(launcher, sizeof cpus, &cpus) == 0)
        sched_setaffinity(0, sizeof cpus, &cpus);
    pass_to_mpirun(client, line);
}

static const struct command {
    const char *name;
    void (*handle)(connection *client, const opal_pmi_line *line);
} commands[] = {
    {"get", cache_get},
    {"put", on_put},
    {"barrier_in", fence_enter},
    {"init", on_init},
    {"finalize", on_finalize},
    {"abort", on_abort},
    {"get_maxes", on_get_maxes},
    {"get_appnum", on_get_appnum},
    {"get_universe_size", on_get_universe_size},
    {"get_my_kvsname", on_get_my_kvsname},
    {"sonde_init", on_sonde_init},
    {"sonde_open", on_open},
    {"sonde_close", on_close},
    {"sonde_world", on_world},
    {"sonde_alone", on_alone},
    {"sonde_put", cache_put},
    {"sonde_await", cache_await},
    {"sonde_spawn", on_spawn},
    {"sonde_blocked", blocked_note_wait},
    {"sonde_state", blocked_note_state},
};

bool server_handle(connection *client, const opal_pmi_line *line)
{
    const char *name = opal_pmi_field(line, "cmd");
    if (!opal_pmi_next(line, NULL))
        return true;
    if (!client->rank) {
        if (!opal_pmi_is(line, "sonde_claim"))
            return false;
        on_claim(client, line);
        return true;
    }
    for (size_t i = 0; name && i < OPAL_LENGTH(commands); i++) {
        if (strcmp(name, commands[i].name) == 0) {
            commands[i].handle(client, line);
            return true;
        }
    }
    pass_to_mpirun(client, line);
    return true;
}

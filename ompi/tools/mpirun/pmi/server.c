/* Answers the ranks' PMI commands: who they are, values by key, and barriers. */
#include "ompi/tools/mpirun/pmi/server.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/ending.h"
#include "ompi/tools/mpirun/daemon/spawn.h"
#include "ompi/tools/mpirun/daemon/stall.h"
#include "opal/util/hex.h"

/* A question about a value that its owner has not put yet. */
typedef struct question {
    opal_list link;
    connection *client;
    job_rank *owner;
    uint64_t slot;
    int ticket;
} question;

static opal_list questions = OPAL_LIST_INIT(questions);

/* The notices of all deaths so far, for processes that come later. */
static texts obituaries;

static uint64_t slot_of(const job_rank *rank, const opal_pmi_line *line)
{
    const char *key = opal_pmi_field(line, "key");
    return opal_hash((uint64_t)rank->round, key ? key : "", key ? strlen(key) : 0);
}

/* Whether a rank has left without joining the program that `waiter` runs, which is then stuck. */
static bool stands_up(job_rank *rank, const job_rank *waiter)
{
    if (!rank->gone || rank->round >= waiter->round || options.fault_tolerant)
        return false;
    ending_rank_absent(rank);
    return true;
}

/* Answers and frees the question, if its answer is known. */
static void consider(question *asked)
{
    const char *value = opal_map_get(&asked->owner->job->values, asked->slot);
    if (!value && (!asked->owner->gone || stands_up(asked->owner, asked->client->rank)))
        return;
    connection_send(asked->client, "cmd=sonde_answer ticket=%d rc=%d value=%s", asked->ticket,
                    value ? 0 : -1, value ? value : "");
    opal_list_remove(&asked->link);
    free(asked);
}

static void consider_questions(const job_rank *owner)
{
    OPAL_LIST_EACH (asked, &questions, question, link) {
        if (asked->owner == owner)
            consider(asked);
    }
}

static void consider_barrier(job_state *job)
{
    if (job->in_barrier == 0 || (job->gone == 0 && job->in_barrier < job->size))
        return;
    job_rank *end = job->ranks + job->size, *waiter = job->ranks;
    while (!waiter->in_barrier)
        waiter++;
    for (job_rank *rank = job->ranks; rank < end; rank++)
        if (stands_up(rank, waiter))
            return;
    if (job->in_barrier + job->gone < job->size)
        return;
    job->in_barrier = 0;
    for (job_rank *rank = job->ranks; rank < end; rank++) {
        if (rank->in_barrier && rank->client)
            connection_send(rank->client, "cmd=barrier_out rc=0");
        rank->in_barrier = false;
    }
}

static void announce_death(const job_rank *rank)
{
    uint64_t name = rank->round ? job_name(rank) : job_name(rank) + 1;
    char *notice = opal_format("cmd=sonde_died job=%" PRIx64 " rank=%d", name, rank->number);
    texts_add(&obituaries, notice);
    OPAL_LIST_EACH (client, &all_connections, connection, link) {
        if (client->extended && client->rank != rank)
            connection_send(client, "%s", notice);
    }
}

void server_excuse(job_rank *rank, bool died)
{
    if (rank->gone)
        return;
    rank->gone = true;
    rank->job->gone++;
    rank->job->in_barrier -= rank->in_barrier;
    rank->in_barrier = false;
    if (died)
        announce_death(rank);
    consider_questions(rank);
    consider_barrier(rank->job);
}

void server_forget(connection *client)
{
    OPAL_LIST_EACH (asked, &questions, question, link) {
        if (asked->client == client) {
            opal_list_remove(&asked->link);
            free(asked);
        }
    }
    spawn_forget(client);
    if (client->rank && client->rank->client == client) {
        client->rank->client = NULL;
        ending_rank_disconnected(client->rank);
    }
}

static void on_claim(connection *client, const opal_pmi_line *line)
{
    job_state *job = job_find(opal_pmi_job(line));
    int number = opal_pmi_number(line, "rank", -1);
    job_rank *rank = job && number >= 0 && number < job->size ? &job->ranks[number] : NULL;
    /* The rank's previous program may have ended without our having seen it yet. */
    if (rank && rank->client)
        connection_drain(rank->client);
    bool granted = rank && !rank->client && !rank->gone && !rank->open;
    if (granted) {
        client->rank = rank;
        rank->client = client;
    }
    connection_send(client, "cmd=sonde_claimed rc=%d", !granted);
}

/* A spawned job's universe holds its parents too. */
static int universe_size(const job_state *job)
{
    return OPAL_MAX(options.universe_size, job->size + job->ancestors);
}

static void on_open(connection *client, const opal_pmi_line *line)
{
    job_rank *rank = client->rank;
    rank->open = true;
    if (!rank->started) {
        rank->started = true;
        rank->job->started++;
        spawn_consider(rank->job);
    }
}

static void on_close(connection *client, const opal_pmi_line *line)
{
    client->rank->open = false;
}

static void on_world(connection *client, const opal_pmi_line *line)
{
    client->rank->world = opal_pmi_number(line, "stage", 0) ? OPAL_WORLD_MET : OPAL_WORLD_NONE;
}

static void on_alone(connection *client, const opal_pmi_line *line)
{
    client->rank->alone = opal_pmi_number(line, "is", 0) == 1;
}

static void on_sonde_init(connection *client, const opal_pmi_line *line)
{
    job_rank *rank = client->rank;
    const char *parent = rank->job->parent;
    rank->client = client;
    rank->round++;
    client->extended = true;
    connection_send(client, "cmd=sonde_welcome job=%" PRIx64 " appnum=%d universe=%d ft=%d%s%s",
                    job_name(rank), rank->appnum, universe_size(rank->job), options.fault_tolerant,
                    parent ? " parent=" : "", parent ? parent : "");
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
        client->rank->round++;
        client->rank->world = OPAL_WORLD_MET;
        on_open(client, line);
    }
}

static void on_finalize(connection *client, const opal_pmi_line *line)
{
    client->rank->open = false;
    if (!ending_is_owner(client->rank))
        connection_send(client, "cmd=finalize_ack rc=0");
    else /* it waits until we have ended */
        server_excuse(client->rank, false);
}

static void on_abort(connection *client, const opal_pmi_line *line)
{
    char *text = opal_hex_decode_text(opal_pmi_field(line, "text"));
    ending_rank_aborted(client->rank, opal_pmi_number(line, "exitcode", 1), text);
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
    connection_send(client, "cmd=universe_size rc=0 size=%d", universe_size(client->rank->job));
}

static void on_get_my_kvsname(connection *client, const opal_pmi_line *line)
{
    connection_send(client, "cmd=my_kvsname rc=0 kvsname=sonde_%" PRIx64, job_name(client->rank));
}

static void on_sonde_put(connection *client, const opal_pmi_line *line)
{
    job_rank *rank = client->rank;
    const char *value = opal_pmi_field(line, "value");
    uint64_t slot = slot_of(rank, line);
    free(opal_map_get(&rank->job->values, slot));
    opal_map_put(&rank->job->values, slot, opal_strdup(value ? value : ""));
    consider_questions(rank);
}

static void on_put(connection *client, const opal_pmi_line *line)
{
    on_sonde_put(client, line);
    connection_send(client, "cmd=put_result rc=0");
}

static void on_get(connection *client, const opal_pmi_line *line)
{
    const job_state *job = client->rank->job;
    const char *key = opal_pmi_field(line, "key");
    const char *value = opal_map_get(&job->values, slot_of(client->rank, line));
    if (value)
        connection_send(client, "cmd=get_result rc=0 value=%s", value);
    else if (key && strcmp(key, "PMI_process_mapping") == 0)
        connection_send(client, "cmd=get_result rc=0 value=(vector,(0,1,%d))", job->size);
    else
        connection_send(client, "cmd=get_result rc=-1 msg=no_such_key");
}

static void on_await(connection *client, const opal_pmi_line *line)
{
    job_state *job = client->rank->job;
    int owner = opal_pmi_number(line, "rank", -1), ticket = opal_pmi_number(line, "ticket", 0);
    if (owner < 0 || owner >= job->size) {
        connection_send(client, "cmd=sonde_answer ticket=%d rc=-1", ticket);
        return;
    }
    question *asked = opal_alloc(1, sizeof *asked);
    *asked = (question){.client = client,
                        .owner = &job->ranks[owner],
                        .slot = slot_of(client->rank, line),
                        .ticket = ticket};
    opal_list_append(&questions, &asked->link);
    consider(asked);
}

static void on_barrier_in(connection *client, const opal_pmi_line *line)
{
    job_rank *rank = client->rank;
    if (rank->in_barrier || rank->gone)
        return;
    rank->in_barrier = true;
    rank->job->in_barrier++;
    consider_barrier(rank->job);
}

static const struct command {
    const char *name;
    void (*handle)(connection *client, const opal_pmi_line *line);
} commands[] = {
    {"get", on_get},
    {"put", on_put},
    {"barrier_in", on_barrier_in},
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
    {"sonde_put", on_sonde_put},
    {"sonde_await", on_await},
    {"sonde_spawn", spawn_begin},
    {"sonde_running", spawn_tell_running},
    {"sonde_blocked", stall_note_blocked},
    {"sonde_state", stall_note_state},
};

bool server_handle(connection *client, const opal_pmi_line *line)
{
    const char *first = opal_pmi_next(line, NULL), *name = opal_pmi_field(line, "cmd");
    if (!first)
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
    /* Any reply might be mistaken, and with none the rank would hang. */
    char *who = job_describe_rank(client->rank);
    ending_fail(1, "%s sent the PMI command \"%.40s\", which mpirun does not serve.", who, first);
    free(who);
    return true;
}

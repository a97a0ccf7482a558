/* Reads a request for a new job, launches it, and answers when it is up or has been removed. */
#include "ompi/tools/mpirun/job/spawn.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/job/ending.h"
#include "ompi/tools/mpirun/job/launch.h"
#include "ompi/tools/mpirun/placement/placement.h"
#include "opal/util/hex.h"

static void answer(client_name client, int ticket, uint64_t job, const char *refusal)
{
    size_t length = refusal ? strlen(refusal) : 0;
    if (length > 0 && refusal[length - 1] == '.') /* it becomes part of a sentence */
        length--;
    char *reason = opal_hex_encode(refusal, length);
    client_reply(client, "cmd=sonde_answer ticket=%d rc=%d job=%" PRIx64 " reason=%s", ticket,
                 refusal ? -1 : 0, job, reason);
    free(reason);
}

/* If the word has this key and a well-formed text, these store the text. */
static bool read_text(const char *word, const char *key, char **to)
{
    char *text = opal_hex_decode_text(opal_pmi_value(word, key));
    if (text) {
        free(*to);
        *to = text;
    }
    return text;
}

static bool read_item(const char *word, const char *key, texts *to)
{
    char *text = opal_hex_decode_text(opal_pmi_value(word, key));
    if (text)
        texts_add(to, text);
    return text;
}

static void read_app_word(const char *word, job_app *app)
{
    app->count = opal_pmi_integer(opal_pmi_value(word, "count"), app->count);
    read_text(word, "wdir", &app->wdir);
    read_text(word, "path", &app->path);
    read_item(word, "arg", &app->command);
    read_item(word, "set", &app->settings);
    read_text(word, "host", &app->host);
    read_text(word, "hostfile", &app->hostfile);
}

static opal_verdict read_plan(const opal_pmi_line *line, job_plan *plan)
{
    job_app *app = NULL;
    for (const char *word = opal_pmi_next(line, NULL); word; word = opal_pmi_next(line, word)) {
        if (read_item(word, "env", &plan->environment) || read_text(word, "cwd", &plan->cwd))
            continue;
        if (opal_pmi_value(word, "command")) {
            app = plan_add_app(plan);
            app->counted = true;
            if (!read_item(word, "command", &app->command))
                return opal_unavailable("the request is malformed");
        } else if (app) {
            read_app_word(word, app);
            if (app->count < 0)
                return opal_unavailable("cannot start %d processes", app->count);
        }
    }
    /* That was a choice for the spawner's own job. */
    texts_set(&plan->environment, opal_strdup("SONDE_INITIAL_ERRHANDLER"));
    int64_t size = plan_size(plan);
    if (size < 1 || size > JOB_SIZE_MAX)
        return opal_unavailable("cannot start %lld processes", (long long)size);
    return opal_available();
}

static bool leaves_host(const job_map *map, int host)
{
    return map->host_count > 1 || map->hosts[0] != host;
}

static void launch(const job_rank *spawner, client_name client, const opal_pmi_line *line,
                   job_map map)
{
    const char *parent = opal_pmi_field(line, "parent");
    job_state *job = job_new(map);
    job->origin = client.daemon;
    job->parent = parent ? opal_strdup(parent) : NULL;
    job->ancestors = OPAL_MIN(spawner->job->ancestors + spawner->job->map.size, JOB_SIZE_MAX);
    job->spawning = true;
    job->spawner = client;
    job->ticket = opal_pmi_number(line, "ticket", 0);
    launch_job(job);
}

/* A spawner listens on the network only if it must, so it may have to open a port and ask again. */
void spawn_begin(const job_rank *spawner, client_name client, const opal_pmi_line *line)
{
    if (ending_has_begun())
        return;
    job_plan *plan = opal_alloc(1, sizeof *plan);
    job_map map = {0};
    opal_verdict verdict = read_plan(line, plan);
    if (verdict.ok)
        verdict = placement_open_spawn(&map, plan, client.daemon);
    int ticket = opal_pmi_number(line, "ticket", 0);
    if (!verdict.ok) {
        answer(client, ticket, 0, verdict.reason);
    } else if (leaves_host(&map, client.daemon) && opal_pmi_number(line, "listener", 0) != 1) {
        client_reply(client, "cmd=sonde_answer ticket=%d rc=-1 needs_listener=1", ticket);
    } else {
        launch(spawner, client, line, map);
        return;
    }
    map_free(&map);
    plan_free(plan);
    free(plan);
}

void spawn_tell_running(const job_rank *spawner, client_name client, const opal_pmi_line *line)
{
    uint64_t id = opal_pmi_job(line);
    const job_state *job = job_find(id);
    bool running = job && job->ranks && !job->ranks[0].status.ended;
    answer(client, opal_pmi_number(line, "ticket", 0), id,
           running ? NULL : "its first rank has ended");
}

void spawn_refuse(job_state *job, const char *reason)
{
    if (job->refusal)
        return;
    job->refusal = opal_strdup(reason);
    if (job->running > 0)
        job_send(job, MESSAGE(MESSAGE_KILL, job->id));
}

void spawn_consider(job_state *job)
{
    bool known = job->refusal ? job->running == 0 : job->hosts_started == job->map.host_count;
    if (!job->spawning || !known)
        return;
    job->spawning = false;
    answer(job->spawner, job->ticket, job->id, job->refusal);
}

void spawn_take_started(message *in)
{
    job_state *job = job_find((uint64_t)unpack_number(in));
    if (job) {
        job->hosts_started++;
        spawn_consider(job);
    }
}

/* Reads a request for a new job, starts it, and answers when it is up or has been removed. */
#include "ompi/tools/mpirun/daemon/spawn.h"

#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/daemon/deputy.h"
#include "ompi/tools/mpirun/daemon/ending.h"
#include "ompi/tools/mpirun/daemon/family.h"
#include "ompi/tools/mpirun/daemon/start.h"
#include "opal/util/hex.h"

static void answer(connection *client, int ticket, uint64_t job, const char *refusal)
{
    char *reason = opal_hex_encode(refusal, refusal ? strlen(refusal) : 0);
    connection_send(client, "cmd=sonde_answer ticket=%d rc=%d job=%" PRIx64 " reason=%s", ticket,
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

/* Another launcher may have bound our owner to one core, and so us, which is too little to share.
 */
static void take_processors_of(pid_t launcher)
{
    cpu_set_t cpus;
    if (launcher > 0 && sched_getaffinity(launcher, sizeof cpus, &cpus) == 0)
        sched_setaffinity(0, sizeof cpus, &cpus);
}

static void start(connection *client, const opal_pmi_line *line, const job_plan *plan)
{
    if (ending_is_owner(client->rank))
        take_processors_of(opal_pmi_number(line, "like", 0));
    const char *parent = opal_pmi_field(line, "parent");
    job_state *job = job_new((int)plan_size(plan));
    job->parent = parent ? opal_strdup(parent) : NULL;
    job->spawning = true;
    job->spawner = client;
    job->ancestors = OPAL_MIN(client->rank->job->ancestors + client->rank->job->size, JOB_SIZE_MAX);
    job->ticket = opal_pmi_number(line, "ticket", 0);

    int status;
    opal_verdict verdict = start_job(job, plan, NULL, &status);
    if (verdict.ok)
        return;
    spawn_refuse(job, "%s", verdict.reason);
    spawn_consider(job);
    if (job->running == 0)
        job_free(job);
}

void spawn_begin(connection *client, const opal_pmi_line *line)
{
    if (ending_has_begun())
        return;
    job_plan plan = {0};
    opal_verdict verdict = read_plan(line, &plan);
    int ticket = opal_pmi_number(line, "ticket", 0);
    char *parent = opal_hex_decode_text(opal_pmi_field(line, "parent"));
    bool abroad = false;
    if (verdict.ok && parent)
        verdict = deputy_consider(&plan, parent, &abroad);
    if (!verdict.ok)
        answer(client, ticket, 0, verdict.reason);
    else if (abroad && opal_pmi_number(line, "door", 0) != 1)
        connection_send(client, "cmd=sonde_answer ticket=%d rc=-1 needs_door=1", ticket);
    else
        start(client, line, &plan);
    free(parent);
    plan_free(&plan);
}

void spawn_tell_running(connection *client, const opal_pmi_line *line)
{
    uint64_t id = opal_pmi_job(line);
    const job_state *job = job_find(id);
    answer(client, opal_pmi_number(line, "ticket", 0), id,
           job && job->ranks[0].pid ? NULL : "its first rank has ended");
}

void spawn_refuse(job_state *job, const char *format, ...)
{
    if (job->refusal)
        return;
    char reason[sizeof(opal_verdict)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    job->refusal = opal_strdup(reason);
    spawn_kill(job);
}

void spawn_kill(const job_state *job)
{
    for (int i = 0; i < job->size; i++) {
        pid_t pid = job->ranks[i].pid;
        if (pid) {
            kill(pid, SIGSTOP); /* so that it neither starts nor mourns a child meanwhile */
            family_signal(pid, SIGKILL);
            kill(pid, SIGKILL);
        }
    }
}

void spawn_consider(job_state *job)
{
    if (!job->spawning || (job->refusal ? job->running > 0 : job->started < job->size))
        return;
    job->spawning = false;
    if (job->spawner)
        answer(job->spawner, job->ticket, job->id, job->refusal);
    job->spawner = NULL;
}

void spawn_forget(const connection *client)
{
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        if (job->spawner == client) {
            job->spawner = NULL;
            spawn_refuse(job, "its spawner has gone");
        }
    }
}

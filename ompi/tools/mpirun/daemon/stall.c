/* Tells a deadlock from the word of blocked ranks, and collects the ranks' states for a report.
 *
 * A rank that is blocked says so about once a second, with a number for its wait. Once no number
 * has changed for two whole rounds, there was a moment at which all were waiting, and each has
 * since looked for work and found none. That needs no clock, so a suspended job is no deadlock. */
#include "ompi/tools/mpirun/daemon/stall.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/diagnose/picture.h"
#include "ompi/diagnose/text.h"
#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/ending.h"
#include "ompi/tools/mpirun/daemon/loop.h"
#include "ompi/tools/mpirun/stdio/output.h"
#include "opal/param/param.h"
#include "opal/util/hex.h"

enum {
    PATIENCE_MS = 1000,
    MOST_JOBS = 64,
    QUIET_ROUNDS = 3 /* with the one that had the change */
};
enum { DEADLOCKED = 35 /* EDEADLK on most processors, as the time-out's status is ETIMEDOUT */ };

/* The states */

typedef struct job_picture {
    uint64_t id;
    int number, size;
    ompi_state *states;
} job_picture;

static struct {
    struct event *timer;
    char *heading; /* NULL if no report is under way */
    void (*then)(void);
    job_picture *jobs;
    int job_count, missing, ticket;
} report;

static void drop_report(void)
{
    for (int i = 0; i < report.job_count; i++)
        free(report.jobs[i].states);
    free(report.heading);
    report.heading = NULL;
    report.job_count = 0;
}

static void print_report(int fd, short kinds, void *unused)
{
    ompi_text text;
    FILE *out = ompi_text_open(&text);
    fprintf(out, "%s\n", report.heading);
    for (const job_picture *job = report.jobs; job < report.jobs + report.job_count; job++) {
        if (report.job_count > 1)
            fprintf(out, " Job %d\n", job->number);
        ompi_picture_print(out, job->states, job->size);
    }
    ompi_text_close(&text);
    if (!ending_has_begun())
        output_say("%.*s", (int)text.length - 1, text.start);
    free(text.start);
    drop_report();
    if (report.then)
        report.then();
}

static void ask(const job_rank *rank, ompi_state *state)
{
    if (rank->open && rank->client && rank->client->extended) {
        connection_send(rank->client, "cmd=sonde_query ticket=%d", report.ticket);
        report.missing++;
    } else if (!rank->open && !rank->pid) {
        state->presence = OMPI_EXITED;
    } else if (!rank->open) {
        state->presence = rank->started ? OMPI_FINALISED : OMPI_UNSTARTED;
    }
}

void stall_report(const char *heading, void (*then)(void))
{
    if (report.heading && !then)
        return;
    drop_report();
    report.ticket++;
    report.missing = 0;
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        ompi_state *states = opal_alloc(job->size, sizeof *states);
        report.jobs = opal_resize(report.jobs, report.job_count + 1, sizeof *report.jobs);
        report.jobs[report.job_count++] = (job_picture){job->id, job->number, job->size, states};
        for (int i = 0; i < job->size; i++)
            ask(&job->ranks[i], &states[i]);
    }
    if (!report.timer)
        report.timer = loop_event(-1, 0, print_report, NULL);
    event_del(report.timer);
    if (report.missing == 0 && then) {
        drop_report();
        then();
        return;
    }
    report.heading = opal_strdup(heading);
    report.then = then;
    loop_after(report.timer, report.missing ? PATIENCE_MS : 0);
}

void stall_note_state(connection *client, const opal_pmi_line *line)
{
    if (!report.jobs || opal_pmi_number(line, "ticket", 0) != report.ticket)
        return;
    for (job_picture *job = report.jobs; job < report.jobs + report.job_count; job++) {
        ompi_state given, *state = &job->states[client->rank->number % job->size];
        if (job->id != client->rank->job->id || state->presence != OMPI_SILENT ||
            opal_hex_decode(opal_pmi_field(line, "state"), &given, sizeof given) != sizeof given)
            continue;
        ompi_state_tame(&given, job->size);
        *state = given;
        /* Answers are slow on an oversubscribed host, so wait as long as they keep coming. */
        loop_after(report.timer, --report.missing > 0 ? PATIENCE_MS : 0);
    }
}

/* Deadlocks */

static int round_number = 1, quiet_rounds, last_running;
static bool reported;

static const opal_param_info *parameter(const char *name)
{
    return opal_param_at(opal_param_find(name));
}

/* Whether every job that a rank is connected to is one of ours, so that we see all who could wake
 * it. */
static bool knows_jobs(const char *hex)
{
    uint64_t names[MOST_JOBS];
    ssize_t bytes = opal_hex_decode(hex, names, sizeof names);
    for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *names; i++) {
        bool known = false;
        OPAL_LIST_EACH (job, &all_jobs, job_state, link)
            known |= job_name(job->ranks) == names[i];
        if (!known)
            return false;
    }
    return bytes >= 0;
}

/* Ends the round if every running rank has spoken in it. Then returns the shortest wait, else -1.
 */
static int end_round(void)
{
    int shortest = INT32_MAX, running = 0;
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        for (const job_rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
            if (!rank->pid)
                continue;
            if (rank->blocked.round != round_number)
                return -1;
            shortest = OPAL_MIN(shortest, rank->blocked.seconds);
            running++;
        }
    }
    round_number++;
    quiet_rounds = running == last_running ? quiet_rounds + 1 : 1;
    last_running = running;
    return running ? shortest : -1;
}

static void end_deadlocked_job(void)
{
    ending_fail(DEADLOCKED, "mpirun ended the job, which was deadlocked (--on-deadlock abort).");
}

static void advise(void)
{
    output_say("the job will wait until it is ended. \"--on-deadlock abort\" would end it now.");
}

void stall_note_blocked(connection *client, const opal_pmi_line *line)
{
    /* A spawner's own launcher may have other ranks. */
    if (reported || options.serve || ending_has_begun() ||
        !knows_jobs(opal_pmi_field(line, "jobs")))
        return;
    job_rank *rank = client->rank;
    int wait = opal_pmi_number(line, "wait", 0);
    if (wait != rank->blocked.wait)
        quiet_rounds = 0;
    rank->blocked.wait = wait;
    rank->blocked.round = round_number;
    rank->blocked.seconds = opal_pmi_number(line, "seconds", 0);

    int64_t limit = parameter("diagnose_deadlock_after")->number;
    const char *action = parameter("diagnose_on_deadlock")->text;
    if (end_round() < limit || quiet_rounds < QUIET_ROUNDS || report.heading ||
        strcasecmp(action, "ignore") == 0)
        return;
    reported = true;
    char *heading = opal_format("deadlock: every rank has been blocked for %" PRId64
                                " s, and nothing can wake any of them.",
                                limit);
    stall_report(heading, strcasecmp(action, "abort") == 0 ? end_deadlocked_job : advise);
    free(heading);
}

bool stall_process_takes(pid_t process, int signal)
{
    char *path = opal_format("/proc/%d/status", process), *line = NULL;
    FILE *status = fopen(path, "re");
    uint64_t caught = 0, blocked = 0;
    for (size_t room = 0; status && getline(&line, &room, status) > 0;) {
        if (strstr(line, "SigCgt:") == line)
            caught = strtoull(strchr(line, ':') + 1, NULL, 16);
        if (strstr(line, "SigBlk:") == line)
            blocked = strtoull(strchr(line, ':') + 1, NULL, 16);
    }
    if (status)
        fclose(status);
    free(line);
    free(path);
    /* One that blocks the signal means to wait for it, unless it blocks even SIGILL: all are
     * blocked for a moment around the start of a thread or a child. */
    bool blocks_all = blocked >> (SIGILL - 1) & 1;
    return (caught | (blocks_all ? 0 : blocked)) >> (signal - 1) & 1;
}

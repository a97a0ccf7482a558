/* Tells a deadlock from the word of blocked ranks, and collects the ranks' states for a report.
 *
 * A rank that is blocked says so about once a second, with a number for its wait, and a daemon
 * tells us each time that all its ranks have spoken. Once no number has changed for two whole
 * rounds, there was a moment at which all were waiting, and each has since looked for work and
 * found none. That needs no clock, so a suspended job is no deadlock. It is no proof if a rank has
 * other threads that may call MPI, though they are blocked too. */
#include "ompi/tools/mpirun/job/stall.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/diagnose/picture.h"
#include "ompi/diagnose/text.h"
#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/job/ending.h"
#include "ompi/tools/mpirun/job/stacks.h"
#include "ompi/tools/mpirun/loop.h"
#include "ompi/tools/mpirun/stdio/output.h"
#include "ompi/tools/mpirun/tree/root.h"
#include "opal/param/param.h"

enum { PATIENCE_MS = 1000, QUIET_ROUNDS = 3 /* with the one that had the change */ };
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
    bool any_in_mpi, any_behind_record;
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
    if (report.any_in_mpi)
        stacks_load_symbols();
    fprintf(out, "%s\n", report.heading);
    for (const job_picture *job = report.jobs; job < report.jobs + report.job_count; job++) {
        if (report.job_count > 1)
            fprintf(out, " Job %d\n", job->number);
        ompi_picture_print(out, job->states, job->size);
    }
    ompi_text_close(&text);
    bool has_news = report.any_in_mpi || report.missing > 0 || !report.then;
    if (has_news && !ending_has_begun())
        output_say("%.*s", (int)text.length - 1, text.start);
    free(text.start);
    drop_report();
    if (report.then)
        report.then();
}

static void add_picture(const job_state *job)
{
    ompi_state *states = opal_alloc(job->map.size, sizeof *states);
    report.jobs = opal_resize(report.jobs, report.job_count + 1, sizeof *report.jobs);
    report.jobs[report.job_count++] = (job_picture){
        .id = job->id, .number = job->number, .size = job->map.size, .states = states};
    for (int i = 0; i < job->map.size; i++) {
        if (root_state(job->map.ranks[i].host) == DAEMON_LOST)
            states[i].presence = OMPI_EXITED;
        else
            report.missing++;
    }
}

void stall_report(const char *heading, void (*then)(void))
{
    if (report.heading && !then)
        return;
    drop_report();
    report.missing = 0;
    report.any_in_mpi = report.any_behind_record = false;
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        if (job->ranks)
            add_picture(job);
    }
    root_broadcast(MESSAGE(MESSAGE_QUERY, ++report.ticket));
    if (!report.timer)
        report.timer = loop_event(-1, 0, print_report, NULL);
    report.heading = opal_strdup(heading);
    report.then = then;
    loop_after(report.timer, report.missing ? PATIENCE_MS : 0);
}

void stall_take_state(message *in)
{
    bool current = unpack_number(in) == report.ticket;
    uint64_t id = (uint64_t)unpack_number(in);
    for (int i = 0; current && i < report.job_count; i++) {
        const job_picture *job = &report.jobs[i];
        if (job->id != id)
            continue;
        ompi_state *state = &job->states[unpack_int(in, 0, job->size - 1)];
        state->presence = unpack_int(in, 0, OMPI_PRESENCES - 1);
        size_t bytes;
        const void *given = unpack_bytes(in, &bytes);
        if (bytes == sizeof *state) {
            memcpy(state, given, bytes);
            ompi_state_tame(state, job->size);
            report.any_in_mpi = true;
            report.any_behind_record |= state->behind_record != 0;
        }
        /* Answers are slow on an oversubscribed host, so wait as long as they keep coming. */
        loop_after(report.timer, --report.missing > 0 ? PATIENCE_MS : 0);
    }
}

/* Deadlocks */

static struct {
    int number, quiet, last_hosts;
    int last_unproven; /* the last round in which a rank had such threads, or 0 */
    int *spoken;       /* for each daemon, the last round in which it has */
    int known;         /* the length of that */
    int next;          /* the daemons before it have spoken, or have no ranks */
    int shortest;      /* wait of this round, in seconds */
} rounds = {.number = 1, .shortest = INT_MAX};

static bool reported, suspected;

static const opal_param_info *parameter(const char *name)
{
    return opal_param_at(opal_param_find(name));
}

/* Whether every job that the ranks are connected to is one of ours, so that we see all who could
 * wake them. A job's name is its id plus the round of its programs. */
static bool knows_jobs(message *in)
{
    size_t bytes;
    const char *names = unpack_bytes(in, &bytes);
    for (uint64_t name; bytes >= sizeof name; bytes -= sizeof name, names += sizeof name) {
        memcpy(&name, names, sizeof name);
        bool known = false;
        OPAL_LIST_EACH (job, &all_jobs, job_state, link)
            known |= name - job->id <= INT_MAX;
        if (!known)
            return false;
    }
    return true;
}

/* Ends the round if every host with ranks has spoken in it. Then returns the shortest wait, else
 * -1.
 */
static int end_round(void)
{
    while (rounds.next < rounds.known &&
           (rounds.spoken[rounds.next] == rounds.number || pool_at(rounds.next)->in_use == 0))
        rounds.next++;
    if (rounds.next < rounds.known)
        return -1;
    int shortest = rounds.shortest, hosts = 0;
    for (int daemon = 0; daemon < rounds.known; daemon++)
        hosts += pool_at(daemon)->in_use > 0;
    rounds.quiet = hosts == rounds.last_hosts ? rounds.quiet + 1 : 1;
    rounds.last_hosts = hosts;
    rounds.number++;
    rounds.next = 0;
    rounds.shortest = INT_MAX;
    return shortest;
}

static void end_deadlocked_job(void)
{
    ending_fail(DEADLOCKED, "mpirun ended the job, which was deadlocked (--on-deadlock abort).");
}

static void advise(void)
{
    if (report.any_behind_record)
        ending_fail(1, "the replay has diverged: the recorded run got past these calls.");
    else
        output_say(
            "the job will wait until it is ended. \"--on-deadlock abort\" would end it now.");
}

static void advise_on_suspicion(void)
{
    output_say("the job goes on, since one of those threads might still wake and call MPI.");
}

static void suspect(int64_t seconds)
{
    if (suspected)
        return;
    suspected = true;
    char *heading = opal_format("probable deadlock: every rank has been blocked for %" PRId64
                                " s, and so have its other threads.",
                                seconds);
    stall_report(heading, advise_on_suspicion);
    free(heading);
}

void stall_take_blocked(message *in)
{
    bool changed = unpack_number(in);
    if (unpack_number(in))
        rounds.last_unproven = rounds.number;
    int seconds = unpack_int(in, INT_MIN, INT_MAX);
    /* A spawner's own launcher may have other ranks. */
    if (reported || options.serve || ending_has_begun())
        return;
    if (!knows_jobs(in) || changed)
        rounds.quiet = 0;
    rounds.spoken = opal_resize(rounds.spoken, pool_count(), sizeof *rounds.spoken);
    while (rounds.known < pool_count())
        rounds.spoken[rounds.known++] = 0;
    rounds.spoken[in->daemon] = rounds.number;
    rounds.shortest = OPAL_MIN(rounds.shortest, seconds);

    int64_t limit = parameter("diagnose_deadlock_after")->number;
    const char *action = parameter("diagnose_on_deadlock")->text;
    if (end_round() < limit || rounds.quiet < QUIET_ROUNDS || report.heading ||
        strcasecmp(action, "ignore") == 0)
        return;
    if (rounds.last_unproven && rounds.number - rounds.last_unproven <= QUIET_ROUNDS) {
        suspect(limit);
        return;
    }
    reported = true;
    char *heading = opal_format("deadlock: every rank has been blocked for %" PRId64
                                " s, and nothing can wake any of them.",
                                limit);
    stall_report(heading, strcasecmp(action, "abort") == 0 ? end_deadlocked_job : advise);
    free(heading);
}

/* Judges each rank's end. */
#include "ompi/tools/mpirun/job/ending.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/family.h"
#include "ompi/tools/mpirun/job/exchange.h"
#include "ompi/tools/mpirun/job/spawn.h"
#include "ompi/tools/mpirun/job/stacks.h"
#include "ompi/tools/mpirun/loop.h"
#include "ompi/tools/mpirun/stdio/output.h"
#include "opal/util/message.h"

enum { ALONE_GRACE_MS = 200, TIMED_OUT = ETIMEDOUT };

static job_failure cause;
const job_failure *const failure = &cause;

static job_rank *culprit; /* if set, how it ends gives the status and the message */
static bool by_abort, settled, any_ended_since, aborted_since;

/* A bad status that ends no job: one after MPI_Finalize, or of a death that others survive. */
static int late_status, death_status;
static char *late_message;
static bool has_survivor, has_finding;

bool ending_has_begun(void)
{
    return cause.begun;
}

static OPAL_PRINTF(1, 0) char *format_text(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        opal_fatal("is out of memory.");
    return text;
}

void ending_fail(int status, const char *format, ...)
{
    if (cause.begun)
        return;
    cause.begun = true;
    cause.status = status;
    va_list arguments;
    va_start(arguments, format);
    free(cause.message);
    cause.message = format_text(format, arguments);
    va_end(arguments);
}

/* Lets another failure take the place of the first. */
static void reopen(void)
{
    cause.begun = by_abort = false;
    culprit = NULL;
}

void ending_fail_job(job_state *job, int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(format, arguments);
    va_end(arguments);
    if (job->spawning) {
        spawn_refuse(job, text);
        spawn_consider(job);
        if (!job->ranks)
            job_free(job);
    } else {
        ending_fail(status, "%s", text);
    }
    free(text);
}

/* A signal to every process of the job may end a rank before we get it. */
void ending_interrupt(int signal, const char *receiver)
{
    const rank_status *status = culprit ? &culprit->status : NULL;
    if (!settled && status &&
        (!status->ended ||
         (WIFSIGNALED(status->wait_status) && WTERMSIG(status->wait_status) == signal)))
        reopen();
    if (!cause.begun)
        cause.signal = signal;
    ending_fail(128 + signal, "%s received %s, and ended the job.", receiver, signal_name(signal));
    cause.hurried = true;
}

void ending_time_out(void)
{
    ending_fail(TIMED_OUT, "the job timed out: it was still running after %d s (--timeout).",
                options.timeout);
    cause.hurried = true;
}

/* Ranks */

static int status_of(const job_rank *rank)
{
    int wait_status = rank->status.ended ? rank->status.wait_status : 0;
    if (WIFSIGNALED(wait_status))
        return 128 + WTERMSIG(wait_status);
    return WEXITSTATUS(wait_status) ? WEXITSTATUS(wait_status) : 1;
}

static char *describe(const job_rank *rank, const char *sequel)
{
    char *who = job_describe_rank(rank), *how = job_describe_end(rank);
    char *text = opal_format("%s %s%s", who, how, sequel);
    free(who);
    free(how);
    return text;
}

static void say(const job_rank *rank, const char *sequel)
{
    char *text = describe(rank, sequel);
    stacks_say(text);
    free(text);
}

static void refuse_for(const job_rank *rank)
{
    char *text = describe(rank, " before the new job had started");
    spawn_refuse(rank->job, text);
    free(text);
}

static void end_alone(int fd, short kinds, void *context)
{
    job_state *job = context;
    event_free(job->failure_timer);
    job->failure_timer = NULL;
    if (!job->culprit->status.aborted) {
        say(job->culprit, ".");
        late_status = late_status ? late_status : status_of(job->culprit);
    }
    job_send(job, MESSAGE(MESSAGE_KILL, job->id));
}

/* A rank that has disconnected from all other jobs takes only its own along. Whoever is still
 * connected to another rank of that notices by itself. Returns whether that is what happens. */
static bool fails_alone(job_rank *rank)
{
    job_state *job = rank->job;
    if (!job->culprit && rank->status.alone && !cause.begun) {
        job->culprit = rank;
        job->failure_timer = loop_event(-1, 0, end_alone, job);
        loop_after(job->failure_timer, ALONE_GRACE_MS);
    }
    return job->culprit;
}

/* A rank that notices a death may abort before we hear of it, so a death outranks an abort. */
static void blame(job_rank *rank)
{
    if (fails_alone(rank) || settled || culprit || (cause.begun && !by_abort))
        return;
    cause.begun = true;
    culprit = rank;
}

void ending_take_abort(message *in)
{
    static const char prefix[] = "sonde: ";
    job_rank *rank = job_unpack_report(in);
    if (!rank)
        return;
    int code = unpack_int(in, INT_MIN, INT_MAX);
    char *text = unpack_copy(in), *who = job_describe_rank(rank);
    char *words = text ? opal_strdup(text + (strstr(text, prefix) == text ? strlen(prefix) : 0))
                       : opal_format("%s aborted the job with code %d.", who, code);
    int status = code && !(code & 0xff) ? 1 : code & 0xff; /* 256 must not look like success */
    aborted_since |= settled && !any_ended_since;
    if (rank->job->spawning) {
        spawn_refuse(rank->job, words);
    } else if (fails_alone(rank)) {
        if (rank->job->culprit == rank)
            stacks_say(words);
        late_status = late_status ? late_status : status;
    } else if (!cause.begun) {
        ending_fail(status, "%s", words);
        by_abort = true;
    }
    free(words);
    free(who);
    free(text);
}

void ending_rank_absent(job_rank *rank)
{
    if (rank->job->spawning)
        return;
    char *text = describe(rank, " without calling MPI_Init, while other ranks wait for it.");
    ending_fail(1, "%s", text);
    free(text);
}

void ending_note_finding(void)
{
    has_finding = true;
}

void ending_take_status(message *in)
{
    job_unpack_report(in);
}

void ending_take_disconnection(message *in)
{
    job_rank *rank = job_unpack_report(in);
    if (!rank)
        return;
    if (rank->job->spawning)
        refuse_for(rank);
    else if (options.fault_tolerant)
        exchange_excuse(rank, true);
    else
        blame(rank);
}

static void survive(job_rank *rank)
{
    if (!death_status)
        death_status = status_of(rank);
    exchange_excuse(rank, true);
}

static void judge_end(job_rank *rank)
{
    const rank_status *status = &rank->status;
    bool failed = rank_has_failed(status);
    if (rank->job->id == OWNERS_JOB) { /* whoever has started it reports its death */
        cause.begun |= failed;
        cause.hurried |= failed;
    } else if (rank->job->refusal || status->aborted || settled) {
        any_ended_since |= settled;
    } else if (rank->job->spawning && (failed || !status->started)) {
        refuse_for(rank);
    } else if (failed && options.fault_tolerant && !cause.begun) {
        say(rank, ". The other ranks go on.");
        survive(rank);
    } else if (failed) {
        blame(rank);
    } else {
        has_survivor = true;
        if (status->wait_status != 0 && !late_status) {
            late_status = status_of(rank);
            late_message = describe(rank, ".");
        }
        exchange_excuse(rank, options.fault_tolerant && !status->started);
    }
}

static void count_end(job_rank *rank)
{
    rank->status.ended = true;
    rank->job->running--;
    map_release(&rank->job->map, rank_number(rank));
}

/* May free the job. */
static void consider_job(job_state *job)
{
    spawn_consider(job);
    if (job->running > 0 || cause.begun || job->id == OWNERS_JOB)
        return;
    if (job->failure_timer)
        end_alone(-1, 0, job);
    exchange_forget(job);
    job_free(job);
}

void ending_take_end(message *in)
{
    job_rank *rank = job_unpack_report(in);
    if (!rank || rank->status.ended)
        return;
    count_end(rank);
    judge_end(rank);
    consider_job(rank->job);
}

/* Hosts */

void ending_take_failure(message *in)
{
    job_state *job = job_find((uint64_t)unpack_number(in));
    int status = unpack_int(in, 1, UCHAR_MAX);
    const char *reason = unpack_text(in);
    char *text = in->daemon == LOCAL_DAEMON
                     ? opal_format("%s.", reason)
                     : opal_format("on %s, %s.", pool_at(in->daemon)->name, reason);
    if (job)
        ending_fail_job(job, status, "%s", text);
    else
        ending_fail(status, "%s", text);
    free(text);
}

/* Returns whether the loss must end every job. */
static bool lose_rank(job_rank *rank, int status)
{
    rank->lost = true;
    rank->status.wait_status = W_EXITCODE(status, 0);
    count_end(rank);
    if (rank->job->spawning)
        refuse_for(rank);
    else if (options.fault_tolerant)
        survive(rank);
    else
        return !fails_alone(rank);
    return false;
}

/* Under fault tolerance, its ranks may have died a moment before it, and that is no failure. */
static void report_idle_host(int daemon, int status, const char *how, const char *advice)
{
    if (!output_is_incomplete(daemon)) {
        output_say("%s. No rank was running there.%s", how, advice);
        return;
    }
    output_say("%s. Its ranks had ended, but some of their output may be lost.%s", how, advice);
    if (!late_status && !(options.fault_tolerant && death_status))
        late_status = status;
}

void ending_host_lost(int daemon, int status, const char *how, const char *advice)
{
    int ranks = 0;
    bool fatal = daemon == LOCAL_DAEMON && options.serve;
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        for (int i = 0; job->ranks && i < job->map.size; i++) {
            if (job->map.ranks[i].host == daemon && !job->ranks[i].status.ended) {
                fatal |= lose_rank(&job->ranks[i], status);
                ranks++;
            }
        }
    }
    /* The loss explains an abort elsewhere, and the deaths on that host. */
    if (fatal && !settled && (culprit ? rank_daemon(culprit) == daemon : by_abort))
        reopen();
    if (fatal)
        ending_fail(status, "%s.%s", how, advice);
    else if (!cause.begun && options.fault_tolerant && ranks > 0)
        output_say("%s. Its ranks count as dead, and the others go on.%s", how, advice);
    else if (!cause.begun && ranks == 0)
        report_idle_host(daemon, status, how, advice);
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        if (job->ranks)
            consider_job(job);
    }
}

/* The verdict */

void ending_settle(void)
{
    settled = true;
    if (!culprit)
        return;
    cause.status = status_of(culprit);
    free(cause.message);
    cause.message = NULL;
    /* As in a pipeline, a reader that has had enough is not news. */
    if (cause.status != 128 + SIGPIPE || !output_is_unwanted())
        cause.message = describe(culprit, ".");
}

bool ending_was_aborted(void)
{
    return aborted_since;
}

void ending_report(void)
{
    stacks_say(cause.begun ? cause.message : late_message);
}

int ending_status(void)
{
    if (cause.begun)
        return cause.status;
    int status = !has_survivor && death_status ? death_status : late_status;
    return status ? status : has_finding;
}

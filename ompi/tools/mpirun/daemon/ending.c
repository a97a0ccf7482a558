/* Judges each rank's end, and takes the jobs down in steps: a moment in which ranks may finish what
 * they are printing, a signal that can be caught, then SIGKILL, and last the one message. */
#include "ompi/tools/mpirun/daemon/ending.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/family.h"
#include "ompi/tools/mpirun/daemon/loop.h"
#include "ompi/tools/mpirun/daemon/spawn.h"
#include "ompi/tools/mpirun/daemon/stall.h"
#include "ompi/tools/mpirun/pmi/server.h"
#include "ompi/tools/mpirun/stdio/output.h"
#include "opal/util/message.h"

enum {
    GRACE_MS = 200,      /* from a failure to SIGTERM */
    TERMINATE_MS = 800,  /* from then to SIGKILL */
    STRAGGLER_MS = 1000, /* for background processes that still hold a rank's output */
    READER_MS = 500,     /* for our reader, when the user wants us gone */
    TIMED_OUT = ETIMEDOUT,
};

static struct {
    bool begun, hurried; /* the second: by a signal or the time-out */
    int signal;          /* what the ranks are sent first; 0 if they have it from the terminal */
    int status;
    char *message;
    job_rank *culprit; /* if set, how it ends gives the status and the message */
    bool by_abort;
    bool settled; /* ends that we cause ourselves are not judged */
} failure = {.signal = SIGTERM};

/* A bad status that ends no job: one after MPI_Finalize, or of a death that others survive. */
static int late_status, death_status;
static char *late_message;
static bool has_survivor, has_children = true;

static job_rank *owner;
static pid_t owner_pid;

static struct event *alarm_clock;
static bool alarm_rang;

bool ending_has_begun(void)
{
    return failure.begun;
}

bool ending_is_owner(const job_rank *rank)
{
    return rank == owner;
}

void ending_fail(int status, const char *format, ...)
{
    if (failure.begun)
        return;
    failure.begun = true;
    failure.status = status;
    va_list arguments;
    va_start(arguments, format);
    free(failure.message);
    if (vasprintf(&failure.message, format, arguments) < 0)
        failure.message = NULL;
    va_end(arguments);
}

static int status_of(const job_rank *rank)
{
    if (!rank->pid && WIFSIGNALED(rank->wait_status))
        return 128 + WTERMSIG(rank->wait_status);
    return !rank->pid && WEXITSTATUS(rank->wait_status) ? WEXITSTATUS(rank->wait_status) : 1;
}

static char *describe(const job_rank *rank, const char *sequel)
{
    char *who = job_describe_rank(rank), *how = job_describe_end(rank);
    char *text = opal_format("%s %s%s", who, how, sequel);
    free(who);
    free(how);
    return text;
}

static void refuse_for(const job_rank *rank)
{
    char *text = describe(rank, " before the new job had started");
    spawn_refuse(rank->job, "%s", text);
    free(text);
}

static void end_alone(int fd, short kinds, void *context)
{
    job_state *job = context;
    event_free(job->failure_timer);
    job->failure_timer = NULL;
    if (!job->culprit->aborted) {
        char *text = describe(job->culprit, ".");
        output_say("%s", text);
        free(text);
        late_status = late_status ? late_status : status_of(job->culprit);
    }
    spawn_kill(job);
}

/* A rank that has disconnected from all other jobs takes only its own along. Whoever is still
 * connected to another rank of that notices by itself. Returns whether that is what happens. */
static bool fails_alone(job_rank *rank)
{
    job_state *job = rank->job;
    if (!job->culprit && rank->alone && !failure.begun) {
        job->culprit = rank;
        job->failure_timer = loop_event(-1, 0, end_alone, job);
        loop_after(job->failure_timer, GRACE_MS);
    }
    return job->culprit;
}

/* A rank that notices a death may abort before we hear of it, so a death outranks an abort. */
static void blame(job_rank *rank)
{
    if (fails_alone(rank) || failure.settled || failure.culprit ||
        (failure.begun && !failure.by_abort))
        return;
    failure.begun = true;
    failure.culprit = rank;
}

void ending_rank_aborted(job_rank *rank, int code, const char *text)
{
    static const char prefix[] = "sonde: ";
    rank->aborted = true;
    char *who = job_describe_rank(rank);
    char *message = text ? opal_strdup(text + (strstr(text, prefix) == text ? strlen(prefix) : 0))
                         : opal_format("%s aborted the job with code %d.", who, code);
    int status = code && !(code & 0xff) ? 1 : code & 0xff; /* 256 must not look like success */
    if (rank->job->spawning) {
        spawn_refuse(rank->job, "%s", message);
    } else if (fails_alone(rank)) {
        if (rank->job->culprit == rank)
            output_say("%s", message);
        late_status = late_status ? late_status : status;
    } else if (!failure.begun) {
        ending_fail(status, "%s", message);
        failure.by_abort = true;
    }
    free(message);
    free(who);
}

void ending_rank_absent(job_rank *rank)
{
    if (rank->job->spawning)
        return;
    char *text = describe(rank, " without calling MPI_Init, while other ranks wait for it.");
    ending_fail(1, "%s", text);
    free(text);
}

void ending_rank_disconnected(job_rank *rank)
{
    if (rank == owner) {
        /* Whoever started the owner reports its death. */
        failure.begun |= rank->open;
        failure.hurried |= rank->open;
        server_excuse(rank, false);
    } else if (!rank->open || rank->aborted || !rank->pid) {
        return;
    } else if (rank->job->spawning) {
        refuse_for(rank);
    } else if (options.fault_tolerant) {
        server_excuse(rank, true);
    } else {
        blame(rank);
    }
}

static void survive(job_rank *rank)
{
    char *text = describe(rank, ". The other ranks go on.");
    output_say("%s", text);
    free(text);
    if (!death_status)
        death_status = status_of(rank);
    server_excuse(rank, true);
}

static void judge_end(job_rank *rank)
{
    bool died = rank->open || WIFSIGNALED(rank->wait_status);
    bool failed = died || (!rank->started && rank->wait_status != 0);
    if (rank->job->refusal || rank->aborted || failure.settled)
        return;
    if (rank->job->spawning && (failed || !rank->started)) {
        refuse_for(rank);
    } else if (failed && options.fault_tolerant && !failure.begun) {
        survive(rank);
    } else if (failed) {
        blame(rank);
    } else {
        has_survivor = true;
        if (rank->wait_status != 0 && !late_status) {
            late_status = status_of(rank);
            late_message = describe(rank, ".");
        }
        server_excuse(rank, options.fault_tolerant && !rank->started);
    }
}

static void retire(job_state *job)
{
    if (job->failure_timer)
        end_alone(-1, 0, job);
    OPAL_LIST_EACH (client, &all_connections, connection, link) {
        if (client->rank && client->rank->job == job)
            connection_close(client);
    }
    job_free(job);
}

static void note_end(job_rank *rank, int wait_status)
{
    job_state *job = rank->job;
    rank->pid = 0;
    rank->wait_status = wait_status;
    /* Its last words decide what its end means. */
    if (rank->client)
        connection_drain(rank->client);
    judge_end(rank);
    job->running--;
    spawn_consider(job);
    if (job->running == 0 && !failure.begun)
        retire(job);
}

static void reap(void)
{
    pid_t pid;
    int wait_status;
    while ((pid = waitpid(-1, &wait_status, WNOHANG)) > 0) {
        job_rank *rank = job_find_rank(pid);
        if (rank)
            note_end(rank, wait_status);
    }
    has_children = pid == 0;
}

/* SIGUSR1 is for us, and would kill a rank that has no use for it. */
static void signal_ranks(int signal)
{
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        for (int i = 0; i < job->size; i++)
            if (job->ranks[i].pid &&
                (signal != SIGUSR1 || stall_process_takes(job->ranks[i].pid, signal)))
                kill(job->ranks[i].pid, signal);
    }
}

static void interrupt(const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    /* A signal to the whole process group may close a rank's connection before we get it. */
    if (!failure.settled && failure.culprit && failure.culprit->pid) {
        failure.culprit = NULL;
        failure.begun = false;
    }
    if (!failure.begun)
        failure.signal = signal->ssi_code == SI_KERNEL && number != SIGHUP ? 0 : number;
    ending_fail(128 + number, "mpirun received %s, and ended the job.", signal_name(number));
    failure.hurried = true;
}

static void on_signal(int fd, short kinds, void *unused)
{
    struct signalfd_siginfo signal;
    while (read(fd, &signal, sizeof signal) == sizeof signal) {
        int number = (int)signal.ssi_signo;
        if (number == FAMILY_ORPHANED) {
            family_remove();
            _exit(1);
        }
        /* We are in the owner's process group, as are the ranks, and its signals are its own
         * business. If one kills it, we notice. */
        if (owner && owner->client)
            continue;
        if (number == SIGUSR1)
            stall_report("mpirun received SIGUSR1. This is what the ranks are doing.", NULL);
        if (number == SIGUSR1 || number == SIGUSR2)
            signal_ranks(number);
        else if (number != SIGCHLD)
            interrupt(&signal);
    }
    reap();
}

static void time_out(void)
{
    ending_fail(TIMED_OUT, "the job timed out: it was still running after %d s (--timeout).",
                options.timeout);
    failure.hurried = true;
}

static void on_timeout(int fd, short kinds, void *timer)
{
    stall_report("time is up (--timeout). This is what the ranks were doing.", time_out);
}

static void on_alarm(int fd, short kinds, void *unused)
{
    alarm_rang = true;
}

void ending_open(const sigset_t *signals)
{
    int fd = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        opal_fatal("mpirun cannot wait for signals: %s.", strerror(errno));
    event_add(loop_event(fd, EV_READ | EV_PERSIST, on_signal, NULL), NULL);
    alarm_clock = loop_event(-1, 0, on_alarm, NULL);
    if (options.timeout > 0)
        loop_after(loop_event(-1, 0, on_timeout, NULL), options.timeout * 1000L);
}

static void on_owner_exit(int fd, short kinds, void *unused)
{
    if (owner->client)
        connection_drain(owner->client);
    if (owner->client)
        connection_close(owner->client);
}

/* The end of the stream does not show while a child that the owner forked lives on. */
static void watch_owner(void)
{
    static struct event *exit_event;
    int process = -1;
#ifdef SYS_pidfd_open
    process = (int)syscall(SYS_pidfd_open, owner_pid, 0);
#endif
    if (process >= 0) {
        exit_event = loop_event(process, EV_READ, on_owner_exit, NULL);
        event_add(exit_event, NULL);
    }
}

void ending_adopt_owner(int fd)
{
    owner = job_new(1)->ranks;
    owner->client = connection_open(fd, owner);
    owner_pid = opal_pmi_peer(fd).pid;
    watch_owner();
}

/* Runs the loop for as long as a condition holds, but no longer than this. */
static void wait_while(bool (*condition)(void), long milliseconds)
{
    alarm_rang = false;
    loop_after(alarm_clock, milliseconds);
    while (!alarm_rang && condition())
        loop_turn();
    event_del(alarm_clock);
}

static bool work_remains(void)
{
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        if (job->running > 0)
            return true;
    }
    return owner && !owner->gone;
}

static bool ranks_may_print(void)
{
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        for (int i = 0; i < job->size; i++)
            if (job->ranks[i].pid && !job->ranks[i].aborted)
                return !failure.hurried;
    }
    return false;
}

static bool stragglers_may_print(void)
{
    return has_children && output_has_writers() && !failure.begun;
}

static bool children_remain(void)
{
    return has_children;
}

static bool owner_remains(void)
{
    return owner->client;
}

static void settle(void)
{
    failure.settled = true;
    if (!failure.culprit)
        return;
    failure.status = status_of(failure.culprit);
    free(failure.message);
    failure.message = NULL;
    /* As in a pipeline, a reader that has had enough is not news. */
    if (failure.status != 128 + SIGPIPE || output_error() != EPIPE)
        failure.message = describe(failure.culprit, ".");
}

static void remove_children(void)
{
    reap();
    if (!has_children)
        return;
    family_signal(getpid(), failure.signal);
    family_signal(getpid(), SIGCONT);
    wait_while(children_remain, TERMINATE_MS);
    family_remove();
}

static int report(void)
{
    const char *message = failure.begun ? failure.message : late_message;
    if (message)
        output_say("%s", message);
    while (output_pending() && !failure.hurried)
        loop_turn();
    wait_while(output_pending, READER_MS);

    int status = failure.begun ? failure.status : late_status;
    if (!failure.begun && !has_survivor && death_status)
        status = death_status;
    if (output_error() && output_error() != EPIPE) {
        output_say("mpirun could not write the job's output: %s.", strerror(output_error()));
        status = status ? status : 1;
    }
    return status;
}

/* An owner that is inside MPI exits with our status. One that computes has to be killed. */
static void end_owner(int status)
{
    static const int signals[] = {SIGTERM, SIGKILL};
    if (owner->client)
        connection_send(owner->client, "cmd=sonde_end status=%d", status);
    for (size_t i = 0; i < OPAL_LENGTH(signals); i++) {
        wait_while(owner_remains, GRACE_MS);
        if (owner->client)
            kill(owner_pid, signals[i]);
    }
}

int ending_wait(void)
{
    while (!failure.begun && work_remains())
        loop_turn();
    if (failure.begun)
        wait_while(ranks_may_print, GRACE_MS);
    do
        wait_while(stragglers_may_print, STRAGGLER_MS);
    while (stragglers_may_print() && output_pending());
    settle();
    remove_children();
    output_collect();
    int status = report();
    if (owner && failure.begun)
        end_owner(status);
    return status;
}
